"""The file formats. A new one is a module with `pieces` and `recognises`, and a line in FORMATS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import criteo, delimited, libsvm, parquet
from .batch import Piece, ReadOptions
from .source import Source
from .text import check_text


@dataclass(frozen=True)
class Format:
    """A file format.

    `pieces` reads a source as batches that are still to be parsed. `recognises` says whether a
    file that starts with some bytes is of this format.
    """

    pieces: Callable[[Source, ReadOptions], Iterator[Piece]]
    recognises: Callable[[bytes], bool]
    is_text: bool = True


# In the order in which they are tried.
FORMATS = {
    "parquet": Format(parquet.pieces, parquet.recognises, is_text=False),
    "criteo": Format(criteo.pieces, criteo.recognises),
    "libsvm": Format(libsvm.pieces, libsvm.recognises),
    "csv": Format(delimited.pieces, lambda head: True),
}
# Each is told from its sibling by the content.
ALIASES = {"tsv": "csv", "libffm": "libsvm"}


def format_of(source: Source, options: ReadOptions) -> str:
    """The name of a source's format: the one given, or else the one that its content shows."""
    if options.format is None:
        name = next(name for name, format in FORMATS.items() if format.recognises(source.head))
        if name == "csv" and options.usual in ("criteo", "libsvm"):
            start = source.head[:65536].decode(errors="replace").casefold()
            has_header = any(column.casefold() in start for column in options.columns)
            name = name if has_header else options.usual
    elif (name := ALIASES.get(options.format, options.format)) not in FORMATS:
        names = ", ".join([*FORMATS, *ALIASES])
        raise ValueError(f"format must be one of {names}, not {options.format!r}")
    if FORMATS[name].is_text:
        check_text(source)
    return name
