"""The built-in functions of arrays, maps and structs, and of JSON and CSV inside values."""
