"""The options of training, checked once. A model keeps them, so a refit starts from them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from .._features import FeatureOptions
from .._io import format_names
from .._solvers import STREAMING_SOLVERS, Settings
from .._targets import Classes, TargetOptions

# These names are `train`'s arguments, and also the keys of a model file's `options`.
TARGET_OPTIONS = ("label", "weight", "impressions", "offset")
FEATURE_OPTIONS = ("bits", "ignore", "roles", "crosses", "min_count")
SOLVER_OPTIONS = (
    "C",
    "l1_ratio",
    "fit_intercept",
    "solver",
    "tol",
    "max_iter",
    "batch_size",
    "learning_rate",
    "negative_sample_rate",
    "seed",
)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|inf)\s*([smhdw]?)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class HalfLife:
    """The age at which a row has half the weight of the latest: in seconds, or else in rows."""

    length: float
    in_seconds: bool = False

    @classmethod
    def parse(cls, given: Any) -> Self:
        """From a number of rows, or a text such as `3d`, `12h`, `50000` or `inf`."""
        length, unit = math.nan, ""
        if isinstance(given, Real) and not isinstance(given, bool):
            length = float(given)
        elif isinstance(given, str) and (match := _DURATION.fullmatch(given)):
            length, unit = float(match[1]), match[2].lower()
        if not length > 0:
            raise ValueError(
                "`half_life=` must be a time such as 3d (s, m, h, d or w), a number of rows, or "
                f"inf, not {given!r:.60}"
            )
        return cls(length * _SECONDS.get(unit, 1), bool(unit) and length < math.inf)

    def __str__(self) -> str:
        """The text that `parse` reads."""
        if not self.in_seconds:
            return f"{self.length:.12g}"
        unit = next((unit for unit in "dhm" if self.length % _SECONDS[unit] == 0), "s")
        return f"{self.length / _SECONDS[unit]:.12g}{unit}"


@dataclass(frozen=True)
class TrainConfig:
    """See `clicklogit.train` for what each option means.

    `classes` are those that the user listed, if any. `class_weight` is "balanced", or a weight for
    some classes by their names. `time` and `half_life` are None where training is to find them,
    and a trained model has what it found.
    """

    targets: TargetOptions = field(default_factory=TargetOptions)
    features: FeatureOptions = field(default_factory=FeatureOptions)
    solver: Settings = field(default_factory=Settings)
    classes: tuple[Any, ...] | None = None
    class_weight: Mapping[str, float] | str | None = None
    time: str | None = None
    half_life: HalfLife | None = None
    history: bool = True

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Check `train`'s options. One that is absent or None has its default."""
        given = {name: value for name, value in options.items() if value is not None}
        columns = {name: _check_column(name, given.get(name)) for name in TARGET_OPTIONS}
        classes = Classes(given["classes"]).spelled if "classes" in given else None
        if columns["impressions"] is not None and classes is not None:
            raise ValueError("with impressions the label is a count of clicks, and has no classes")
        return cls(
            targets=TargetOptions(**{part: name for part, name in columns.items() if name}),
            features=FeatureOptions.of(**_pick(given, FEATURE_OPTIONS)),
            solver=Settings(**_pick(given, SOLVER_OPTIONS)),
            classes=classes,
            class_weight=_check_class_weight(given.get("class_weight")),
            time=_check_column("time", given.get("time")),
            half_life=HalfLife.parse(given["half_life"]) if "half_life" in given else None,
            history=bool(given.get("history", True)),
        )

    def to_options(self) -> dict[str, Any]:
        """What `from_options` takes, in JSON's types."""
        return {
            **_pick(vars(self.targets), TARGET_OPTIONS),
            **_pick(vars(self.features), FEATURE_OPTIONS),
            **_pick(vars(self.solver), SOLVER_OPTIONS),
            "classes": self.classes,
            "class_weight": self.class_weight,
            "time": self.time,
            "half_life": None if self.half_life is None else str(self.half_life),
            "history": self.history,
        }

    @property
    def is_online(self) -> bool:
        """Whether training is one pass over a stream of rows."""
        return self.solver.solver in STREAMING_SOLVERS

    @property
    def known_classes(self) -> Classes | None:
        """The classes, if they are known before any label is read."""
        if self.targets.impressions is not None:
            return Classes((0, 1))
        return None if self.classes is None else Classes(self.classes)

    def weigh_classes(self, classes: Classes) -> tuple[float, ...] | str | None:
        """A weight for each of these classes, or "balanced", or None."""
        if not isinstance(self.class_weight, Mapping):
            return self.class_weight
        weights = [1.0] * len(classes.names)
        for name, weight in self.class_weight.items():
            number = classes.number(name)
            if number is None:
                raise ValueError(
                    f"a weight is given for {format_names([name])}, but the classes are "
                    f"{format_names(classes.names)}"
                )
            weights[number] = weight
        return tuple(weights)


def _pick(options: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _check_column(option: str, name: Any) -> str | None:
    """A frame that was read without a header has numbers for names. An empty name is none."""
    if name is None:
        return None
    if not isinstance(name, str) and not hasattr(name, "__index__"):
        raise ValueError(f"`{option}=` takes the name of one column, not {name!r:.60}")
    return str(name) or None


def _check_class_weight(given: Any) -> dict[str, float] | str | None:
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be a dict or 'balanced', not {given!r:.60}")
    return {str(name): float(weight) for name, weight in given.items()} or None


DEFAULT_OPTIONS = TrainConfig().to_options()
