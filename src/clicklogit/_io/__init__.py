"""Reading rows from files and tables, and writing them."""

from .batch import LABEL, Batch, ColumnRequest, JoinedLocator, Locator, join_locators
from .cells import (
    TICKS_PER_SECOND,
    CellError,
    from_bytes,
    from_numpy,
    is_list,
    normalize_array,
    simplify_type,
    text_bytes,
    to_codes,
)
from .libsvm import read_libsvm
from .listing import STDIN, Path, list_files
from .names import (
    MAX_COLUMNS,
    find_columns,
    format_names,
    is_unnamed,
    matches_any,
    printable,
    quoted_text,
)
from .pipeline import map_in_order
from .reader import Reader, on_terminal, partition_reader
from .tables import LISTS, as_table, collect_table, list_items, named_columns, plain_cell
from .writer import check_output, write_atomically, write_batches

__all__ = [
    "LABEL",
    "LISTS",
    "MAX_COLUMNS",
    "STDIN",
    "TICKS_PER_SECOND",
    "Batch",
    "CellError",
    "ColumnRequest",
    "JoinedLocator",
    "Locator",
    "Path",
    "Reader",
    "as_table",
    "check_output",
    "collect_table",
    "find_columns",
    "format_names",
    "from_bytes",
    "from_numpy",
    "is_list",
    "is_unnamed",
    "join_locators",
    "list_files",
    "list_items",
    "map_in_order",
    "matches_any",
    "named_columns",
    "normalize_array",
    "on_terminal",
    "partition_reader",
    "plain_cell",
    "printable",
    "quoted_text",
    "read_libsvm",
    "simplify_type",
    "text_bytes",
    "to_codes",
    "write_atomically",
    "write_batches",
]
