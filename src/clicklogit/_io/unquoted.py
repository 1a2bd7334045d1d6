"""Delimited text that needs no quotes, split several times as fast as Arrow's parser would."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .._kernels.split import count_byte, split_cells
from .text import Block

_SAMPLE_BYTES = 1 << 15


def split(
    block: Block, separator: bytes, n_columns: int, kept: Sequence[int]
) -> list[pa.Array] | None:
    """The kept columns, unless a line is blank, ragged or very long, or a cell needs its quotes.

    The first lines, split with no room, tell how much each column needs. If one outgrows that, a
    second try has the exact sizes.
    """
    # Too many lines for whole rows would only waste the memory set aside for them.
    if block.n_lines * n_columns > len(block.text):
        return None
    text = block.text[: block.text.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
    n_rows, columns = count_byte(text, ord("\n")), np.array(kept, np.int64)
    bounds, quoted = np.zeros(len(kept) + 1, np.int64), block.separator is not None
    while True:
        # Arrow's pool keeps its pages, where each of NumPy's fresh ones would cost a fault.
        ends = pa.allocate_buffer(4 * len(kept) * (n_rows + 1))
        data = pa.allocate_buffer(int(bounds[-1]) + 1)
        offsets = np.frombuffer(ends, np.int32).reshape(len(kept), n_rows + 1)
        cells = np.frombuffer(data, np.uint8)
        regular, is_ascii = split_cells(
            text, ord(separator), quoted, n_columns, columns, bounds, offsets, cells
        )
        if not regular:
            return None
        needed = offsets[:, -1].astype(np.int64)
        if n_rows < block.n_lines:
            needed = (needed * 5 // 4 + 2 * n_rows) * block.n_lines // n_rows
            text, n_rows = block.text, block.n_lines
        elif (needed <= bounds[1:] - bounds[:-1]).all():
            break
        np.cumsum(needed, out=bounds[1:])
    if not is_ascii:
        block.check_utf8()
    step, starts = 4 * (n_rows + 1), bounds.tolist()
    return [
        pa.StringArray.from_buffers(
            n_rows, ends.slice(k * step, step), data.slice(starts[k], starts[k + 1] - starts[k])
        )
        for k in range(len(kept))
    ]
