"""Fast logistic regression for high-dimensional click data."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import metrics as metrics
    from . import reference as reference
    from ._estimators.cross_validated import LogisticRegressionCV as LogisticRegressionCV
    from ._estimators.encoder import FeatureEncoder as FeatureEncoder
    from ._estimators.logistic import LogisticRegression as LogisticRegression
    from ._estimators.path import regularization_path as regularization_path
    from ._export.export import export as export
    from ._io.libsvm import read_libsvm as read_libsvm
    from ._pipeline.click_model import ClickModel as ClickModel
    from ._pipeline.click_model import load as load
    from ._pipeline.evaluate import evaluate as evaluate
    from ._pipeline.inspect import inspect as inspect
    from ._pipeline.predict import predict as predict
    from ._pipeline.predict import write_predictions as write_predictions
    from ._pipeline.train import train as train

# Imported on first use, so that the command can stream a file without loading scikit-learn.
_HOMES = {
    "FeatureEncoder": "._estimators.encoder",
    "LogisticRegression": "._estimators.logistic",
    "LogisticRegressionCV": "._estimators.cross_validated",
    "regularization_path": "._estimators.path",
    "ClickModel": "._pipeline.click_model",
    "load": "._pipeline.click_model",
    "train": "._pipeline.train",
    "predict": "._pipeline.predict",
    "write_predictions": "._pipeline.predict",
    "evaluate": "._pipeline.evaluate",
    "inspect": "._pipeline.inspect",
    "export": "._export.export",
    "read_libsvm": "._io.libsvm",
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
