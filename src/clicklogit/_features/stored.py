"""A recipe as a model file holds it, and the migrations of older files.

docs/recipe-format.md specifies it. The keys are spelled out here, so that no change to a class can
change the format.
"""

from collections.abc import Mapping
from typing import Any

from .._glm import Keys
from .history import History
from .recipe import Recipe, digest_keys
from .schema import Column, Term, Transform

Fields = dict[str, Any]

_COLUMN_KEYS = (
    *("name", "role", "format", "unit", "zone_names", "refuses_rounded", "id_length"),
    *("decimals_are_text", "letter_booleans", "na_is_text", "has_words", "reason"),
    *("measure", "inputs"),
)
_KEYS_BY_KIND = {
    "value": ("edges",),
    "coarse": ("edges",),
    "fine": ("edges",),
    "linear": ("low", "high", "logarithm", "shift", "centre", "scale"),
    "number1": ("centre", "scale"),
}
_TERM_KEYS = ("penalty", "size", "ablation_loss", "importance")
_VERSION_1_KINDS = {
    "category": ("value",),
    "count": ("count1",),
    "number": ("number1",),
    "time": ("hour", "weekday"),
    "ignore": (),
}


def dump_recipe(recipe: Recipe) -> Fields:
    """The recipe as the header of the current version has it. Its keys and history are beside."""
    positions = {transform: k for k, transform in enumerate(recipe.transforms)}
    terms = []
    for term in recipe.terms:
        members = [positions[transform] for transform in term.transforms]
        terms.append({"transforms": members} | _pick(vars(term), _TERM_KEYS))
    return {
        "hash": recipe.hash,
        "bits": recipe.bits,
        "columns": [_pick(vars(column), _COLUMN_KEYS) for column in recipe.columns],
        "transforms": [_pick_transform(vars(transform)) for transform in recipe.transforms],
        "terms": terms,
    }


def load_recipe(fields: Fields, keys: Keys, history: History | None, version: int) -> Recipe:
    """The recipe in a model file of any `version`."""
    if version == 1:
        fields = _upgrade_version_1(fields)
    if version <= 2:
        fields = _upgrade_version_2(fields)
        if fields["bits"] is None:
            keys = digest_keys(keys)

    columns = []
    for stored in fields["columns"]:
        stored = _pick(stored, _COLUMN_KEYS) | {"inputs": tuple(stored["inputs"])}
        columns.append(Column(**stored, hash=fields["hash"]))
    transforms = []
    for stored in map(_pick_transform, fields["transforms"]):
        edges = tuple(stored.pop("edges", ()))
        transforms.append(Transform(edges=edges, **stored))
    terms = []
    for stored in fields["terms"]:
        members = tuple(transforms[position] for position in stored["transforms"])
        terms.append(Term(members, **_pick(stored, _TERM_KEYS)))
    return Recipe(tuple(columns), tuple(terms), fields["bits"], keys, history=history)


def _pick(source: Mapping[str, Any], keys: tuple[str, ...]) -> Fields:
    return {key: source[key] for key in keys}


def _pick_transform(source: Mapping[str, Any]) -> Fields:
    return _pick(source, ("column", "kind", "averaged", *_KEYS_BY_KIND.get(source["kind"], ())))


def _upgrade_version_1(recipe: Fields) -> Fields:
    """Version 1 listed no terms: each column gave its features, and joined a cross by its first."""
    transforms: list[Fields] = []
    firsts: dict[str, int] = {}
    for column in recipe["columns"]:
        for kind in _VERSION_1_KINDS[column["role"]]:
            firsts.setdefault(column["name"], len(transforms))
            transforms.append(column | {"column": column["name"], "kind": kind, "averaged": False})
    singles = [[position] for position in range(len(transforms))]
    crosses = [[firsts[name] for name in cross] for cross in recipe["crosses"]]
    defaults = {"penalty": 1.0, "size": 0, "saves": None, "spread": None}
    return recipe | {
        "columns": [
            column | {"ids": column["role"] == "category", "zeros": False, "truths": False}
            for column in recipe["columns"]
        ],
        "readings": transforms,
        "terms": [{"readings": members} | defaults for members in singles + crosses],
    }


def _upgrade_version_2(recipe: Fields) -> Fields:
    """Version 3 renamed some keys, and added parse flags, derived columns and a `value`'s edges."""
    columns = [
        column
        | {
            "format": column["spelling"],
            "refuses_rounded": column["ids"],
            "decimals_are_text": column["zeros"],
            "letter_booleans": column["truths"],
            "unit": None,
            "zone_names": False,
            "na_is_text": False,
            "has_words": False,
            "measure": "",
            "inputs": (),
        }
        for column in recipe["columns"]
    ]
    terms = [
        term
        | {
            "transforms": term["readings"],
            "ablation_loss": term["saves"],
            "importance": term["spread"],
        }
        for term in recipe["terms"]
    ]
    transforms = [{"edges": ()} | transform for transform in recipe["readings"]]
    return recipe | {"columns": columns, "transforms": transforms, "terms": terms}
