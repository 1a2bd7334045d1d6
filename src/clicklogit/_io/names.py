"""Finding columns by name."""

import difflib
import re
from collections.abc import Sequence

# What pandas calls a column with an empty header, and an index that it saved to Parquet.
_NO_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")


def is_unnamed(name: str) -> bool:
    return _loose(name) == ""


def positions(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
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
