"""Table files and in-memory tables, as pandas frames with their embedded files beside them."""

from outsample.data.tables.cells import typed
from outsample.data.tables.dates import times
from outsample.data.tables.embedded import Embedded
from outsample.data.tables.files import SUFFIXES, is_table_file, natural_key, read_table
from outsample.data.tables.objects import from_object
from outsample.data.tables.table import Table

__all__ = [
    "SUFFIXES",
    "Embedded",
    "Table",
    "from_object",
    "is_table_file",
    "natural_key",
    "read_table",
    "times",
    "typed",
]
