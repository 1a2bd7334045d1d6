"""Finding columns by name, and showing users' names and text in messages."""

import re
from collections.abc import Collection, Sequence

MAX_COLUMNS = 10_000

# What pandas and Dask call an index with no name, once it is stored.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NO_NAME = re.compile(rf"|unnamed: \d+|{UNNAMED_INDEX.pattern}")


def normalize_name(name: str) -> str:
    """The name without its letter case and padding. Every stand-in for no name gives ""."""
    name = name.strip().casefold()
    return "" if _NO_NAME.fullmatch(name) else name


def is_unnamed(name: str) -> bool:
    return normalize_name(name) == ""


def matching_names(present: Collection[str], wanted: Collection[str]) -> list[str]:
    """The present names that are wanted: exactly, or else in another case or spacing."""
    names = list(present)
    positions = set().union(*find_matches(list(wanted), names))
    return [names[position] for position in sorted(positions)]


def matches_any(name: str, wanted: Collection[str], present: Collection[str] = ()) -> bool:
    """Whether a column is wanted, in any case or spacing, by a name that no other one has."""
    loose = (normalize_name(other) for other in wanted if other not in present)
    return name in wanted or normalize_name(name) in loose


def find_matches(wanted: Sequence[str], present: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the positions of its exact matches, or else of its loose ones."""
    exact: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        exact.setdefault(name, []).append(position)
    loose: dict[str, list[int]] = {}
    if not all(name in exact for name in wanted):
        taken = set(wanted)
        for position, name in enumerate(present):
            if name not in taken:
                loose.setdefault(normalize_name(name), []).append(position)
    return [exact.get(name) or loose.get(normalize_name(name), []) for name in wanted]


def missing_names(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    matches = find_matches(wanted, present)
    return [name for name, found in zip(wanted, matches, strict=True) if not found]


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """The position of each wanted name. One that is missing, or is there twice, is an error."""
    matches = find_matches(wanted, present)
    if not all(matches):
        others = sorted(set(present) - set(wanted))
        raise ValueError(describe_missing(missing_names(wanted, present), others))
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}")
    return [found[0] for found in matches]


def describe_missing(missing: Sequence[str], others: Sequence[str]) -> str:
    """Name the missing columns, and one of the others that may have been meant."""
    import difflib

    noun = "column" if len(missing) == 1 else "columns"
    message = f"missing {noun} {format_names(missing)}"
    close = difflib.get_close_matches(missing[0][:100], [name[:100] for name in others[:1000]], 1)
    return f"{message} (there is a column {close[0]!r})" if close else message


def check_distinct(names: Sequence[str], location: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{location}: two columns are named {quoted_text(name)}")
        seen.add(name)


def too_many_keys_error(location: str) -> ValueError:
    return ValueError(
        f"{location}: the rows have more than the limit of {MAX_COLUMNS:,} different keys; if the "
        "keys are themselves data, such as ids, write them as the items of a list"
    )


def printable(text: str) -> str:
    """Users' text, with what could steer a terminal escaped."""
    return text if text and text.isprintable() else repr(text)


def quoted_text(text: str | bytes, limit: int = 60) -> str:
    """Some of a file's text, made short and safe for a message."""
    if isinstance(text, bytes):
        text = text[: 4 * limit + 4].decode(errors="replace")
    return repr(text if len(text) <= limit else text[:limit] + "...")


def format_names(names: Sequence[str | int], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quoted_text(str(name)) for name in names[:limit]) + more
