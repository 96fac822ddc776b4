"""PySpark's module and class names, for programs that import them."""

from .importer import install_as_pyspark

__all__ = ["install_as_pyspark"]
