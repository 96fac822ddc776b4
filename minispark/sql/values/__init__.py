"""Moves values between Python, Arrow and pandas, with the types that PySpark gives them."""
