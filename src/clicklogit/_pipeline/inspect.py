"""What a model holds: its recipe, its fit and its strongest weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.threads import thread_count
from .._features.census import Census, Feature
from .._features.encoder import Encoder
from .._features.faults import located
from .._io.batch import Batch
from .._io.names import printable
from .click_model import ClickModel
from .describe import aligned, fit_text
from .predict import checked_model, log_for

TOP = 20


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
        if not (self.features and self.model.recipe and self.model.recipe.bits):
            return ""
        return (
            f"{self.rows:,} rows have {self.features:,} features, and {self.collisions:,} "
            f"collisions ({(self.collisions or 0) / self.features:.2%})"
        )

    def __str__(self) -> str:
        parts = [str(self.model.recipe or ""), fit_text(self.model)]
        if self.strongest:
            parts.append(aligned(self.table()))
        elif self.rows is None and self.model.recipe is not None:
            parts.append("The model holds hashes only; give it data to name the strongest weights.")
        return "\n\n".join(filter(None, [*parts, self.collision_line()]))


class Survey:
    """Reads batches, to name and count those of their features that have the strongest weights."""

    def __init__(self, model: ClickModel, top: int = TOP) -> None:
        self._model, self._top = model, top
        self._ranks = np.abs(model.model.coef).max(axis=1)
        encoder = model.encoder
        self._census = Census(encoder, self._ranks, top) if isinstance(encoder, Encoder) else None
        self._counts = np.zeros(0 if self._census else model.model.width, np.int64)
        self._rows: int | None = None

    def add(self, batch: Batch) -> None:
        self._rows = (self._rows or 0) + batch.table.num_rows
        if self._census and batch.matrix is None:
            with located(batch.file, batch.place):
                self._census.add(batch.select(self._model.encoder.names))
        else:
            np.add.at(self._counts, self._model.encoder.of_batch(batch).matrix.indices, 1)

    def inspection(self) -> Inspection:
        model, census, has_data = self._model, self._census, self._rows is not None
        if census:
            features = census.features()
        else:
            present = np.flatnonzero(self._ranks * (self._counts > 0) if has_data else self._ranks)
            best = present[np.argsort(-self._ranks[present], kind="stable")[: self._top]].tolist()
            features = [Feature(f"index {k}", k, int(self._counts[k])) for k in best]
        weights = [
            Weight(each.name, label, float(weight), each.rows if has_data else None)
            for each in features
            for label, weight in zip(
                model.classes[-model.model.n_scores :], model.model.coef[each.column], strict=True
            )
            if weight
        ]
        strongest = sorted(weights, key=lambda each: -abs(each.weight))[: self._top]
        if not census or not has_data:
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
            for batch in log.batches(thread_count(n_jobs)):
                survey.add(batch)
    return survey.inspection()
