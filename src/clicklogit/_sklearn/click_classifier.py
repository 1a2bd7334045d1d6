"""`train`, with its search, as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._glm import Floats, check_vector
from .._io import collect_table, find_columns, matches_any, named_columns
from .._io.tables import index_names
from .._targets import Classes
from .._train import train
from .inputs import classes_in, label_vector


@dataclass(eq=False, repr=False, kw_only=True)
class ClickClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of raw tables, which chooses its own terms and penalties as `train` does.

    It takes a pandas or Polars DataFrame, an Arrow table, a dict of columns or a 2-D array. Text,
    numbers, times, lists and missing cells need no encoding first.

    Parameters
    ----------
    classes, impressions, offset, class_weight, negative_sample_rate
        As for `train`. `impressions` and `offset` name columns of the table.
    ignore, roles, crosses, bits, min_count, search, terms_from, time, half_life, history
        As for `train`.
    C, l1_ratio, solver, fit_intercept, tol, max_iter, learning_rate, batch_size, force
        As for `train`.
    random_state : int, optional
        `train`'s `seed`.
    n_jobs : int, default=-1
        The number of threads; -1 is every core.
    verbose : bool, default=False

    Attributes
    ----------
    model_ : ClickModel
        The model, to save, serve, inspect or export.
    classes_ : ndarray
        The labels, sorted, as the columns of `predict_proba` have them.
    feature_names_in_ : ndarray of str
    n_features_in_ : int

    Examples
    --------
    >>> from clicklogit import ClickClassifier
    >>> table = {"site": ["news", "news", "shop", "shop"]}
    >>> classifier = ClickClassifier(C=1).fit(table, [0, 0, 1, 1])
    >>> classifier.predict_proba({"site": ["shop"]}).round(2)
    array([[0.34, 0.66]])
    """

    classes: Sequence[Any] | None = None
    impressions: str | None = None
    offset: str | None = None
    class_weight: Mapping[Any, float] | str | None = None
    negative_sample_rate: float | None = None
    ignore: Any = None
    roles: Mapping[str, str] | None = None
    crosses: Any = None
    bits: int | None = None
    min_count: int | None = None
    search: bool = True
    terms_from: Any = None
    time: str | None = None
    half_life: str | float | None = None
    history: bool | None = None
    C: float | None = None
    l1_ratio: float | None = None
    solver: str | None = None
    fit_intercept: bool | None = None
    tol: float | None = None
    max_iter: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    force: bool = False
    random_state: int | None = None
    n_jobs: int | None = -1
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the table `X`. With `impressions`, `y` has each row's count of clicks."""
        table = collect_table(X)
        columns = named_columns(table, index_names(table))
        names = [name for name, _ in columns]
        if not columns:
            raise ValueError("the table has no columns")
        find_columns(names, names)  # refuses a name that is there twice
        rows, n_rows = dict(columns), len(columns[0][1])

        options = self.get_params(deep=False)
        options["seed"] = options.pop("random_state")
        label = options["label"] = _choose_name(getattr(y, "name", None), "label", names)
        rows[label] = label_vector(y, n_rows)
        options["weight"] = ""
        if sample_weight is not None:
            options["weight"] = _choose_name(None, "sample_weight", list(rows))
            rows[options["weight"]] = check_vector("sample_weight", sample_weight, n_rows)
        classes = np.array([0, 1]) if self.impressions else classes_in(rows[label])
        if self.classes is not None:
            classes = np.unique(self.classes)
        elif len(classes) > 2:  # a fold may well have only a row or two of a class
            options["classes"] = classes.tolist()

        self.model_, self.classes_ = train(rows, **options), classes
        self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        in_model = Classes(self.model_.classes)
        columns = np.array([in_model.number(name) for name in self.classes_])
        return self.model_.predict_proba(X)[:, columns]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


def _choose_name(preferred: Any, default: str, taken: list[str]) -> str:
    """A name for one more column."""
    name = preferred if isinstance(preferred, str) and preferred else default
    while matches_any(name, taken):
        name += "_"
    return name
