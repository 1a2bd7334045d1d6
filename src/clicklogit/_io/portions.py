"""A log of files cut into portions, for the workers of a cluster."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from .batch import ReadOptions
from .formats import FORMATS, format_of
from .reader import Reader
from .source import STDIN, Cut, Part, opened, stamp_of


def partition_reader(log: Reader, n: int) -> list[Reader]:
    """At most `n` logs of about equal size that together hold every row once, in order.

    They can be pickled, and read any number of times; reading fails if a file has changed since.
    A large Parquet file is shared by its row groups. A large file of uncompressed UTF-8 is skimmed
    here, once, since only its start tells which line breaks are inside quotes.
    """
    if log.parts is None or any(p.path == STDIN or not os.path.isfile(p.path) for p in log.parts):
        raise ValueError(
            "workers cannot read a table, a pipe or the standard input: "
            "give files that they can open"
        )
    parts = [
        replace(part, path=os.path.abspath(part.path), stamp=stamp_of(part.path))
        for part in log.parts
    ]
    with opened(parts[0], log.options.encoding) as source:
        options = FORMATS[format_of(source, log.options)].settled(source, log.options)
    total = sum(part.size() for part in parts)

    dealt: dict[int, list[Part]] = {}
    done = 0
    for part in parts:
        size = part.size()
        cuts = [Cut(), *(_cuts(part, options) if n > 1 and 4 * n * size > total else ())]
        ends = [*(cut.byte for cut in cuts[1:]), size]
        # A stretch between cuts goes to the portion in which its middle falls.
        owners = [
            n * (2 * done + cut.byte + end) // (2 * total + 1)
            for cut, end in zip(cuts, ends, strict=True)
        ]
        firsts = [next(run) for _, run in groupby(range(len(cuts)), owners.__getitem__)]
        for first, after in pairwise([*firsts, None]):
            assert first is not None
            stop = None if after is None else cuts[after]
            dealt.setdefault(owners[first], []).append(replace(part, start=cuts[first], stop=stop))
        done += size
    readers = [Reader(own, log.columns, n_jobs=1) for own in dealt.values()]
    for reader in readers:
        reader.options = options
    return readers


def _cuts(part: Part, options: ReadOptions) -> Iterator[Cut]:
    with opened(part, options.encoding) as source:
        if source.is_plain:
            yield from FORMATS[format_of(source, options)].cuts(source, options)
