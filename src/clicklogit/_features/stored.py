"""A recipe as a model file holds it. See docs/model-format.md."""

from collections.abc import Mapping
from typing import Any

from .columns import Column
from .recipe import Recipe
from .terms import Term, Transform

_COLUMN = ("name", "role", "spelling", "ids", "id_length", "zeros", "truths", "reason")
_READING = ("column", "kind", "averaged")
_LINEAR = ("low", "high", "logarithm", "shift", "centre", "scale")
_TERM = ("penalty", "size", "saves", "spread")


def _picked(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: source[name] for name in names}


def _reading_keys(kind: str) -> tuple[str, ...]:
    own = {"linear": _LINEAR, "coarse": ("edges",), "fine": ("edges",), "number1": _LINEAR[-2:]}
    return _READING + own.get(kind, ())


def dump_recipe(recipe: Recipe) -> dict[str, Any]:
    """The recipe as the header of the current version has it. Its keys are stored beside."""
    places = {reading: k for k, reading in enumerate(recipe.transforms)}
    return {
        "hash": recipe.hash,
        "bits": recipe.bits,
        "columns": [_picked(vars(column), _COLUMN) for column in recipe.columns],
        "readings": [_picked(vars(each), _reading_keys(each.kind)) for each in recipe.transforms],
        "terms": [
            {"readings": [places[each] for each in term.transforms]} | _picked(vars(term), _TERM)
            for term in recipe.terms
        ],
    }


def load_recipe(fields: dict[str, Any], keys: Any, version: int) -> Recipe:
    """The recipe in a model file of any `version`."""
    if version == 1:
        fields = _upgrade_version_1(fields)
    readings = []
    for each in fields["readings"]:
        own = _picked(each, _reading_keys(each["kind"]))
        readings.append(Transform(edges=tuple(own.pop("edges", ())), **own))
    terms = (
        Term(tuple(readings[k] for k in each["readings"]), **_picked(each, _TERM))
        for each in fields["terms"]
    )
    columns = tuple(Column(**_picked(each, _COLUMN)) for each in fields["columns"])
    return Recipe(columns, tuple(terms), fields["bits"], keys, fields["hash"])


_KINDS = {
    "category": ("value",),
    "count": ("count1",),
    "number": ("number1",),
    "time": ("hour", "weekday"),
    "ignore": (),
}


def _upgrade_version_1(recipe: dict[str, Any]) -> dict[str, Any]:
    """A column gave its features in turn, and joined a cross by its first."""
    readings: list[dict[str, Any]] = []
    firsts: dict[str, int] = {}
    for column in recipe["columns"]:
        for kind in _KINDS[column["role"]]:
            firsts.setdefault(column["name"], len(readings))
            readings.append(column | {"column": column["name"], "kind": kind, "averaged": False})
    members = [[k] for k in range(len(readings))]
    members += [[firsts[name] for name in cross] for cross in recipe["crosses"]]
    figures = {"penalty": 1.0, "size": 0, "saves": None, "spread": None}
    return recipe | {
        "columns": [
            column | {"ids": column["role"] == "category", "zeros": False, "truths": False}
            for column in recipe["columns"]
        ],
        "readings": readings,
        "terms": [{"readings": own} | figures for own in members],
    }
