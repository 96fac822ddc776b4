"""The built-in functions of arrays, maps and structs."""
