"""Reading a table as people save it: delimited text or a workbook, with whatever surrounds it."""

from latentfit.tables.cells import is_missing, is_number
from latentfit.tables.table import Table, read_table

__all__ = ["Table", "is_missing", "is_number", "read_table"]
