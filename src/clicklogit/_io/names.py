"""Finding columns by name."""

import re
from collections.abc import Collection, Sequence

# What pandas and Dask call an index with no name, once it is stored.
STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NO_NAME = re.compile(rf"|unnamed: \d+|{STORED_INDEX.pattern}")


def is_unnamed(name: str) -> bool:
    return _loose(name) == ""


def matches_any(name: str, wanted: Collection[str], present: Collection[str] = ()) -> bool:
    """Whether a column is wanted, in any case or spacing, by a name that no other one has."""
    loose = (_loose(each) for each in wanted if each not in present)
    return name in wanted or _loose(name) in loose


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted name is. An exact match wins over one in another case or spacing."""
    exact: dict[str, list[int]] = {}
    for i, name in enumerate(present):
        exact.setdefault(name, []).append(i)
    loose: dict[str, list[int]] = {}
    if not all(name in exact for name in wanted):
        taken = set(wanted)
        for i, name in enumerate(present):
            if name not in taken:
                loose.setdefault(_loose(name), []).append(i)

    found = [exact.get(name) or loose.get(_loose(name), []) for name in wanted]
    missing = [name for name, places in zip(wanted, found, strict=True) if not places]
    if missing:
        import difflib

        others = sorted(set(present) - set(wanted))
        close = difflib.get_close_matches(missing[0][:100], [n[:100] for n in others[:1000]], 1)
        listed = ", ".join(map(repr, missing[:10])) + (", ..." if len(missing) > 10 else "")
        raise ValueError(
            f"missing column{'s' if len(missing) > 1 else ''} {listed}"
            + (f" (there is a column {close[0]!r})" if close else "")
        )
    for name, places in zip(wanted, found, strict=True):
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are named {name!r}")
    return [places[0] for places in found]


def printable(text: str) -> str:
    """Users' text, with what could steer a terminal escaped."""
    return text if text and text.isprintable() else repr(text)


def _loose(name: str) -> str:
    name = name.strip().casefold()
    return "" if _NO_NAME.fullmatch(name) else name
