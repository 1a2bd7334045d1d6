"""What a model holds: its recipe, its fit and its strongest weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.threads import thread_count
from .._features.census import Census
from .._io.batch import Batch
from .._io.names import printable
from .click_model import ClickModel
from .examples import features, located
from .measures import described
from .predict import checked_model, log_for

TOP = 20
# Named beyond those asked for, since the data may lack some of the strongest.
_CANDIDATES = 10


@dataclass(frozen=True)
class Weight:
    """One feature's weight for a class, and how many rows of the data have the feature."""

    feature: str
    label: Any
    weight: float
    rows: int | None

    @property
    def odds_ratio(self) -> float:
        return math.exp(self.weight) if self.weight < 700 else math.inf


@dataclass(frozen=True)
class Inspection:
    """What `inspect` finds. Print it.

    `rows` is the number in the data, if there was any. Of the `features` in them, `collisions`
    hash to a column that another already has; both are None for numbered features.
    """

    model: ClickModel
    strongest: list[Weight]
    rows: int | None = None
    features: int | None = None
    collisions: int | None = None

    def table(self) -> list[list[str]]:
        """The strongest weights as text, under a header."""
        many, counted = len(self.model.classes) > 2, self.rows is not None
        lines = [["weight", "odds ratio", *["rows"] * counted, *["class"] * many, "feature"]]
        for each in self.strongest:
            numbers = [f"{each.weight:+.3f}", f"{each.odds_ratio:.3g}"]
            numbers += [f"{each.rows:,}"] if counted else []
            lines.append([*numbers, *[printable(str(each.label))] * many, each.feature])
        return lines

    def collision_line(self) -> str:
        if not self.features or self.collisions is None:
            return ""
        return (
            f"{self.rows:,} rows have {self.features:,} features, and {self.collisions:,} "
            f"collisions ({self.collisions / self.features:.2%})"
        )

    def __str__(self) -> str:
        parts = [str(self.model.recipe or ""), fit_text(self.model)]
        if self.strongest:
            lines = self.table()
            widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)][:-1]
            text = ("  ".join([*map(str.rjust, line, widths), line[-1]]) for line in lines)
            parts.append("\n".join(text))
        elif self.rows is None and self.model.recipe is not None:
            parts.append("The model holds hashes only; give it data to name the strongest weights.")
        return "\n\n".join(filter(None, [*parts, self.collision_line()]))


def fit_text(model: ClickModel) -> str:
    """How a model was trained, and how well that went."""
    summary, settings = model.summary, model.settings
    names = [printable(str(name)) for name in model.classes]
    classes = ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if names[30:] else "")
    facts = {
        name: printable(column)
        for name in ("label", "weight", "impressions", "offset")
        if (column := getattr(model, name)) is not None
    }
    facts["classes"] = classes + ("" if names[2:] else f" (the probability is that of {names[1]})")
    if isinstance(summary.get("rows"), int):
        facts["rows"] = f"{summary['rows']:,}"
    if settings is not None:
        chosen = " (chosen on held-out rows)" if "search" in summary else ""
        facts["penalty"] = f"C={settings.C:.3g}{chosen}, l1_ratio={settings.l1_ratio:g}"
        facts["solver"] = settings.solver + (", can be resumed" if model.stream else "")
    if summary.get("shortfall"):
        facts["warning"] = printable(str(summary["shortfall"]))
    facts["weights"] = f"{np.count_nonzero(model.model.coef):,} are not zero"
    lines = [f"{name:<9} {text}" for name, text in facts.items()]
    for key, title in [
        ("held_out", "On {} held-out rows, before refitting on all"),
        ("progressive", "On each of the {} rows, before learning from it"),
        ("training", "On the {} training rows, which flatter the model"),
    ]:
        result = summary.get(key)
        if isinstance(result, dict) and isinstance(result.get("rows"), int):
            lines += ["", title.format(f"{result['rows']:,}") + ":", described(result, "  ")]
    return "\n".join(lines)


class Survey:
    """Reads batches, to name and count the features that have the strongest weights."""

    def __init__(self, model: ClickModel, top: int = TOP) -> None:
        self._model, self._top = model, top
        weights = model.model.coef.reshape(-1)
        places = np.flatnonzero(weights)
        order = np.argsort(-np.abs(weights[places]), kind="stable")[: _CANDIDATES * top]
        self._columns, self._scores = np.divmod(places[order], model.model.n_scores)
        self._census = model.recipe and Census(model.recipe, self._columns)
        self._counts = np.zeros(len(order), np.int64)
        self._rows: int | None = None

    def add(self, batch: Batch) -> None:
        self._rows = (self._rows or 0) + batch.table.num_rows
        if self._census and self._model.recipe and batch.matrix is None:
            with located([batch]):
                self._census.add(batch.select(self._model.recipe.names))
        else:
            indices = np.sort(features(batch, self._model.recipe).indices)
            self._counts += np.searchsorted(indices, self._columns, "right")
            self._counts -= np.searchsorted(indices, self._columns, "left")

    def inspection(self) -> Inspection:
        model, census = self._model, self._census
        labels = model.classes[-model.model.n_scores :]
        named = census.names() if census else {}
        strongest = []
        for column, score, count in zip(self._columns, self._scores, self._counts, strict=True):
            numbered = [] if census else [(f"index {column}", int(count))]
            weight = float(model.model.coef[column, score])
            # Features that collide share a weight, so each is listed with it.
            for name, rows in named.get(int(column), numbered):
                strongest.append(Weight(name, labels[score], weight, self._rows and rows))
        strongest = strongest[: self._top]
        if not census or self._rows is None:
            return Inspection(model, strongest, self._rows)
        return Inspection(model, strongest, self._rows, census.n_features, census.n_collisions)


def inspect(
    model: ClickModel,
    data: Any = None,
    *,
    top: int = TOP,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Inspection:
    """Describe a model and, from data, name its strongest weights and count hash collisions.

    Parameters
    ----------
    model : ClickModel
    data : path, glob pattern, a list of them, or a table, optional
        A model keeps no raw values, so the names come from here. It needs no labels.
    top : int, default=20
        The most weights to list.
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    Inspection
        Print it, or read ``strongest`` (each has ``feature``, ``label``, ``weight``,
        ``odds_ratio`` and ``rows``), ``features`` and ``collisions``.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "mail", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> best = clicklogit.inspect(clicklogit.train(log, label="click", C=1), log).strongest[0]
    >>> best.feature, best.rows
    ('site=shop', 2)
    """
    if not isinstance(top, int) or top < 0:
        raise ValueError(f"top must be a whole number, 0 or more, not {top!r}")
    survey = Survey(checked_model(model), top)
    if data is not None:
        with log_for(model, data, format, encoding, verbose) as log:
            for batch in log.map(lambda batch: batch, thread_count(n_jobs)):
                survey.add(batch)
    return survey.inspection()
