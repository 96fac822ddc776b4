"""`spark.catalog`: views, and tables that last between runs."""

from .catalog import Catalog
from .records import Column, Database, Function, Table

__all__ = ["Catalog", "Column", "Database", "Function", "Table"]
