"""Folders as warehouses write them: part files, marker files, and `key=value` partitions."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

from .names import matches_any

# The logs of these tables say which files still count.
_TABLES = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_marker(name: str) -> bool:
    """Whether a file or folder is a writer's own, as `_SUCCESS` and `.part-0.crc` are."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def files_in(folder: str) -> Iterator[str]:
    """The files with rows in a folder and below it. Spark leaves empty ones for empty parts."""
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.name in _TABLES:
            raise ValueError(
                f"{folder} is a {_TABLES[entry.name]} table, whose files may hold deleted rows; "
                "export it, or pass its rows as an Arrow stream"
            )
        if not is_marker(entry.name):
            if entry.is_dir():
                yield from files_in(entry.path)
            elif entry.stat().st_size:
                yield entry.path


def partitions(files: Sequence[str], sought: Collection[str]) -> list[dict[str, str | None]]:
    """The cells that each file's folders give to all of its rows.

    A folder that holds every file, such as `run=3`, says nothing of any row, and gives a column
    only if that is sought by name.
    """
    folders = [os.path.dirname(os.path.abspath(file)).split(os.sep) for file in files]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of lists, not of characters)
    return [
        {
            unquote(found[1]): None if found[2] == _NULL else unquote(found[2])
            for depth, found in enumerate(map(_PARTITION.fullmatch, names))
            if found and (depth >= shared or matches_any(unquote(found[1]), sought))
        }
        for names in folders
    ]
