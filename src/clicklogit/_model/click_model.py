"""The model that is saved, loaded and served: weights together with their feature recipe."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import (
    Encoder,
    FeatureOptions,
    Numbered,
    Recipe,
    RowScorer,
    UnparseableCells,
    explain_row,
    finite_numbers,
    named_cells,
)
from .._glm import Floats, Matrix, Model, check_offsets, score_count
from .._io import LABEL, as_table, collect_table
from .._solvers import Settings
from .._targets import TargetOptions
from . import container, schema, version1
from .container import check_size
from .lock import OptimisticLock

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
        The weights: `coef`, with a row for each of the recipe's matrix columns, and `intercept`.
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
    features : FeatureOptions
        What the user said about features.
    run : dict or None
        A stream's measures on the rows of the `train` call that returned it, each row scored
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
    label: str | None = None
    weight: str | None = None
    impressions: str | None = None
    offset: str | None = None
    format: str | None = None
    settings: Settings | None = None
    class_weights: tuple[float, ...] | str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    stream: dict[str, NDArray[Any]] | None = None
    features: FeatureOptions = field(default_factory=FeatureOptions)
    run: dict[str, Any] | None = None
    _lineage: OptimisticLock = field(default_factory=OptimisticLock)

    def __post_init__(self) -> None:
        check_size(self.recipe, self.model.width, self.classes)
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
        if encoder is not None and encoder.common_ is not None:
            coef[~encoder.common_] = 0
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
        if type(table) is list and self.recipe and set(map(type, table)) <= {dict}:
            assert isinstance(self._scorer, RowScorer)
            if offset is None and self.offset is not None:
                offset = [_one_number(row, self.offset) for row in table]
            if offset is None or len(self.classes) == 2:
                offsets = check_offsets(0.0 if offset is None else offset, len(table), 1)
                assert offsets is not None
                probabilities, odd = self._scorer.of_rows(table, offsets.ravel())
                UnparseableCells(odd).warn()
                return probabilities
        table = collect_table(table) if self.recipe else table
        matrix, odd = self.encoder.of_table(table)
        if offset is None and self.offset is not None:
            offset = finite_numbers(as_table(table, [self.offset]).column(0), self.offset)
        UnparseableCells(odd).warn()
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
        offset = 0.0 if self.offset is None else _one_number(row, self.offset)
        given = self._scorer.probabilities(row, offset)
        return given if len(self.classes) == 2 else dict(zip(self.classes, given, strict=True))

    def explain(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        """Each active feature's part of one row's log odds, by its name. The parts add up.

        ``intercept`` comes first, then ``offset`` if the model has one, and then the features from
        the strongest down. A value that has no weight is left out. With more than two classes,
        each class has such a dict, and the probabilities are the softmax of their sums.

        Parameters
        ----------
        row : dict
            As for `predict_one`.
        """
        if not hasattr(row, "items"):
            raise TypeError(f"explain takes a dict, not a {type(row).__name__}")
        self.predict_one(row)  # which refuses what cannot be scored
        features = explain_row(self.encoder, self.model.coef, row)
        offset = {} if self.offset is None else {"offset": float(_one_number(row, self.offset))}
        by_score = []
        for k, intercept in enumerate(self.model.intercept.tolist()):
            parts = [(name, float(part[k])) for name, part in features.items()]
            parts.sort(key=lambda each: -abs(each[1]))
            by_score.append({"intercept": intercept} | offset | dict(parts))
        return dict(zip(self.classes, by_score, strict=True)) if by_score[1:] else by_score[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file already at `path` stays as it was.

        A resumed stream will not replace the file that it came from if another job has since.
        """
        with self._lineage.saving(path):
            self._lineage.note(path, container.write(path, *schema.stored(vars(self))))

    def __repr__(self) -> str:
        reads = "numbered features" if self.recipe is None else f"{len(self.recipe.used)} columns"
        return f"<ClickModel: {reads}, {len(self.classes)} classes, {self.model.width:,} weights>"

    def _repr_html_(self) -> str:
        from .._evaluate import inspect

        return inspect(self, top=0)._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached scorer, which holds pointers.
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @property
    def targets(self) -> TargetOptions:
        return TargetOptions(self.label or LABEL, self.weight, self.impressions, self.offset)

    @cached_property
    def encoder(self) -> Encoder | Numbered:
        """What turns a table or a batch into rows for `model`."""
        return Numbered(self.model.width) if self.recipe is None else Encoder(self.recipe)

    @cached_property
    def _scorer(self) -> RowScorer:
        return RowScorer(self.encoder, self.model)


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
    lineage = OptimisticLock.of_file(path)
    version, header, arrays = container.read(path)
    try:
        if version == 1:
            header, arrays = version1.upgraded(header, arrays)
        model = ClickModel(**schema.restored(header, arrays, version), _lineage=lineage)
        if model.recipe:  # builds the scorer now, so that the first request does not wait for it
            model.predict_proba([])
        return model
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise container.damaged(path, error) from None
    except MemoryError as error:
        raise ValueError(f"{os.fspath(path)} is too wide for this machine: {error}") from None


def as_model(given: Any) -> ClickModel:
    """A model, or the one in a file."""
    if not isinstance(given, ClickModel | str | os.PathLike):
        raise TypeError(f"expected a model from clicklogit.train, or its path, not {given!r:.80}")
    return given if isinstance(given, ClickModel) else load(given)


def _one_number(row: Mapping[Any, Any], name: str) -> float:
    cell = row[name] if name in row else named_cells(row, [name])[0]
    if isinstance(cell, int | float) and math.isfinite(cell):
        return cell
    return finite_numbers(as_table({name: [cell]}, [name]).column(0), name).item()
