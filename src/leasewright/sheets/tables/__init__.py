"""Reads and writes the CSV, TSV and Excel files that people keep lists in. It knows no job."""

from leasewright.sheets.tables.excel import Cell, ExcelCell, former_text
from leasewright.sheets.tables.header import quote
from leasewright.sheets.tables.pictures import Picture
from leasewright.sheets.tables.table import (
    Row,
    Table,
    as_name,
    as_whole_number,
    column_name,
    read_table,
)
from leasewright.sheets.tables.text import read_lines
from leasewright.sheets.tables.writing import OwnText, unguarded, write_csv, write_workbook

__all__ = [
    "Cell",
    "ExcelCell",
    "OwnText",
    "Picture",
    "Row",
    "Table",
    "as_name",
    "as_whole_number",
    "column_name",
    "former_text",
    "quote",
    "read_lines",
    "read_table",
    "unguarded",
    "write_csv",
    "write_workbook",
]
