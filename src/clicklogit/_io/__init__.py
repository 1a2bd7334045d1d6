"""Reading rows from files and tables, and writing them."""

from .atomic import write_atomically
from .batch import LABEL, MAX_COLUMNS, Batch, ColumnRequest, format_names
from .cells import TICKS_A_SECOND, CellError, is_list, simpler, standard
from .labels import Labels, label_cells
from .libsvm import read_libsvm
from .names import find_columns, is_unnamed, matches_any, printable
from .output import write_batches
from .pipeline import map_in_order
from .places import JoinedLocator, Locator
from .portions import partition_reader
from .reader import Reader, on_terminal
from .source import STDIN, Path, check_output, list_files
from .tables import LISTS, as_table, collect_table, list_items, named_columns, plain_cell
from .text import quoted_text

__all__ = [
    "LABEL",
    "LISTS",
    "MAX_COLUMNS",
    "STDIN",
    "TICKS_A_SECOND",
    "Batch",
    "CellError",
    "ColumnRequest",
    "JoinedLocator",
    "Labels",
    "Locator",
    "Path",
    "Reader",
    "as_table",
    "check_output",
    "collect_table",
    "find_columns",
    "format_names",
    "is_list",
    "is_unnamed",
    "label_cells",
    "list_files",
    "list_items",
    "map_in_order",
    "matches_any",
    "named_columns",
    "on_terminal",
    "partition_reader",
    "plain_cell",
    "printable",
    "quoted_text",
    "read_libsvm",
    "simpler",
    "standard",
    "write_atomically",
    "write_batches",
]
