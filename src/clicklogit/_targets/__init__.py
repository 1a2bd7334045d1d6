"""What a model is fitted to: labels, weights, impressions and offsets."""

from .classes import Classes, LabelCounts
from .numbers import read_offsets
from .reader import LabelledBatch, LabelledReader, TargetBuilder, TargetOptions
from .reports import warn_of_totals

__all__ = [
    "Classes",
    "LabelCounts",
    "LabelledBatch",
    "LabelledReader",
    "TargetBuilder",
    "TargetOptions",
    "read_offsets",
    "warn_of_totals",
]
