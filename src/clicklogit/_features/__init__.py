"""The feature recipe: inferring it from a table, and encoding rows by it."""

from .arrow import bad_cell, finite_numbers, from_numpy, parse_cells, show_cell
from .columns import COMPACT, Column
from .display import MOST_ROWS, Lines, for_notebook, shortened, table_html
from .encoder import Encoded, Encoder, RowKeys, column_encoder, combine_keys
from .faults import Unparseable, UnparseableCells, cell_error, locate_errors
from .infer import enough_bits, estimate_sizes, infer_recipe
from .lists import flatten_lists, item_column
from .numbered import MAX_INDEX, Numbered, NumberedScorer, only_entries
from .one_row import RowScorer, named_cells
from .options import FeatureOptions, wanted_names
from .recipe import Recipe, check_bits
from .roles import InferenceMode, infer_column, is_monotonic
from .stored import dump_recipe, load_recipe
from .terms import Term, Transform
from .vocabulary import (
    Vocabulary,
    VocabularyBuilder,
    build_vocabulary,
    cells_at,
    merge_vocabularies,
    parse_times,
)
from .weights import compact_weights
from .words import normalize_nfc

__all__ = [
    "COMPACT",
    "MAX_INDEX",
    "MOST_ROWS",
    "Column",
    "Encoded",
    "Encoder",
    "FeatureOptions",
    "InferenceMode",
    "Lines",
    "Numbered",
    "NumberedScorer",
    "Recipe",
    "RowKeys",
    "RowScorer",
    "Term",
    "Transform",
    "Unparseable",
    "UnparseableCells",
    "Vocabulary",
    "VocabularyBuilder",
    "bad_cell",
    "build_vocabulary",
    "cell_error",
    "cells_at",
    "check_bits",
    "column_encoder",
    "combine_keys",
    "compact_weights",
    "dump_recipe",
    "enough_bits",
    "estimate_sizes",
    "finite_numbers",
    "flatten_lists",
    "for_notebook",
    "from_numpy",
    "infer_column",
    "infer_recipe",
    "is_monotonic",
    "item_column",
    "load_recipe",
    "locate_errors",
    "merge_vocabularies",
    "named_cells",
    "normalize_nfc",
    "only_entries",
    "parse_cells",
    "parse_times",
    "shortened",
    "show_cell",
    "table_html",
    "wanted_names",
]
