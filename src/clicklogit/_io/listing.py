"""Which files a list of paths, folders and patterns stands for, and what their folders add."""

import errno
import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from .batch import ColumnRequest
from .names import matches_any

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

STDIN = "-"
CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4"}

# These tables keep files that no longer count, and only their logs say which.
_TABLE_LOGS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*[0-9]*.metadata.json*",
}
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_files(paths: Paths) -> list[str]:
    """The files that paths, folders and patterns name. All must exist, so no run fails late.

    A file is listed once, however many links or patterns lead to it, unless its very name is given
    again.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    given = [os.fspath(path) for path in paths]
    if not given:
        raise ValueError("no files were given")
    files: list[str] = []
    for path in given:
        files += [path] if _is_one_file(path) else _expand(path)
    if files == given[:1]:
        return files
    # A list of names is checked too, since that is what a shell makes of a pattern.
    _refuse_versioned_tables(files)
    return _drop_repeats(files, given)


def _is_one_file(path: str) -> bool:
    return path == STDIN or (os.path.exists(path) and not os.path.isdir(path))


def _expand(path: str) -> list[str]:
    """The files with rows that a folder or a pattern holds, in counting order."""
    matches = [path] if os.path.isdir(path) else _match_pattern(path)
    files: list[str] = []
    for match in matches:
        files += _walk(match) if os.path.isdir(match) else [match]
    # Spark leaves an empty file for an empty partition.
    files = [file for file in files if os.path.getsize(file) or not os.path.isfile(file)]
    if not files:
        problem = "No files with rows here" if matches else "No such file"
        raise FileNotFoundError(errno.ENOENT, problem, path)
    _refuse_compressed_copies(files)
    return sorted(files, key=_counting_order)


def _refuse_compressed_copies(files: list[str]) -> None:
    """`gzip --keep`, and Zstandard by default, leave the original beside the compressed file."""
    listed = set(files)
    for file in files:
        original, suffix = os.path.splitext(file)
        if suffix in CODECS and original in listed:
            raise ValueError(
                f"{file} seems to be a copy of {original}, whose rows would be read twice; "
                "remove one, or give a pattern that matches only one"
            )


def _match_pattern(pattern: str) -> list[str]:
    """A bare `*` or `**` passes over markers, as a folder does. `*.csv` or `_*` may name one."""
    specific = [part for part in PurePath(pattern).parts if part.strip("*")]

    def is_skipped(name: str) -> bool:
        return _is_marker(name) and not any(fnmatch(name, part) for part in specific)

    matches = glob.glob(pattern, recursive=True)
    return [match for match in matches if not any(map(is_skipped, PurePath(match).parts))]


def _is_marker(name: str) -> bool:
    """Whether a file or folder is a writer's bookkeeping, as `_SUCCESS` and `.part-0.crc` are."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    real_folder = os.path.realpath(folder)
    if real_folder in ancestors:  # links that form a loop
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_marker(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, (*ancestors, real_folder))
        else:
            yield entry.path


def _counting_order(path: str) -> list[Any]:
    """Put day_2 before day_10, since the order of the rows matters."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


def _refuse_versioned_tables(files: Sequence[str]) -> None:
    folders: set[PurePath] = set()
    for name in {os.path.dirname(file) for file in files if file != STDIN}:
        folder = PurePath(os.path.realpath(name))
        folders.update([folder, *folder.parents])
    for folder in sorted(folders):
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise ValueError(
                    f"{folder} is {kind} table, whose files may hold deleted rows; "
                    "export it, or pass its rows as an Arrow stream or a pyarrow.dataset"
                )


def _drop_repeats(files: list[str], given: list[str]) -> list[str]:
    """Of the names that lead to one file, keep the first with the fewest links on its way."""
    names: dict[object, list[str]] = {}
    for file in files:
        names.setdefault(file_identity(file), []).append(file)
    chosen = {min(same, key=_count_links) if len(same) > 1 else same[0] for same in names.values()}
    times_given = Counter(given)
    kept = []
    for file in files:
        if file in chosen:
            kept.append(file)
            times_given[file] -= 1
            if times_given[file] <= 0:
                chosen.remove(file)
    return kept


def _count_links(path: str) -> int:
    return sum(map(os.path.islink, [PurePath(path), *PurePath(path).parents]))


def file_identity(path: str) -> object:
    """What all the names of a file have in common."""
    if path == STDIN:
        return STDIN
    status = os.stat(path)
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def partition_columns(files: Sequence[str], request: ColumnRequest) -> list[dict[str, str | None]]:
    """For each file, the cells that its `key=value` folders give to all of its rows.

    A folder that holds every file, such as `run=3`, tells no rows apart, and gives a column only
    on request.
    """
    folders = [os.path.dirname(os.path.abspath(file)).split(os.sep) for file in files]
    n_shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of lists, not of characters)
    columns = []
    for file, names in zip(files, folders, strict=True):
        cells = {}
        for depth, name in enumerate(names):
            if match := _PARTITION.fullmatch(name):
                key, value = unquote(match[1]), match[2]
                if request.all_folders:
                    is_column = name in PurePath(file).parts
                else:
                    is_column = depth >= n_shared
                if is_column or matches_any(key, request.expected):
                    cells[key] = None if value == _NULL_PARTITION else unquote(value)
        columns.append(cells)
    return columns
