"""The model that is saved, loaded and served: weights together with their feature recipe."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats
from .._core.matrix import MAX_WIDTH, Matrix, as_matrix
from .._core.model import Model
from .._core.rows import MAX_CLASSES, score_count
from .._features.arrow import finite_numbers
from .._features.encoder import encode
from .._features.one_row import RowScorer, named_cells
from .._features.recipe import Recipe
from .._io import model_file
from .._io.tables import as_table
from .._solvers.settings import Settings

MAX_WEIGHTS = 2**33
_TEXT_FIELDS = ("label", "weight", "impressions", "offset", "format")


@dataclass(frozen=True, eq=False, repr=False)
class ClickModel:
    """A fitted model that scores raw rows with the features that it was trained on.

    Get one from `clicklogit.train`, `clicklogit.load` or `ClickModel.from_estimator`. It never
    changes, so threads may share it.

    Attributes
    ----------
    recipe : Recipe or None
        How a table becomes features; print it. None for a model of numbered features (LIBSVM).
    model : Model
        The weights: `coef`, with a row for each feature column, and `intercept`.
    classes : tuple
        The classes. Of two, the second is the click.
    label, weight, impressions, offset : str or None
        The columns that had these parts in training. Scoring reads only `offset`.
    format : str or None
        The format of the training files.
    settings : Settings or None
        The solver's options.
    class_weights : tuple of float, "balanced" or None
    summary : dict
        Facts about the fit, in JSON's types.
    stream : dict of arrays or None
        A streaming solver's state, to resume from.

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
    label: str | None = None
    weight: str | None = None
    impressions: str | None = None
    offset: str | None = None
    format: str | None = None
    settings: Settings | None = None
    class_weights: tuple[float, ...] | str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    stream: dict[str, NDArray[Any]] | None = None

    def __post_init__(self) -> None:
        _check_size(self.recipe, self.model.width, self.classes)
        if self.model.n_scores != score_count(len(self.classes)):
            raise ValueError(f"the weights are not those of {len(self.classes)} classes")
        for name in _TEXT_FIELDS:
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f"{name} must be text or None")
        if self.offset is not None and len(self.classes) > 2:
            raise ValueError("an offset column needs two classes")
        if not isinstance(self.summary, dict):
            raise ValueError("summary must be a dict")
        by_class = self.class_weights
        if isinstance(by_class, str):
            if by_class != "balanced":
                raise ValueError(f"class_weights cannot be {by_class!r}")
        elif by_class is not None and np.asarray(by_class, float).shape != (len(self.classes),):
            raise ValueError("class_weights must have a number for each class")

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
        model = Model(coef, np.zeros(coef.shape[1]) + estimator.intercept_)
        recipe = None if encoder is None else encoder.recipe_
        joined = cls(recipe, model, tuple(np.asarray(estimator.classes_).tolist()))

        # One-against-the-rest models and support vector machines have those attributes too.
        strongest = np.abs(coef).argmax(axis=0)[:8].astype(np.int32)
        probe = Matrix(np.append(0, np.arange(len(strongest) + 1)), strongest, None, model.width)
        if not hasattr(estimator, "predict_proba") or not np.allclose(
            estimator.predict_proba(probe.to_scipy()), model.probabilities(probe), atol=1e-5
        ):
            raise ValueError(
                f"the probabilities of {type(estimator).__name__} are not the sigmoid or softmax "
                "of its coefficients, so a ClickModel would not reproduce them"
            )
        return joined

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
        """
        if self.recipe is None:
            return self.model.probabilities(self.fit_width(as_matrix(table)), offset)
        matrix = encode(self.recipe, as_table(table, self.recipe.names))
        if offset is None and self.offset is not None:
            offset = finite_numbers(as_table(table, [self.offset]).column(0), self.offset)
        return self.model.probabilities(matrix, offset)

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
        """
        if not hasattr(row, "items"):
            raise TypeError(f"predict_one takes a dict, not a {type(row).__name__}")
        if self.recipe is None:
            given = self._numbered_probabilities(row)
        else:
            offset = 0.0 if self.offset is None else _one_number(row, self.offset)
            given = self._scorer.probabilities(row, offset)
        return given if len(self.classes) == 2 else dict(zip(self.classes, given, strict=True))

    def fit_width(self, matrix: Matrix) -> Matrix:
        """A matrix of numbered features at this model's width: those beyond it add nothing."""
        indptr, indices, values = matrix.indptr, matrix.indices, matrix.values
        if matrix.width > self.model.width:
            known = indices < self.model.width
            indptr = np.append(0, np.cumsum(known, dtype=np.int64))[indptr]
            indices, values = indices[known], None if values is None else values[known]
        return Matrix(indptr, indices, values, self.model.width)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file already at `path` stays as it was."""
        weights = self.model.coef.reshape(-1)
        places = np.flatnonzero(weights != 0)
        arrays = {
            "positions": places.astype(np.uint32 if weights.size <= 2**32 else np.uint64),
            "weights": weights[places].astype(np.float64, copy=False),
            "intercept": self.model.intercept.astype(np.float64),
        }
        _check_finite(arrays)
        header = {
            "recipe": self.recipe and self.recipe.to_dict(),
            "width": self.model.width,
            "classes": self.classes,
            **{name: getattr(self, name) for name in _TEXT_FIELDS},
            "settings": self.settings and asdict(self.settings),
            "class_weights": self.class_weights,
            "summary": self.summary,
        }
        arrays |= {f"stream.{name}": array for name, array in (self.stream or {}).items()}
        model_file.write(path, header, arrays)

    def __repr__(self) -> str:
        reads = "numbered features" if self.recipe is None else f"{len(self.recipe.used)} columns"
        return f"<ClickModel: {reads}, {len(self.classes)} classes, width {self.model.width:,}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached scorer, which holds pointers.
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def _scorer(self) -> RowScorer:
        assert self.recipe is not None
        return RowScorer(self.recipe, self.model)

    def _numbered_probabilities(self, row: Mapping[Any, Any]) -> Any:
        for index, value in row.items():
            numbered = isinstance(index, Integral) and int(index) >= 0
            if not (numbered and isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(
                    "this model was trained on numbered features, and takes a dict from index to "
                    f"finite number, not {index!r:.60}: {value!r:.60}"
                )
        known = [index for index in row if index < self.model.width and row[index]]
        values = np.array([row[index] for index in known], np.float64)
        matrix = Matrix(
            np.array([0, len(known)], np.int64), np.array(known, np.int32), values, self.model.width
        )
        given = self.model.probabilities(matrix)[0].tolist()
        return given[1] if len(given) == 2 else given


def load(path: str | os.PathLike[str]) -> ClickModel:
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
    header, arrays = model_file.read(path)
    try:
        by_class = header["class_weights"]
        stream = {n[len("stream.") :]: a for n, a in arrays.items() if n.startswith("stream.")}
        recipe = None if header["recipe"] is None else Recipe.from_dict(header["recipe"])
        _check_size(recipe, header["width"], header["classes"])
        return ClickModel(
            recipe,
            _stored_model(header["width"], score_count(len(header["classes"])), arrays),
            tuple(header["classes"]),
            **{name: header[name] for name in _TEXT_FIELDS},
            settings=None if header["settings"] is None else Settings(**header["settings"]),
            class_weights=tuple(by_class) if isinstance(by_class, list) else by_class,
            summary=header["summary"],
            stream=stream or None,
        )
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise model_file.damaged(path, error) from None
    except MemoryError as error:
        raise ValueError(f"{os.fspath(path)} is too wide for this machine: {error}") from None


def _stored_model(width: int, n_scores: int, arrays: model_file.Arrays) -> Model:
    places, weights = arrays["positions"], arrays["weights"]
    _check_finite(arrays)
    if places.dtype.kind != "u" or places.ndim != 1 or places.shape != weights.shape:
        raise ValueError("the weights do not match their positions")
    if len(places) and int(places.max()) >= width * n_scores:
        raise ValueError("a weight lies outside the model's width")
    coef = np.zeros(width * n_scores)
    coef[places] = weights
    return Model(coef.reshape(width, n_scores), arrays["intercept"].astype(np.float64))


def _check_size(recipe: Recipe | None, width: Any, classes: Any) -> None:
    if not isinstance(classes, tuple | list) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"a model has a sequence of 2 to {MAX_CLASSES:,} classes")
    named = all(isinstance(name, str | int | float | np.generic) for name in classes)
    if not named or len(set(classes)) < len(classes):
        raise ValueError("the classes must be different numbers, booleans or texts")
    most = min(MAX_WIDTH, MAX_WEIGHTS // score_count(len(classes)))
    if not isinstance(width, int) or not 0 <= width <= most:
        raise ValueError(
            f"the width is {width!r}; for {len(classes)} classes the limit is {most:,}"
        )
    if recipe is not None and recipe.width != width:
        raise ValueError(
            f"the encoder makes {recipe.width:,} columns, but the weights are for {width:,}"
        )


def _check_finite(arrays: model_file.Arrays) -> None:
    if not (np.isfinite(arrays["weights"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("the weights are not all finite")


def _one_number(row: Mapping[Any, Any], name: str) -> float:
    cell = row[name] if name in row else named_cells(row, [name])[0]
    if isinstance(cell, int | float) and math.isfinite(cell):
        return cell
    return finite_numbers(as_table({name: [cell]}, [name]).column(0), name).item()
