"""What a model holds: its recipe, its fit, its terms by importance and its strongest weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from .._display import Table, wrap_for_notebook
from .._features import Feature, FeatureBatch, FeatureCounter, Term, name_index
from .._glm import Floats
from .._io import Batch, Path, Reader, printable
from .._model import ClickModel, as_model, request_columns
from .effects import Curve, TermEffects

_TOP = 20
_MAX_EXPONENT = 700  # of what `math.exp` can return


@dataclass(frozen=True)
class Weight:
    """One feature's weight for a class, and how many rows of the data have the feature.

    Attributes
    ----------
    feature : str
        Such as ``site=news``.
    label : object
        The class.
    weight, odds_ratio : float
        What it adds to the log odds, and the exponential of that.
    rows : int or None
    """

    feature: str
    label: Any
    weight: float
    rows: int | None

    @property
    def odds_ratio(self) -> float:
        return math.exp(self.weight) if self.weight < _MAX_EXPONENT else math.inf


@dataclass(frozen=True)
class Importance:
    """How much a term moves the log odds.

    Attributes
    ----------
    term : Term
    name : str
    importance : float or None
        The standard deviation of its part of the log odds, if that is known.
    """

    term: Term
    importance: float | None

    @property
    def name(self) -> str:
        return self.term.name


@dataclass(frozen=True)
class Inspection:
    """What `inspect` finds. Print it.

    Attributes
    ----------
    model : ClickModel
    terms : list of Importance
        From the most important down.
    strongest : list of Weight
        From the largest in size down.
    rows : int or None
        The number in the data, if there was any.
    features, collisions : int or None
        The number of distinct features in the data, and of those that hash to a column that another
        already has. None without data, and for numbered features.
    """

    model: ClickModel
    terms: list[Importance]
    strongest: list[Weight]
    rows: int | None = None
    features: int | None = None
    collisions: int | None = None

    def __str__(self) -> str:
        paragraphs = [] if self.model.recipe is None else [str(self.model.recipe)]
        if self.terms:
            paragraphs.append(f"{self.describe_terms()}\n{self.tabulate_terms().to_text()}")
        else:
            paragraphs.append(self.describe_terms())
        paragraphs.append(self.model.describe_fit())
        if self.strongest:
            paragraphs.append(self.tabulate_weights().to_text())
        elif self.rows is None and self.terms:
            paragraphs.append(
                "The model holds hashes only; give it data to name the strongest weights."
            )
        paragraphs.append(self.describe_collisions())
        return "\n\n".join(filter(None, paragraphs))

    def _repr_html_(self) -> str:
        return wrap_for_notebook(
            f"<p><b>{escape(repr(self.model).strip('<>'))}</b></p>",
            f"<p>{self.describe_terms()}</p>",
            self.tabulate_terms().to_html() if self.terms else "",
            self.tabulate_weights().to_html() if self.strongest else "",
            f"<pre>{escape(self.model.describe_fit())}\n{self.describe_collisions()}</pre>",
        )

    def describe_terms(self) -> str:
        if self.model.recipe is None:
            return ""
        if not self.terms:
            return "The model has no terms, only an intercept."
        if self.terms[0].importance is None:
            return "The model does not know its terms' importance; inspect it with data."
        rows = f"these {self.rows:,} rows" if self.rows else "the training rows"
        return f"Importance is the standard deviation of a term's part of the log odds in {rows}."

    def tabulate_terms(self) -> Table:
        assert self.model.recipe is not None
        importances = {ranked.term: ranked.importance for ranked in self.terms}
        return self.model.tabulate_terms([importances[term] for term in self.model.recipe.terms])

    def tabulate_weights(self) -> Table:
        columns = {
            "weight": [f"{weight.weight:+.3f}" for weight in self.strongest],
            "odds ratio": [f"{weight.odds_ratio:.3g}" for weight in self.strongest],
        }
        if self.rows is not None:
            columns["rows"] = [f"{weight.rows:,}" for weight in self.strongest]
        if len(self.model.classes) > 2:
            columns["class"] = [printable(str(weight.label)) for weight in self.strongest]
        columns["feature"] = [weight.feature for weight in self.strongest]
        return Table(list(columns), list(zip(*columns.values(), strict=True)))

    def describe_collisions(self) -> str:
        is_hashed = self.model.recipe is not None and self.model.recipe.bits is not None
        if not is_hashed or not self.features or self.collisions is None:
            return ""
        return (
            f"{self.rows:,} rows have {self.features:,} features, and {self.collisions:,} "
            f"collisions ({self.collisions / self.features:.2%})"
        )


def inspect(
    model: ClickModel | Path,
    data: Any = None,
    *,
    top: int = _TOP,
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
    inspector = build_inspector(model, top)
    if data is not None:
        with Reader(data, request_columns(model), format, encoding, n_jobs, verbose) as reader:
            for batch in reader.batches():
                inspector.add(batch)
    return inspector.finish()


class _TableInspector:
    """Reads batches, to rank the terms and to name the features with the strongest weights."""

    def __init__(self, model: ClickModel, top: int, with_curves: bool) -> None:
        assert model.recipe is not None
        self._model = model
        self._top = top
        self._has_data = False
        self._counter = FeatureCounter(model.encoder, _measure_strengths(model), top)
        self._effects = TermEffects(model.recipe, model.model.coef, with_curves)

    def add(self, batch: Batch) -> None:
        self._has_data = True
        features = FeatureBatch.from_batch(self._model.encoder, batch)
        self._counter.add(features)
        self._effects.add(features)

    def compute_curves(self) -> list[Curve]:
        return self._effects.compute_curves()

    def finish(self) -> Inspection:
        model, counter = self._model, self._counter
        terms = rank_terms(model, self._effects.compute_importances() if counter.n_rows else None)
        if not self._has_data:
            return Inspection(model, terms, strongest=[])
        strongest = _rank_weights(model, counter.rank_features(), self._top)
        return Inspection(
            model, terms, strongest, counter.n_rows, counter.n_features, counter.n_collisions
        )


class _IndexInspector:
    """The same for features that came numbered, which have no terms and need no data for names."""

    def __init__(self, model: ClickModel, top: int) -> None:
        self._model = model
        self._top = top
        self._n_rows: int | None = None
        self._counts = np.zeros(model.model.width, np.int64)

    def add(self, batch: Batch) -> None:
        self._n_rows = (self._n_rows or 0) + batch.table.num_rows
        np.add.at(self._counts, self._model.encoder.of_batch(batch).matrix.indices, 1)

    def compute_curves(self) -> list[Curve]:
        return []

    def finish(self) -> Inspection:
        strengths = _measure_strengths(self._model)
        has_data = self._n_rows is not None
        if has_data:
            strengths[self._counts == 0] = 0
        indices = np.flatnonzero(strengths)
        best = indices[np.argsort(-strengths[indices], kind="stable")[: self._top]].tolist()
        features = [Feature(name_index(index), index, int(self._counts[index])) for index in best]
        strongest = _rank_weights(self._model, features, self._top)
        if not has_data:
            strongest = [replace(weight, rows=None) for weight in strongest]
        return Inspection(self._model, [], strongest, self._n_rows)


Inspector = _TableInspector | _IndexInspector


def build_inspector(model: ClickModel, top: int = _TOP, with_curves: bool = False) -> Inspector:
    if model.recipe is None:
        return _IndexInspector(model, top)
    return _TableInspector(model, top, with_curves)


def rank_terms(
    model: ClickModel, importances: Sequence[float | None] | None = None
) -> list[Importance]:
    """By these importances, or else by those over the training rows."""
    terms = () if model.recipe is None else model.recipe.terms
    if importances is None:
        importances = model.get_importances()
    return sorted(map(Importance, terms, importances), key=lambda ranked: -(ranked.importance or 0))


def _measure_strengths(model: ClickModel) -> Floats:
    """For each matrix column, the size of its largest weight."""
    return np.abs(model.model.coef).max(axis=1)


def _rank_weights(model: ClickModel, features: list[Feature], top: int) -> list[Weight]:
    labels = model.classes[-model.model.n_scores :]
    weights = []
    for feature in features:
        for label, weight in zip(labels, model.model.coef[feature.column].tolist(), strict=True):
            if weight:
                weights.append(Weight(feature.name, label, weight, feature.n_rows))
    return sorted(weights, key=lambda weight: -abs(weight.weight))[:top]
