"""All that is settled before the rows are encoded and fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._core.model import Model
from .._features.recipe import MAX_BITS, Recipe
from .._io.batch import Batch, listed
from .._io.labels import Classes
from .._solvers.settings import Settings
from .click_model import ClickModel
from .examples import Columns, Examples, examples

MAX_INDEX = 2**MAX_BITS - 1


@dataclass(frozen=True)
class Plan:
    """How to train. It can be pickled, so another process can encode rows by it.

    `classes` is None until the labels have been read. `class_weight` is as the user gave it.
    `features` holds the options that shaped the recipe, for a resumed run to be checked against.
    """

    recipe: Recipe | None
    columns: Columns
    format: str | None
    settings: Settings
    classes: Classes | None
    class_weight: Mapping[Any, float] | str | None
    features: dict[str, Any]

    def examples(self, batch: Batch) -> Examples:
        part = examples(batch, self.recipe, self.columns)
        if part.matrix.width > MAX_INDEX + 1:
            at = int(part.matrix.indices.argmax())
            row = int(part.matrix.indptr.searchsorted(at, "right")) - 1
            raise ValueError(
                f"{batch.place(row)}: index {part.matrix.indices[at]:,} is above the limit of "
                f"{MAX_INDEX:,} for training"
            )
        return part

    def class_weights(self, classes: Classes) -> tuple[float, ...] | str | None:
        """The class weights as `checked_rows` takes them."""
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
                    f"a weight is given for {listed([name])}, but the classes are "
                    f"{listed(classes.names)}"
                )
            weights[number] = float(weight)
        return tuple(weights)

    def model(
        self, fitted: Model, classes: Classes, summary: dict[str, Any], stream: Any = None
    ) -> ClickModel:
        return ClickModel(
            self.recipe,
            fitted,
            classes.spelled,
            **vars(self.columns),
            format=self.format,
            settings=replace(self.settings, verbose=False),  # a terminal must not change the file
            class_weights=self.class_weights(classes),
            summary=summary | {"features": self.features},
            stream=stream,
        )
