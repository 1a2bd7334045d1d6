"""The feature recipe: inferring it from a table, and encoding rows by it.

schema      columns, transforms and terms; the user's options
history     the counts by id that derived columns read
recipe      the recipe, and its table of weights
time_text   times that the kernels do not parse
text        one text in plain form; its items and words
cells       Arrow arrays as the kernels parse them; errors about cells
lists       cells with several items or words
encoder     from a table to a matrix
row_scorer  from a dict to a probability
vocabulary  a column's distinct cells
formats     how a column writes its numbers, times and ids
buckets     edges and scales for a column of numbers
infer       from vocabularies to a recipe
stored      the recipe in a model file
names       names for features, from rows that have them
"""

from .buckets import drop_empty
from .cells import (
    Unparseable,
    UnparseableCells,
    bad_cell,
    cell_error,
    cells_at,
    item_column,
    locate_errors,
    parse_cells,
    read_numbers,
    show_cell,
    show_cells,
)
from .encoder import (
    MAX_INDEX,
    Encoded,
    Encoder,
    RowKeys,
    column_encoder,
    combine_keys,
    only_entries,
)
from .formats import infer_format, infer_number_column
from .history import HOUR, MAX_LAG, History, Observations, Update, format_time
from .infer import (
    FitMode,
    enough_bits,
    estimate_sizes,
    infer_column,
    infer_recipe,
    is_monotonic,
    make_terms,
    refit_column,
    refit_recipe,
)
from .lists import flatten_lists
from .names import (
    MISSING,
    Examples,
    Feature,
    FeatureBatch,
    FeatureCounter,
    explain_row,
    name_columns,
    name_index,
)
from .recipe import Recipe, compact_weights, digest_keys, replace_transforms, settle_formats
from .row_scorer import RowScorer, named_cells
from .schema import (
    COMPACT,
    Column,
    FeatureOptions,
    Term,
    Transform,
    check_bits,
    wanted_names,
)
from .stored import dump_recipe, load_recipe
from .text import is_missing, missing_words, normalize_text
from .vocabulary import (
    Vocabulary,
    VocabularyBuilder,
    build_vocabulary,
    merge_vocabularies,
    parse_times,
)

__all__ = [
    "COMPACT",
    "HOUR",
    "MAX_INDEX",
    "MAX_LAG",
    "MISSING",
    "Column",
    "Encoded",
    "Encoder",
    "Examples",
    "Feature",
    "FeatureBatch",
    "FeatureCounter",
    "FeatureOptions",
    "FitMode",
    "History",
    "Observations",
    "Recipe",
    "RowKeys",
    "RowScorer",
    "Term",
    "Transform",
    "Unparseable",
    "UnparseableCells",
    "Update",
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
    "digest_keys",
    "drop_empty",
    "dump_recipe",
    "enough_bits",
    "estimate_sizes",
    "explain_row",
    "flatten_lists",
    "format_time",
    "infer_column",
    "infer_format",
    "infer_number_column",
    "infer_recipe",
    "is_missing",
    "is_monotonic",
    "item_column",
    "load_recipe",
    "locate_errors",
    "make_terms",
    "merge_vocabularies",
    "missing_words",
    "name_columns",
    "name_index",
    "named_cells",
    "normalize_text",
    "only_entries",
    "parse_cells",
    "parse_times",
    "read_numbers",
    "refit_column",
    "refit_recipe",
    "replace_transforms",
    "settle_formats",
    "show_cell",
    "show_cells",
    "wanted_names",
]
