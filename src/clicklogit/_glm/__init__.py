"""Checked rows, the loss, the objective and its duality gap, and work on shards."""

from .arrays import Floats, Ints, KernelArrays, RowPick, aligned, copied, dot, plain, realigned
from .blocks import Blocks, even_blocks, work_of
from .cache import CodeCache, GrowingArray, RowCache
from .codes import (
    Codes,
    CsrAssembler,
    Indptr,
    assemble_csr,
    check_row_features,
    concat_codes,
    drop_repeats,
    one_hot,
    pair_entries,
    stamps_for,
)
from .columns import ColumnSums
from .distance import Distance, Gauge
from .loss import MAX_VALUE, Evaluation, Loss, survey
from .matrix import MAX_WIDTH, Matrix, as_matrix, check_matrix, row_of
from .merge import merge_equal_rows
from .metrics import Metrics, Ranking, entropy, log_loss, losses, observed, sums
from .model import Model
from .numbering import KeyDictionary, Keys, merge_dictionaries
from .objective import Objective, Penalty
from .rows import (
    MAX_CLASSES,
    Rows,
    Targets,
    balanced_weights,
    check_offsets,
    check_rows,
    check_targets,
    check_vector,
    score_count,
)
from .shards import Job, PerPart, Shards, ThreadShards, Totals, add_totals
from .threads import Pool, keeping_threads, run_all, serial_blas, stop_if_cancelled, thread_count

__all__ = [
    "MAX_CLASSES",
    "MAX_VALUE",
    "MAX_WIDTH",
    "Blocks",
    "CodeCache",
    "Codes",
    "ColumnSums",
    "CsrAssembler",
    "Distance",
    "Evaluation",
    "Floats",
    "Gauge",
    "GrowingArray",
    "Indptr",
    "Ints",
    "Job",
    "KernelArrays",
    "KeyDictionary",
    "Keys",
    "Loss",
    "Matrix",
    "Metrics",
    "Model",
    "Objective",
    "Penalty",
    "PerPart",
    "Pool",
    "Ranking",
    "RowCache",
    "RowPick",
    "Rows",
    "Shards",
    "Targets",
    "ThreadShards",
    "Totals",
    "add_totals",
    "aligned",
    "as_matrix",
    "assemble_csr",
    "balanced_weights",
    "check_matrix",
    "check_offsets",
    "check_row_features",
    "check_rows",
    "check_targets",
    "check_vector",
    "concat_codes",
    "copied",
    "dot",
    "drop_repeats",
    "entropy",
    "even_blocks",
    "keeping_threads",
    "log_loss",
    "losses",
    "merge_dictionaries",
    "merge_equal_rows",
    "observed",
    "one_hot",
    "pair_entries",
    "plain",
    "realigned",
    "row_of",
    "run_all",
    "score_count",
    "serial_blas",
    "stamps_for",
    "stop_if_cancelled",
    "sums",
    "survey",
    "thread_count",
    "work_of",
]
