"""Evaluating a model on labelled rows, and showing what it holds."""

from .comparison import passes_gate
from .evaluation import evaluate
from .inspection import inspect
from .text import format_result

__all__ = ["evaluate", "format_result", "inspect", "passes_gate"]
