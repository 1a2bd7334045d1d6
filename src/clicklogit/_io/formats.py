"""The file formats. A new one is a module with `pieces` and `recognises`, and a line in FORMATS."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import criteo, delimited, jsonl, libsvm, parquet
from .batch import Piece, ReadOptions
from .source import Cut, Source
from .text import check_text

Pieces = Callable[[Source, ReadOptions], Iterator[Piece]]


@dataclass(frozen=True)
class Format:
    """A file format.

    `pieces` reads a source as batches that are still to be parsed. `recognises` says whether a
    file that starts with some bytes is of this format. `settled` adds to the options what a file
    decides for those after it. A format that is not text has `own_cuts`.
    """

    pieces: Pieces
    recognises: Callable[[bytes], bool]
    settled: Callable[[Source, ReadOptions], ReadOptions] = lambda source, options: options
    own_cuts: Callable[[Source], list[Cut]] | None = None

    def cuts(self, source: Source, options: ReadOptions) -> list[Cut]:
        """The places at which a plain source can be shared."""
        if self.own_cuts is not None:
            return self.own_cuts(source)
        deque(self.pieces(source, options), maxlen=0)
        return source.cuts


# In the order in which they are tried.
FORMATS = {
    "parquet": Format(parquet.pieces, parquet.recognises, own_cuts=parquet.cuts),
    "jsonl": Format(jsonl.pieces, jsonl.recognises, jsonl.settled),
    "criteo": Format(criteo.pieces, criteo.recognises),
    "libsvm": Format(libsvm.pieces, libsvm.recognises),
    "csv": Format(delimited.pieces, lambda head: True),
}
# Each is told from its sibling by the content. `quoted` and `unquoted` settle what quotes mean.
ALIASES = {"tsv": "csv", "quoted": "csv", "unquoted": "csv", "libffm": "libsvm"}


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
    if FORMATS[name].own_cuts is None:
        check_text(source)
    return name
