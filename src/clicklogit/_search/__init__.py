"""Choosing a model's terms, and a penalty for each, from the rows."""

from .choose import choose_terms, convert_penalty
from .sample import Choice, Members, Sample, sample_size

__all__ = ["Choice", "Members", "Sample", "choose_terms", "convert_penalty", "sample_size"]
