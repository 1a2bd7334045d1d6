"""At the size of Criteo's Kaggle set.

Whole processes, from generated files to a model file. Peak memory is resident memory, which counts
the pages of the memory-mapped row cache too. The test rows are generated with another seed.
"""

import multiprocessing
import tempfile
from pathlib import Path

from clicklogit.datasets import write_tsv

from .. import THREADS
from ..lines import Line, duration, megabytes
from ..measure import CLICKLOGIT, held_out_loss, run_command
from ..options import Options

DAYS = 10


def measure(options: Options) -> list[Line]:
    rows = options.scaled(45_000_000) // DAYS
    lines = []
    with tempfile.TemporaryDirectory(dir=options.out) as folder:  # 12 GB at full size
        days = [Path(folder, f"day_{day}.tsv") for day in range(DAYS)]
        test, model = Path(folder, "test.tsv"), Path(folder, "model.clk")
        with multiprocessing.get_context("fork").Pool(THREADS) as pool:
            pool.starmap(write_tsv, [(rows, path, day) for day, path in enumerate(days)])
        write_tsv(options.rows, test, seed=DAYS)
        size = f"{rows * DAYS:,} rows, {megabytes(sum(path.stat().st_size for path in days))}"
        for how in (["--solver", "ftrl"], ["--no-search"]):
            name = f"`train {' '.join(how)}`"
            flags = ["--format", "criteo", "--threads", THREADS, "--model", model, *how]
            usage = run_command(CLICKLOGIT, "train", *days, *flags)
            figures = (
                f"{duration(usage.seconds)}, peak memory {megabytes(usage.peak_bytes)}, "
                f"test log loss {held_out_loss(model, test):.4f}"
            )
            print(f"  {name}: {figures}", flush=True)
            lines.append(Line(f"{name}, {size}", figures))
    return lines
