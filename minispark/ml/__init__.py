"""The vectors, matrices and labelled points of MLlib, without its algorithms."""
