"""All that the user has settled before the rows are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._features import Column, FeatureOptions, Recipe
from .._glm import Model
from .._io import Batch, find_columns, format_names
from .._model import ClickModel
from .._solvers import Settings
from .._targets import Classes, TargetOptions


@dataclass(frozen=True)
class Training:
    """How to train.

    `classes` is None until the labels have been read, and `class_weight` is as the user gave it.
    `terms` is an earlier model's recipe, to keep. `show` gets the recipe once it is known.
    """

    targets: TargetOptions
    features: FeatureOptions
    settings: Settings
    classes: Classes | None = None
    class_weight: Mapping[Any, float] | str | None = None
    terms: Recipe | None = None
    format: str | None = None
    show: Callable[[Recipe], None] = field(default=lambda recipe: None, compare=False)

    def declared(self, first: Batch) -> dict[str, Column | None] | None:
        """What is declared of each feature column, or None if the features are numbered."""
        first.select(self.targets.names)
        names = first.table.schema.names
        special = set(find_columns(self.targets.names, names))
        if len(special) < len(self.targets.names):
            raise ValueError("the label, weight, impressions and offset must be different columns")
        if first.matrix is not None:
            for name in [*self.features.given(), *["terms_from"] * bool(self.terms)]:
                raise ValueError(f"`{name}=` is for tables, and {first.file} has numbered features")
            return None
        if self.terms:
            first.select(self.terms.names)
            if special & set(find_columns(self.terms.names, names)):
                raise ValueError("the label, weight, impressions and offset cannot be terms too")
            return {column.name: column for column in self.terms.used}
        return self.features.declared(
            [n for k, n in enumerate(names) if k not in special], first.roles
        )

    def class_weights(self, classes: Classes) -> tuple[float, ...] | str | None:
        """The class weights as `Targets.class_weighted` takes them."""
        if self.class_weight is None or self.class_weight == "balanced":
            return None if self.class_weight is None else "balanced"
        if not isinstance(self.class_weight, Mapping):
            raise ValueError(
                f"class_weight must be a dict or 'balanced', not {self.class_weight!r}"
            )
        weights = [1.0] * len(classes.names)
        for name, weight in self.class_weight.items():
            if (number := classes.number(name)) is None:
                raise ValueError(
                    f"a weight is given for {format_names([name])}, but the classes are "
                    f"{format_names(classes.names)}"
                )
            weights[number] = float(weight)
        return tuple(weights)

    def model(
        self,
        recipe: Recipe | None,
        fitted: Model,
        classes: Classes,
        summary: dict[str, Any],
        stream: Any = None,
    ) -> ClickModel:
        return ClickModel(
            recipe,
            fitted,
            classes.spelled,
            **vars(self.targets),
            format=self.format,
            settings=replace(self.settings, threads=1, verbose=False),  # no part of the model
            class_weights=self.class_weights(classes),
            summary=summary,
            stream=stream,
            features=self.features,
        )
