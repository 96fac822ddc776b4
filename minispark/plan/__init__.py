"""What a program asks for: immutable nodes that keep their meaning, and their stages."""
