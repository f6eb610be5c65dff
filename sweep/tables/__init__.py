"""The one reader of tables: SNANA FITRES, delimited text, Parquet and DataFrames."""

from sweep.tables.sources import open_table
from sweep.tables.table import Table

__all__ = ["Table", "open_table"]
