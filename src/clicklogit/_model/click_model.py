"""The model that is saved, loaded and served: weights together with their feature recipe."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._display import Table, wrap_for_notebook
from .._features import (
    Encoder,
    FeatureOptions,
    History,
    Recipe,
    RowScorer,
    UnparseableCells,
    compact_weights,
    dump_recipe,
    explain_row,
    load_recipe,
    named_cells,
)
from .._glm import (
    MAX_CLASSES,
    MAX_WIDTH,
    Floats,
    Matrix,
    Model,
    cached_property,
    check_offsets,
    copied,
    score_count,
)
from .._io import Path, collect_table
from .._solvers import Settings
from .._targets import Classes, TargetOptions, read_offsets
from . import describe
from .config import TrainConfig
from .file import Arrays, OptimisticLock, damage_error, read_file
from .migrations import Header, migrate

MAX_WEIGHTS = 2**33


@dataclass(frozen=True, eq=False, repr=False)
class ClickModel:
    """A fitted model that scores raw rows with the features that it was trained on.

    Get one from `clicklogit.train`, `clicklogit.load` or `ClickModel.from_estimator`. It never
    changes, so threads may share it.

    Attributes
    ----------
    recipe : Recipe or None
        How a table becomes features; print it. None for a model of numbered features (LIBSVM).
    history : History or None
        What the model remembers of its log's ids, if its terms use that; print it.
        `clicklogit.observe` adds newer rows.
    model : Model
        The weights: `coef`, with a row for each of the recipe's matrix columns, and `intercept`.
    classes : tuple
        The classes. Of two, the second is the click.
    config : TrainConfig or None
        The options of training, from which a refit or a resumed stream starts. None for a model
        from `from_estimator`. Its parts are also attributes of the model: the columns `label`,
        `weight`, `impressions` and `offset` (scoring reads only the last), `features`, the solver's
        `settings`, and `class_weights`.
    format : str or None
        The format of the training files.
    summary : dict
        Facts about the fit, in JSON's types.
    stream : dict of arrays or None
        A streaming solver's state, to resume from.
    seen_rows : dict of arrays or None
        Short hashes of a sample of the training rows, by which they are recognised.
    run : dict or None
        A stream's metrics on the rows of the `train` call that returned it, each row scored
        before it was learned. They are not saved.

    Examples
    --------
    >>> from clicklogit import ClickModel, FeatureEncoder, LogisticRegression
    >>> log = {"site": ["news", "news", "shop", "shop"], "slot": [1, 2, 1, 2]}
    >>> encoder = FeatureEncoder().fit(log)
    >>> estimator = LogisticRegression().fit(encoder.transform(log), [0, 0, 1, 1])
    >>> model = ClickModel.from_estimator(encoder, estimator)
    >>> round(model.predict_one({"site": "shop", "slot": "2"}), 2)
    0.66
    """

    recipe: Recipe | None
    model: Model
    classes: tuple[Any, ...] = (0, 1)
    config: TrainConfig | None = None
    format: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    stream: Arrays | None = None
    seen_rows: Arrays | None = None
    run: dict[str, Any] | None = None
    lock: OptimisticLock = field(default_factory=OptimisticLock)

    def __post_init__(self) -> None:
        if self.recipe is not None and self.recipe.is_identity:
            object.__setattr__(self, "recipe", None)
        _check_size(self.recipe, self.model.width, self.classes)
        if self.model.n_scores != score_count(len(self.classes)):
            raise ValueError(f"the weights are not those of {len(self.classes)} classes")
        if self.offset is not None and len(self.classes) > 2:
            raise ValueError("an offset column needs two classes")
        if not isinstance(self.format, str | None):
            raise ValueError("the format must be text or None")
        if not isinstance(self.summary, dict):
            raise ValueError("the summary must be a dict")

    @classmethod
    def from_estimator(cls, encoder: Any, estimator: Any) -> "ClickModel":
        """Join a fitted encoder and the logistic regression that was fitted on its output.

        Parameters
        ----------
        encoder : FeatureEncoder or None
            None makes a model that scores matrices.
        estimator : object
            Has `coef_`, `intercept_` and `classes_`, as clicklogit's and scikit-learn's do.
        """
        if encoder is not None and not hasattr(encoder, "recipe_"):
            raise ValueError(f"expected a fitted FeatureEncoder or None, not {encoder!r:.80}")
        if not all(hasattr(estimator, name) for name in ("coef_", "intercept_", "classes_")):
            raise ValueError(f"expected a fitted logistic regression, not {estimator!r:.80}")
        coef = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
        coef = np.array(np.atleast_2d(coef).T, np.float64, order="C")
        weights = Model(coef, np.zeros(coef.shape[1]) + estimator.intercept_)
        recipe = None if encoder is None else encoder.recipe_
        model = cls(recipe, weights, tuple(np.asarray(estimator.classes_).tolist()))
        _check_same_probabilities(estimator, weights)
        if encoder is not None and encoder.common_ is not None:
            coef[~encoder.common_] = 0
        return model

    @property
    def targets(self) -> TargetOptions:
        return TargetOptions() if self.config is None else self.config.targets

    @property
    def label(self) -> str | None:
        return None if self.config is None else self.targets.label

    @property
    def weight(self) -> str | None:
        return self.targets.weight

    @property
    def impressions(self) -> str | None:
        return self.targets.impressions

    @cached_property
    def offset(self) -> str | None:
        return self.targets.offset

    @property
    def features(self) -> FeatureOptions:
        return FeatureOptions() if self.config is None else self.config.features

    @property
    def history(self) -> History | None:
        return None if self.recipe is None else self.recipe.history

    @property
    def settings(self) -> Settings | None:
        return None if self.config is None else self.config.solver

    @property
    def class_weights(self) -> tuple[float, ...] | str | None:
        """A weight for each class, or "balanced", or None."""
        return None if self.config is None else self.config.weigh_classes(Classes(self.classes))

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of `predict_proba`'s columns."""
        return np.array(self.classes, None if len(set(map(type, self.classes))) == 1 else object)

    def predict_proba(self, table: Any, offset: Any = None) -> Floats:
        """The probability of each class, with a row for each of the table's.

        Parameters
        ----------
        table : table or sparse matrix
            A pandas, Polars or Arrow table, a dict of columns or a list of dicts. Columns are
            matched by name, and extra ones are not read. A model without a recipe takes a matrix
            of any width instead.
        offset : array-like, optional
            A term added to each score. By default, the offset column if training had one.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        is_dicts = type(table) is list and set(map(type, table)) <= {dict}
        if is_dicts and self.recipe and (offset is None or len(self.classes) == 2):
            return self._predict_dicts(table, offset)
        table = collect_table(table) if self.recipe else table
        matrix, unparseable = self.encoder.of_table(table)
        if offset is None and self.offset is not None:
            offset = read_offsets(table, self.offset, self.features.roles)
        UnparseableCells(unparseable).report(matrix.n_rows)
        return self.model.probabilities(matrix, offset)

    def _predict_dicts(self, rows: list[dict[Any, Any]], offset: Any) -> Floats:
        """A request's few rows are scored sooner than a table of them is built."""
        if offset is None:
            offset = 0.0 if self.offset is None else [self._read_offset(row) for row in rows]
        offsets = check_offsets(offset, len(rows), 1)
        assert offsets is not None
        probabilities, unparseable = self._scorer.of_rows(rows, offsets.ravel())
        UnparseableCells(unparseable).report(len(rows))
        return probabilities

    def _read_offset(self, row: Mapping[Any, Any]) -> float:
        name = self.offset
        assert name is not None
        cell = row[name] if name in row else named_cells(row, [name])[0]
        if isinstance(cell, int | float) and math.isfinite(cell):
            return cell
        return read_offsets({name: [cell]}, name, self.features.roles).item()

    def predict(self, table: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row. It takes what `predict_proba` takes."""
        return self.classes_[self.predict_proba(table, offset).argmax(axis=1)]

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """The click probability of one row, or with more than two classes a dict of them all.

        Parameters
        ----------
        row : dict
            Cells by column name, with None for a missing value. For a model without a recipe,
            values by feature index.

        Returns
        -------
        float, or dict from class to float
        """
        if not hasattr(row, "items"):
            raise TypeError(f"predict_one takes a dict, not a {type(row).__name__}")
        offset = 0.0 if self.offset is None else self._read_offset(row)
        probabilities = self._scorer.probabilities(row, offset)
        if len(self.classes) == 2:
            return probabilities
        return dict(zip(self.classes, probabilities, strict=True))

    def explain(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        """Each active feature's part of one row's log odds, by its name. The parts add up.

        ``intercept`` comes first, then ``offset`` if the model has one, and then the features from
        the strongest down. A value that has no weight is left out. With more than two classes,
        each class has such a dict, and the probabilities are the softmax of their sums.

        Parameters
        ----------
        row : dict
            As for `predict_one`.

        Returns
        -------
        dict from name to float, or a dict of those by class
        """
        if not hasattr(row, "items"):
            raise TypeError(f"explain takes a dict, not a {type(row).__name__}")
        self.predict_one(row)  # which refuses what cannot be scored
        features = explain_row(self.encoder, self.model.coef, row)
        offset = {} if self.offset is None else {"offset": float(self._read_offset(row))}
        by_score = []
        for score, intercept in enumerate(self.model.intercept.tolist()):
            parts = [(name, float(part[score])) for name, part in features.items()]
            parts.sort(key=lambda part: -abs(part[1]))
            by_score.append({"intercept": intercept} | offset | dict(parts))
        if len(self.classes) == 2:
            return by_score[0]
        return dict(zip(self.classes, by_score, strict=True))

    def save(self, path: Path) -> None:
        """Write the model file. If that fails, a file already at `path` stays as it was.

        A resumed stream, a refit or a refreshed model will not replace the file that it came from
        if another job has replaced it since.
        """
        self.lock.write(path, *_dump(self))

    def without_stream_state(self) -> "ClickModel":
        """The same model in a smaller file, which cannot be resumed."""
        return replace(self, stream=None)

    def tabulate_terms(self, importances: Sequence[float | None] | None = None) -> Table:
        """A row for each term. By default the importances are those in the training rows."""
        terms = self.recipe.terms if self.recipe else ()
        return describe.tabulate_terms(terms, importances or self.get_importances())

    def get_importances(self) -> list[float | None]:
        """Each term's importance in the training rows, where that is known."""
        terms = self.recipe.terms if self.recipe else ()
        # What a stream's terms hold is from the model that lent them.
        return [None if "progressive" in self.summary else term.importance for term in terms]

    def describe_fit(self) -> str:
        """How the model was trained, and how well that went."""
        n_weights = int(np.count_nonzero(self.model.coef))
        facts = describe.describe_training(
            self.config, self.classes, self.summary, n_weights, bool(self.stream)
        )
        if self.history is not None:
            facts += f"\nhistory   {self.history}"
        return "\n\n".join([facts, *describe.describe_results(self.summary, self.run)])

    def __repr__(self) -> str:
        reads = "numbered features" if self.recipe is None else f"{len(self.recipe.names)} columns"
        return f"<ClickModel: {reads}, {len(self.classes)} classes, {self.model.width:,} weights>"

    def _repr_html_(self) -> str:
        return wrap_for_notebook(
            f"<p><b>{escape(repr(self)[1:-1])}</b></p>",
            self.tabulate_terms().to_html() if self.recipe and self.recipe.terms else "",
            f"<pre>{escape(self.describe_fit())}</pre>",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached scorer, which holds pointers.
        return type(self), tuple(getattr(self, part.name) for part in fields(self))

    @cached_property
    def encoder(self) -> Encoder:
        """What turns a table or a batch into rows for `model`."""
        return Encoder(self.recipe or Recipe.identity(self.model.width))

    @cached_property
    def _scorer(self) -> RowScorer:
        return RowScorer(self.encoder, self.model)


def load(path: Path) -> ClickModel:
    """Read a model file. Nothing in it is run as code.

    Parameters
    ----------
    path : str or path
        A file written by `ClickModel.save` or `clicklogit train`.

    Returns
    -------
    ClickModel

    Raises
    ------
    ValueError
        If the file is not a model, is damaged or truncated, or is from a newer release.

    Examples
    --------
    >>> import os, tempfile, clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"]}
    >>> encoder = clicklogit.FeatureEncoder().fit(log)
    >>> estimator = clicklogit.LogisticRegression().fit(encoder.transform(log), [0, 0, 1, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "model.clk")
    ...     clicklogit.ClickModel.from_estimator(encoder, estimator).save(path)
    ...     clicklogit.load(path).predict({"site": ["shop", "news"]})
    array([1, 0])
    """
    lock = OptimisticLock.before_reading(path)
    version, header, arrays = read_file(path)
    try:
        model = _restore(*migrate(header, arrays, version), version, lock)
        if model.recipe:  # builds the scorer now, so that the first request does not wait for it
            model.predict_proba([])
        return model
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise damage_error(path, error) from None
    except MemoryError as error:
        raise ValueError(f"{os.fspath(path)} is too wide for this machine: {error}") from None


def as_model(given: Any) -> ClickModel:
    """A model, or the one in a file."""
    if not isinstance(given, ClickModel | str | os.PathLike):
        raise TypeError(f"expected a model from clicklogit.train, or its path, not {given!r:.80}")
    return given if isinstance(given, ClickModel) else load(given)


def _dump(model: ClickModel) -> tuple[Header, Arrays]:
    """The header and the arrays of the model's file."""
    keys: Any
    if model.recipe is None:
        recipe, keys = None, np.flatnonzero(model.model.coef.any(axis=1))
        weights = model.model.coef[keys]
    else:
        recipe, compact = compact_weights(model.recipe, model.model)
        keys, weights = recipe.keys, compact.coef
    arrays = {
        "keys": keys.astype(np.uint64, copy=False),
        "weights": weights.astype(np.float64, copy=False),
        "intercept": model.model.intercept.astype(np.float64),
    }
    _check_finite(arrays)
    groups = {"stream.": model.stream, "seen.": model.seen_rows}
    if model.history is not None:
        groups["history."] = model.history.dump()
    for prefix, group in groups.items():
        arrays |= {prefix + name: array for name, array in (group or {}).items()}
    header = {
        "classes": model.classes,
        "recipe": None if recipe is None else dump_recipe(recipe),
        "width": model.model.width if recipe is None else None,
        "format": model.format,
        "options": None if model.config is None else model.config.to_options(),
        "summary": model.summary,
    }
    return header, arrays


def _restore(header: Header, arrays: Arrays, version: int, lock: OptimisticLock) -> ClickModel:
    """Undo `_dump`. What is malformed raises one of the errors that `load` reports."""
    # Copies, on large pages, which a request's scattered reads find sooner.
    keys, weights = arrays["keys"].copy(), copied(arrays["weights"], np.float64)
    _check_finite(arrays)
    if keys.dtype != np.uint64 or keys.ndim != 1:
        raise ValueError("the keys are not a list of 64-bit numbers")
    recipe = None
    if header["recipe"] is not None:
        stored = _select_arrays(arrays, "history.")
        history = None if stored is None else History.load(stored)
        recipe = load_recipe(header["recipe"], keys, history, version)
    width = header["width"] if recipe is None else recipe.width
    _check_size(recipe, width, header["classes"])
    n_scores = score_count(len(header["classes"]))
    if weights.shape != (len(keys) if recipe is None else width, n_scores):
        raise ValueError("the weights do not match their keys")
    if recipe is None:
        if len(keys) and int(keys.max()) >= width:
            raise ValueError("a weight lies outside the model's width")
        by_key, weights = weights, np.zeros((width, n_scores))
        weights[keys] = by_key
    return ClickModel(
        recipe=recipe,
        model=Model(weights, arrays["intercept"].astype(np.float64)),
        classes=tuple(header["classes"]),
        config=None if header["options"] is None else TrainConfig.from_options(header["options"]),
        format=header["format"],
        summary=header["summary"],
        stream=_select_arrays(arrays, "stream."),
        seen_rows=_select_arrays(arrays, "seen."),
        lock=lock,
    )


def _select_arrays(arrays: Arrays, prefix: str) -> Arrays | None:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays[name] for name in names} or None


def _check_finite(arrays: Arrays) -> None:
    if not (np.isfinite(arrays["weights"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("the weights are not all finite")


def _check_size(recipe: Recipe | None, width: Any, classes: Any) -> None:
    if not isinstance(classes, tuple | list) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"a model has a sequence of 2 to {MAX_CLASSES:,} classes")
    are_names = all(isinstance(name, str | int | float | np.generic) for name in classes)
    if not are_names or len(set(classes)) < len(classes):
        raise ValueError("the classes must be different numbers, booleans or texts")
    max_width = min(MAX_WIDTH, MAX_WEIGHTS // score_count(len(classes)))
    if not isinstance(width, int) or not 0 <= width <= max_width:
        raise ValueError(
            f"the width is {width!r}; for {len(classes)} classes the limit is {max_width:,}"
        )
    if recipe is not None and recipe.width != width:
        raise ValueError(
            f"the encoder makes {recipe.width:,} columns, but the weights are for {width:,}"
        )


def _check_same_probabilities(estimator: Any, weights: Model) -> None:
    """One-against-the-rest models and support vector machines have coefficients too."""
    strongest = np.abs(weights.coef).argmax(axis=0)[:8].astype(np.int32)
    # An empty row, and then one for each of those columns.
    indptr = np.append(0, np.arange(len(strongest) + 1))
    probe = Matrix(indptr, strongest, None, weights.width)
    if not hasattr(estimator, "predict_proba") or not np.allclose(
        estimator.predict_proba(probe.to_scipy()), weights.probabilities(probe), atol=1e-5
    ):
        raise ValueError(
            f"the probabilities of {type(estimator).__name__} are not the sigmoid or softmax "
            "of its coefficients, so a ClickModel would not reproduce them"
        )
