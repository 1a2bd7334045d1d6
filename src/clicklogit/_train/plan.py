"""What one call of `train` is to do: its options, completed from an earlier model and checked."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._features import Column, FeatureOptions, Recipe, settle_formats
from .._io import Batch, ColumnRequest, find_columns, matches_any
from .._model import DEFAULT_OPTIONS, TARGET_OPTIONS, ClickModel, TrainConfig
from .._solvers import DEFAULT_RATE, STREAMING_SOLVERS
from .._targets import Classes

Options = dict[str, Any]

# What only one mode can use, and why the other cannot.
_BATCH_ONLY = {
    "min_count": "needs every row counted first, which a stream cannot do",
    "tol": "says when a fit is near enough to its optimum, but a stream makes one pass",
    "max_iter": "limits the passes of a fit, but a stream makes one",
    "seed": "decides the rows' order, but a stream takes them as they come",
    "time": "chooses the held-out rows, but a stream scores each row before it learns it",
    "half_life": "weighs rows by their age, which a stream cannot know",
}
_ONLINE_ONLY = {
    "learning_rate": "is for `solver=` ftrl or sgd; the other solvers find their own steps",
    "batch_size": "is for `solver=` sgd",
}
_TERM_OPTIONS = ("ignore", "roles", "crosses")


@dataclass(frozen=True)
class TrainPlan:
    """The checked options, and what training has to choose for itself.

    `terms` is an earlier model's recipe, to keep. That model is `source`, and `resumes` says
    whether its stream goes on. `time_is_given` tells the user's time column from an inherited one.
    """

    config: TrainConfig
    source: ClickModel | None = None
    terms: Recipe | None = None
    resumes: bool = False
    search: bool = False
    choose_C: bool = False
    hold_out: bool = False
    corrects: bool = False
    time_is_given: bool = False
    has_several_files: bool = False
    force: bool = False
    verbose: bool = False

    @property
    def features(self) -> FeatureOptions:
        """The feature options, less any role that says how a target's numbers are written."""
        options = self.config.features
        return replace(options, roles=self.config.targets.feature_roles(options.roles))

    @property
    def time_columns(self) -> list[str]:
        """Columns that may hold the rows' time, and are read even if they are no feature."""
        if self.config.time is not None:
            return [self.config.time]
        if self.terms is None or self.config.is_online:
            return []
        return [column.name for column in self.terms.columns if column.role in ("time", "open")]

    def request_columns(self) -> ColumnRequest:
        targets, times = self.config.targets, self.time_columns
        required = [*targets.names[1:], *(self.terms.names if self.terms else ())]
        if self.time_is_given:
            required += times
        return ColumnRequest(
            label=targets.label,
            required=tuple(required),
            optional=tuple(times),
            ignored=tuple(n for n in self.config.features.ignore if not matches_any(n, times)),
            only=self.terms is not None,
            is_report=targets.impressions is not None,
            all_folders=self.config.is_online and self.terms is None,
            usual_format=self.source.format if self.source else None,
        )

    def declare_columns(self, batch: Batch) -> dict[str, Column | None] | None:
        """What is declared of each feature column of a batch; None for numbered features."""
        names, targets = batch.table.schema.names, self.config.targets.names
        target_names = {names[position] for position in find_columns(targets, names)}
        if len(target_names) < len(targets):
            raise ValueError("the label, weight, impressions and offset must be different columns")
        if batch.matrix is not None:
            self._refuse_table_options(batch.file)
            return None
        if self.time_is_given:
            batch.select(self.time_columns)
            if any(matches_any(name, self.time_columns, names) for name in target_names):
                raise ValueError("the time cannot be the label, weight, impressions or offset too")
        if self.terms is None:
            return self.declare_new_columns(batch, [])
        batch.select(self.terms.names)
        if any(matches_any(name, self.terms.names, names) for name in target_names):
            raise ValueError("the label, weight, impressions and offset cannot be terms too")
        return {column.name: column for column in self.terms.required}

    def declare_new_columns(self, batch: Batch, known: list[str]) -> dict[str, Column | None]:
        """The feature columns of a batch that are not among the `known` ones of earlier batches."""
        names, old = batch.table.schema.names, {*known, *self.config.targets.names}
        new = [name for name in names if name not in old and not matches_any(name, old, names)]
        if self.terms is not None or not new:
            return {}
        # The options may also name columns that are yet to come. `check_names` finds a wrong name.
        options = self.features
        named = [*options.ignore, *options.roles, *(n for cross in options.crosses for n in cross)]
        absent = [name for name in dict.fromkeys(named) if not matches_any(name, new)]
        declared = options.declared([*new, *absent], batch.roles)
        return {name: declared[name] for name in new}

    def check_names(self, names: list[str]) -> None:
        """Refuse an option that names none of the feature columns."""
        if self.terms is None:
            self.features.declared(names, {})

    def _refuse_table_options(self, file: str) -> None:
        given = list(self.features.given())
        if self.terms is not None:
            given.append("terms_from")
        if self.time_is_given:
            given.append("time")
        if given:
            raise ValueError(f"`{given[0]}=` is for tables, and {file} has numbered features")

    def show(self, recipe: Recipe) -> None:
        if self.verbose and not recipe.is_identity:
            with suppress(BrokenPipeError):  # `| head` must not cost the model
                print(recipe, end="\n\n", flush=True)


def plan_training(
    options: Options, source: ClickModel | None, search: bool, has_validation_rows: bool
) -> TrainPlan:
    """Plan a new model from the options that were given, and from `source`'s terms and options."""
    inherited = {} if source is None else _inherit_options(source, options)
    config = TrainConfig.from_options(inherited | options)
    _refuse_unusable_options(config)
    plan = TrainPlan(config, source, time_is_given=bool(config.time) and "time" in options)
    is_free = "C" not in options and not config.is_online
    plan = replace(plan, hold_out=is_free and not has_validation_rows, corrects=is_free)
    if source is None:
        return replace(plan, search=is_free and search, choose_C=is_free)

    if source.recipe is None:
        raise ValueError("`terms_from=` needs a model of a table, not one of numbered features")
    for name in _TERM_OPTIONS:
        if name in options and not _is_in_force(source, plan.features, name):
            raise ValueError(f"`terms_from=` settles the terms, so `{name}=` cannot change them")
    terms = source.recipe.with_keys(None)
    if config.is_online or not config.history:
        terms = _leave_out_history(terms, warn=config.history)
    old_ratio, new_ratio = inherited.get("l1_ratio", 0), config.solver.l1_ratio
    if old_ratio == new_ratio:
        return replace(plan, terms=terms)
    if any(term.ablation_loss is not None for term in terms.terms):
        return replace(plan, terms=_convert_penalties(terms, old_ratio, new_ratio))
    # One C was chosen for another kind of penalty.
    return replace(plan, terms=terms, choose_C=is_free)


def _leave_out_history(recipe: Recipe, warn: bool) -> Recipe:
    kept = recipe.without_derived([column for column in recipe.derived if not column.reads_history])
    left_out = [term.name for term in recipe.terms if term not in kept.terms]
    if left_out and warn:
        warnings.warn(
            f"a stream keeps no history, so it leaves out the terms {', '.join(left_out)}; refit "
            "without `solver=` to keep them",
            stacklevel=4,
        )
    return kept


def _inherit_options(source: ClickModel, given: Options) -> Options:
    """The earlier model's options, less those that do not suit this call's mode or label."""
    if source.config is None:
        return {}
    is_online = given.get("solver") in STREAMING_SOLVERS
    left_out = {"solver", *_ONLINE_ONLY}
    if is_online or source.config.is_online:
        left_out |= set(_BATCH_ONLY)
    if is_online != source.config.is_online:
        left_out.add("bits")
    elif given.get("solver") == source.config.solver.solver:
        left_out -= set(_ONLINE_ONLY)
    label = source.config.targets.label
    if given.get("impressions") or not matches_any(str(given.get("label", label)), [label]):
        left_out |= {"classes", "class_weight"}
    return {n: value for n, value in source.config.to_options().items() if n not in left_out}


def _refuse_unusable_options(config: TrainConfig) -> None:
    options = config.to_options()
    unusable = dict(_BATCH_ONLY if config.is_online else _ONLINE_ONLY)
    if config.solver.solver == "ftrl":
        unusable["batch_size"] = _ONLINE_ONLY["batch_size"]
    if config.is_online and options["max_iter"] == 1:
        del unusable["max_iter"]
    for name, reason in unusable.items():
        if options[name] != DEFAULT_OPTIONS[name]:
            raise ValueError(f"`{name}=` {reason}")
    if config.is_online and config.class_weight == "balanced":
        raise ValueError(
            "balanced class weights need the count of every class first, which one pass cannot "
            "have; give a weight for each class with `class_weight=`"
        )


def _convert_penalties(recipe: Recipe, old_ratio: float, new_ratio: float) -> Recipe:
    """Give each term the penalty that has the same prior variance under another L1 ratio."""
    from .._search import convert_penalty  # which a stream should otherwise not wait for

    terms = (
        replace(term, penalty=convert_penalty(term.penalty, old_ratio, new_ratio))
        for term in recipe.terms
    )
    return replace(recipe, terms=tuple(terms))


def adopt_format_columns(plan: TrainPlan, first: Batch, options: Options) -> TrainPlan:
    """Use the weight and offset columns that the files' format has, unless the options say not."""
    if plan.source is not None:
        return plan
    adopted = {
        part: name
        for part, name in {"weight": first.weight, "offset": first.offset}.items()
        if name and part not in options and not matches_any(name, plan.config.features.ignore)
    }
    targets = replace(plan.config.targets, **adopted)
    return replace(plan, config=replace(plan.config, targets=targets))


def plan_resuming(options: Options, model: ClickModel, source: ClickModel | None) -> TrainPlan:
    """Plan more of a stream. Its options may be repeated, but not changed."""
    if model.stream is None or model.config is None:
        raise ValueError("only a model trained with `solver=` ftrl or sgd can be resumed")
    terms = model.recipe.with_keys(None) if model.recipe else None
    if source is not None and _term_names(source) != _term_names(model):
        raise ValueError("the model to resume has other terms than that of `terms_from=`")

    saved, classes = model.config.to_options(), Classes(model.classes)
    asked = TrainConfig.from_options(saved | options)
    wanted: Options = asked.to_options() | {"class_weight": _list_class_weights(asked, classes)}
    in_force: Options = saved | {
        "classes": classes.spelled,
        "class_weight": _list_class_weights(model.config, classes),
        "bits": terms.bits if terms else None,
        "max_iter": 1,
        "history": asked.history,  # a stream keeps none either way
        # A stream that was given no rate starts from the default, and saves the one it chooses.
        "learning_rate": saved["learning_rate"]
        or float(np.mean(model.stream.get("rate", DEFAULT_RATE))),
    }
    for name in options:
        if name in TARGET_OPTIONS and wanted[name] and in_force[name]:
            is_same = matches_any(wanted[name], [in_force[name]])
        else:
            is_same = wanted[name] == in_force[name]
        if name in _TERM_OPTIONS:
            is_same = is_same or _is_in_force(model, TrainPlan(asked).features, name)
        if name == "roles" and not is_same and terms is not None:
            with suppress(ValueError):  # the roles may only settle a format that was left open
                terms, is_same = settle_formats(terms, TrainPlan(asked).features.roles), True
        if not is_same:
            raise ValueError(
                f"`{name}=` is {wanted[name]!r}, but the model to resume was trained with "
                f"{in_force[name]!r}; leave it out, or train a new model"
            )
    # A role may newly say how a target column writes its numbers.
    of_features = asked.targets.feature_roles(asked.features.roles)
    roles = {name: role for name, role in asked.features.roles.items() if name not in of_features}
    features = replace(model.features, roles={**model.features.roles, **roles})
    return TrainPlan(replace(model.config, features=features), model, terms, resumes=True)


def _term_names(model: ClickModel) -> list[str]:
    return [term.name for term in model.recipe.terms] if model.recipe else []


def _list_class_weights(config: TrainConfig, classes: Classes) -> tuple[float, ...] | str:
    return config.weigh_classes(classes) or (1.0,) * len(classes.names)


def _is_in_force(model: ClickModel, asked: FeatureOptions, option: str) -> bool:
    """Whether the model's recipe is already as `ignore`, `roles` or `crosses` asks.

    Columns may be named in any case or order, and with the roles that were inferred for them.
    """
    if getattr(asked, option) == getattr(model.features, option):
        return True
    if model.recipe is None:
        return not getattr(asked, option)
    columns: Mapping[str, Column] = {column.name: column for column in model.recipe.columns}

    def spell(wanted: str) -> str:
        return next((name for name in columns if matches_any(name, [wanted], columns)), wanted)

    def has_role(name: str, role: str) -> bool:
        column = columns.get(spell(name))
        return column is not None and role in (column.role, f"{column.role}:{column.format}")

    if option == "ignore":
        return set(map(spell, asked.ignore)).isdisjoint(model.recipe.names)
    if option == "roles":
        return all(has_role(name, role) for name, role in asked.roles.items())
    crosses = {frozenset(map(spell, c)) for c in (*model.recipe.crosses, *model.features.crosses)}
    return all(frozenset(map(spell, cross)) in crosses for cross in asked.crosses)
