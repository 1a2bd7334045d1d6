"""The options of a stream that is resumed: they may be repeated, but not changed."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import Recipe
from .._io import matches_any
from .._model import ClickModel
from .._solvers import DEFAULT_RATE
from .._targets import Classes
from .training import Training


def resumed_training(model: ClickModel, given: dict[str, Any], terms: Recipe | None) -> Training:
    """How a model was trained, once the `given` options are found to be in force in it."""
    if model.stream is None or model.settings is None or model.label is None:
        raise ValueError("only a model trained with `solver=` ftrl or sgd can be resumed")
    if terms and not (model.recipe and terms.terms == model.recipe.with_keys(None).terms):
        raise ValueError("the model to resume has other terms than that of `terms_from=`")
    settings, classes = model.settings, Classes(model.classes)
    weights: Any = model.class_weights and dict(
        zip(model.classes, model.class_weights, strict=True)
    )
    training = Training(
        model.targets, model.features, settings, classes, weights, format=model.format
    )
    in_force = vars(settings) | vars(model.targets) | vars(model.features)
    # A stream that was given no rate starts from the usual one, and saves the one that it chooses.
    rate = settings.learning_rate or float(np.mean(model.stream.get("rate", DEFAULT_RATE)))
    in_force |= {"learning_rate": rate, "max_iter": settings.epochs}
    in_force |= {"classes": classes.names, "bits": model.recipe and model.recipe.bits}
    in_force |= {"class_weight": model.class_weights or (1.0,) * len(classes.names)}
    for name, value in given.items():
        if name == "classes":
            value = Classes(value).names
        elif name == "class_weight":
            value = replace(training, class_weight=value).class_weights(classes)
        if value != in_force[name] and not _says_the_same(model, name, value):
            raise ValueError(
                f"`{name}=` is {value!r}, but the model to resume was trained with "
                f"{in_force[name]!r}; leave it out, or train a new model"
            )
    return training


def _says_the_same(model: ClickModel, name: str, value: Any) -> bool:
    """Columns may be named in any case or order, and with the roles that were inferred for them."""
    if name in vars(model.targets):
        return matches_any(value, list(filter(None, [getattr(model.targets, name)])))
    if model.recipe is None:
        return False
    columns = {column.name: column for column in model.recipe.columns}

    def own(wanted: str) -> str:
        return next((each for each in columns if matches_any(each, [wanted], columns)), wanted)

    if name == "ignore":
        return not set(map(own, value)) & set(model.recipe.names)
    if name == "roles":
        asked = ((columns.get(own(wanted)), role) for wanted, role in value.items())
        return all(c and role in (c.role, f"{c.role}:{c.spelling}") for c, role in asked)
    if name == "crosses":
        made = {frozenset(cross) for cross in model.recipe.crosses}
        made |= {frozenset(map(own, cross)) for cross in model.features.crosses}
        return all(frozenset(map(own, cross)) in made for cross in value)
    return False
