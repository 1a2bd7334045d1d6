"""Choosing a model's terms, their penalties, a half-life and a correction, from the rows."""

from .choose import Choice, choose_terms, convert_penalty
from .correction import Correction
from .half_life import choose_half_life
from .sample import Members, Sample, Splits, sample_size

__all__ = [
    "Choice",
    "Correction",
    "Members",
    "Sample",
    "Splits",
    "choose_half_life",
    "choose_terms",
    "convert_penalty",
    "sample_size",
]
