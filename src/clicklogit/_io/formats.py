"""The file formats. A new one is a module with `pieces` and `recognises`, and a line in FORMATS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import criteo, delimited, libsvm, parquet
from .batch import LABEL, Piece, Reading
from .source import Source
from .text import check_text


@dataclass(frozen=True)
class Format:
    """A file format.

    `pieces` reads a source as batches that are still to be parsed. `recognises` says whether a
    file that starts with some bytes is of this format. `label` is the label's column where the
    format names it.
    """

    pieces: Callable[[Source, Reading], Iterator[Piece]]
    recognises: Callable[[bytes], bool]
    label: str | None = None
    is_text: bool = True


# In the order in which they are tried.
FORMATS = {
    "parquet": Format(parquet.pieces, parquet.recognises, is_text=False),
    "criteo": Format(criteo.pieces, criteo.recognises, LABEL),
    "libsvm": Format(libsvm.pieces, libsvm.recognises, LABEL),
    "csv": Format(delimited.pieces, lambda head: True),
}
# Each is told from its sibling by the content.
ALIASES = {"tsv": "csv", "libffm": "libsvm"}


def format_of(source: Source, given: str | None) -> str:
    """The name of a source's format: the one given, or else the one that its content shows."""
    if given is None:
        name = next(name for name, format in FORMATS.items() if format.recognises(source.head))
    elif (name := ALIASES.get(given, given)) not in FORMATS:
        raise ValueError(f"format must be one of {', '.join([*FORMATS, *ALIASES])}, not {given!r}")
    if FORMATS[name].is_text:
        check_text(source)
    return name
