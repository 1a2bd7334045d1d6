"""What a model is fitted to: labels, weights, impressions and offsets."""

from .classes import Classes, LabelCounts
from .columns import (
    LabelledBatch,
    LabelledReader,
    OutcomeCache,
    Outcomes,
    TargetBuilder,
    TargetOptions,
    numbers,
)

__all__ = [
    "Classes",
    "LabelCounts",
    "LabelledBatch",
    "LabelledReader",
    "OutcomeCache",
    "Outcomes",
    "TargetBuilder",
    "TargetOptions",
    "numbers",
]
