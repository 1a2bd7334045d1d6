"""Fast logistic regression for high-dimensional click data."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import metrics as metrics
    from . import reference as reference
    from ._evaluate import evaluate as evaluate
    from ._evaluate import inspect as inspect
    from ._evaluate.inspection import Importance as Importance
    from ._evaluate.inspection import Inspection as Inspection
    from ._evaluate.inspection import Weight as Weight
    from ._export.export import export as export
    from ._features import Column as Column
    from ._features import History as History
    from ._features import Recipe as Recipe
    from ._features import Term as Term
    from ._features import Transform as Transform
    from ._io import read_libsvm as read_libsvm
    from ._model import ClickModel as ClickModel
    from ._model import TrainConfig as TrainConfig
    from ._model import load as load
    from ._model import observe as observe
    from ._model import predict as predict
    from ._model import write_predictions as write_predictions
    from ._sklearn.click_classifier import ClickClassifier as ClickClassifier
    from ._sklearn.cross_validated import LogisticRegressionCV as LogisticRegressionCV
    from ._sklearn.encoder import FeatureEncoder as FeatureEncoder
    from ._sklearn.logistic import LogisticRegression as LogisticRegression
    from ._sklearn.path import RegularizationPath as RegularizationPath
    from ._sklearn.path import regularization_path as regularization_path
    from ._train import train as train

# Imported on first use, so that the command can stream a file without loading scikit-learn.
_HOMES = {
    "FeatureEncoder": "._sklearn.encoder",
    "LogisticRegression": "._sklearn.logistic",
    "LogisticRegressionCV": "._sklearn.cross_validated",
    "regularization_path": "._sklearn.path",
    "ClickModel": "._model",
    "History": "._features",
    "load": "._model",
    "train": "._train",
    "predict": "._model",
    "write_predictions": "._model",
    "observe": "._model",
    "evaluate": "._evaluate",
    "inspect": "._evaluate",
    "export": "._export.export",
    "read_libsvm": "._io.libsvm",
    "ClickClassifier": "._sklearn.click_classifier",
    "Recipe": "._features",
    "Term": "._features",
    "Transform": "._features",
    "Column": "._features",
    "TrainConfig": "._model",
    "Inspection": "._evaluate.inspection",
    "Importance": "._evaluate.inspection",
    "Weight": "._evaluate.inspection",
    "RegularizationPath": "._sklearn.path",
}
_MODULES = ("datasets", "metrics", "reference")

# A type checker would take any misspelt name for one that `__getattr__` gives.
if not TYPE_CHECKING:
    __all__ = [*_HOMES, *_MODULES]

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(_HOMES[name], __name__), name)
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted(__all__)
