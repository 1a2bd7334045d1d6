"""Fast logistic regression for high-dimensional click data."""

from importlib import import_module
from typing import Any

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
    "read_libsvm": "._io.libsvm",
}
_MODULES = ("datasets", "metrics", "reference")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
