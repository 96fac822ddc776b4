"""Reading and saving files: listing, splitting, decompressing, decoding and atomic output."""
