"""What a model holds: its recipe, its fit, its terms by importance and its strongest weights."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._features import (
    MOST_ROWS,
    Encoder,
    Lines,
    Term,
    for_notebook,
    shortened,
    table_html,
)
from .._features.names import Feature, FeatureBatch, FeatureCounter
from .._io import Batch, Path, Reader, printable
from .._model import ClickModel, aligned, as_model, fit_text, request_columns, terms_text
from .importance import Curve, Effects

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
class Importance:
    """The standard deviation of a term's part of the log odds, or None if it is not known."""

    term: Term
    importance: float | None

    @property
    def name(self) -> str:
        return self.term.name


def _ranked(terms: tuple[Term, ...], spreads: list[Any]) -> list[Importance]:
    return sorted(map(Importance, terms, spreads), key=lambda each: -(each.importance or 0))


def stored_importance(model: ClickModel) -> list[Importance]:
    """Over the training rows. What a stream's terms hold is from the model that lent them."""
    terms = model.recipe.terms if model.recipe else ()
    streamed = "progressive" in model.summary
    return _ranked(terms, [None if streamed else term.spread for term in terms])


@dataclass(frozen=True)
class Inspection:
    """What `inspect` finds. Print it.

    `rows` is the number in the data, if there was any. Of the `features` in them, `collisions`
    hash to a column that another already has; both are None for numbered features.
    """

    model: ClickModel
    terms: list[Importance]
    strongest: list[Weight]
    rows: int | None = None
    features: int | None = None
    collisions: int | None = None

    def table(self) -> Lines:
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

    def term_table(self) -> Lines:
        """The most important terms as text, under a header. What is unknown has no column."""
        columns = {
            "importance": [_text(each.importance, ".3f") for each in self.terms],
            "log loss saved": [_text(each.term.saves, ".6f") for each in self.terms],
            "weights": [_text(each.term.size or None, ",") for each in self.terms],
        }
        columns = {title: cells for title, cells in columns.items() if any(cells)}
        columns["term"] = [each.name for each in self.terms]
        return shortened([list(columns), *map(list, zip(*columns.values(), strict=True))])

    def term_html(self) -> str:
        known = [each.importance for each in self.terms[:MOST_ROWS] if each.importance]
        table = table_html(self.term_table(), bars=[each / known[0] for each in known])
        return f"<p>{self.term_line()}</p>{table if self.terms else ''}"

    def term_line(self) -> str:
        if not self.terms:
            return "" if self.model.recipe is None else "The model has no terms, only an intercept."
        if self.terms[0].importance is None:
            return "The model does not know its terms' importance; inspect it with data."
        rows = f"these {self.rows:,} rows" if self.rows else "the training rows"
        return f"Importance is the standard deviation of a term's part of the log odds in {rows}."

    def fit(self) -> str:
        """How the model was trained, without the terms, which have a fuller table here."""
        return fit_text(self.model).removeprefix(terms_text(self.model)).lstrip("\n")

    def __str__(self) -> str:
        terms = f"{self.term_line()}\n{aligned(self.term_table())}" if self.terms else ""
        parts = [str(self.model.recipe or ""), terms or self.term_line(), self.fit()]
        if self.strongest:
            parts.append(aligned(self.table()))
        elif self.rows is None and self.terms:
            parts.append("The model holds hashes only; give it data to name the strongest weights.")
        return "\n\n".join(filter(None, [*parts, self.collision_line()]))

    def _repr_html_(self) -> str:
        return for_notebook(
            f"<p><b>{escape(repr(self.model)[1:-1])}</b></p>",
            self.term_html(),
            table_html(self.table()) if self.strongest else "",
            f"<pre>{escape(self.fit())}\n{self.collision_line()}</pre>",
        )


def _text(number: float | None, spec: str) -> str:
    return "" if number is None else format(number, spec)


class Survey:
    """Reads batches, to rank the terms and to name the features with the strongest weights."""

    def __init__(self, model: ClickModel, top: int = TOP) -> None:
        self._model, self._top = model, top
        self._ranks = np.abs(model.model.coef).max(axis=1)
        encoder = model.encoder
        self._census = FeatureCounter(encoder, self._ranks, top) if isinstance(encoder, Encoder) else None
        self._counts = np.zeros(0 if self._census else model.model.width, np.int64)
        self._effects = model.recipe and Effects(model.recipe, model.model.coef)
        self._rows: int | None = None

    def add(self, batch: Batch) -> None:
        self._rows = (self._rows or 0) + batch.table.num_rows
        if self._census and self._effects and batch.matrix is None:
            features = FeatureBatch.from_batch(self._model.encoder, batch)
            self._census.add(features)
            self._effects.add(features)
        else:
            np.add.at(self._counts, self._model.encoder.of_batch(batch).matrix.indices, 1)

    def curves(self) -> list[Curve]:
        return self._effects.curves() if self._effects else []

    def inspection(self) -> Inspection:
        model, census, has_data = self._model, self._census, self._rows is not None
        if census:
            features = census.rank_features()
        else:
            present = np.flatnonzero(self._ranks * (self._counts > 0) if has_data else self._ranks)
            best = present[np.argsort(-self._ranks[present], kind="stable")[: self._top]].tolist()
            features = [Feature(f"index {k}", k, int(self._counts[k])) for k in best]
        weights = [
            Weight(each.name, label, float(weight), each.n_rows if has_data else None)
            for each in features
            for label, weight in zip(
                model.classes[-model.model.n_scores :], model.model.coef[each.column], strict=True
            )
            if weight
        ]
        strongest = sorted(weights, key=lambda each: -abs(each.weight))[: self._top]
        terms = stored_importance(model)
        if model.recipe and self._effects and self._rows:
            terms = _ranked(model.recipe.terms, self._effects.spreads())
        counts = (census.n_features, census.n_collisions) if census and has_data else (None, None)
        return Inspection(model, terms, strongest, self._rows, *counts)


def inspect(
    model: ClickModel | Path,
    data: Any = None,
    *,
    top: int = TOP,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Inspection:
    """Rank a model's terms and, from data, name its strongest weights and count hash collisions.

    Parameters
    ----------
    model : ClickModel or path
    data : path, glob pattern, a list of them, or a table, optional
        A model keeps no raw values, so the names come from here, and then so does each term's
        importance. It needs no labels.
    top : int, default=20
        The most weights to list.
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    Inspection
        Print it, or read ``terms`` (each has ``name`` and ``importance``), ``strongest`` (each has
        ``feature``, ``label``, ``weight``, ``odds_ratio`` and ``rows``), ``features`` and
        ``collisions``.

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
    model = as_model(model)
    survey = Survey(model, top)
    if data is not None:
        with Reader(data, request_columns(model), format, encoding, n_jobs, verbose) as log:
            for batch in log.batches():
                survey.add(batch)
    return survey.inspection()
