"""Until `_model` has these."""

from typing import Any

from .._display import Table
from .._model import TITLES as METRIC_TITLES
from .._model import described as format_metrics
from .._model import fit_text, terms_text
from .._model import shown as format_metric

__all__ = ["METRIC_TITLES", "describe_fit", "format_metric", "format_metrics", "tabulate_terms"]


def describe_fit(model: Any) -> str:
    return fit_text(model).removeprefix(terms_text(model)).lstrip("\n")


def tabulate_terms(model: Any, importances: Any) -> Table:
    ranked = sorted(zip(model.recipe.terms, importances, strict=True), key=lambda p: -(p[1] or 0))
    rows = [[f"{value or 0:.3f}", f"{term.size:,}", term.name] for term, value in ranked]
    return Table(["importance", "weights", "term"], rows).head()
