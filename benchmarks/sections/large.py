"""Large raw logs: what the search adds, and the memory of one fit.

Whole processes, on generated files. Peak memory is resident memory, which counts the pages of the
memory-mapped row cache too. The test rows are generated with another seed.
"""

import tempfile
from pathlib import Path

from clicklogit.datasets import write_tsv

from .. import THREADS
from ..lines import Line, cost, duration
from ..measure import CLICKLOGIT, Usage, held_out_loss, run_command
from ..options import Options


def measure(options: Options) -> list[Line]:
    rows = options.scaled(2_000_000)
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        *days, test = (Path(folder, f"day_{day}.tsv") for day in range(6))
        for seed, path in enumerate([*days, test]):
            write_tsv(rows // 10 if path == test else rows, path, seed)
        model = Path(folder, "model.clk")

        def train(n_days: int, *flags: object) -> tuple[Usage, str]:
            flags = (*flags, "--format", "criteo", "--threads", THREADS, "--model", model)
            usage = run_command(CLICKLOGIT, "train", *days[:n_days], *flags)
            return usage, f"{held_out_loss(model, test):.4f}"

        (plain, plain_loss), (searched, loss) = train(2, "--no-search"), train(2)
        one, _ = train(5, "--C", 0.03)
    by_row = one.peak_bytes / (5 * rows)
    return [
        cost(f"`train`, {2 * rows:,} rows", searched.seconds, "`--no-search`", plain.seconds, 3),
        Line("Test log loss", loss, f"`--no-search`: {plain_loss}"),
        Line(
            f"`train --C 0.03`, {5 * rows:,} rows",
            f"{duration(one.seconds)}, peak {by_row:.0f} bytes a row",
            "280 bytes a row",
            by_row / 280,
            at_most=1,
        ),
    ]
