"""Measure clicklogit beside other tools, and merge the results into one report."""

import argparse
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from . import THREADS, quality, records, report
from .cases import all_cases
from .fit import run_case
from .lines import Line, line_table
from .options import STANDARD_ROWS, Options
from .sections import OPT_IN, SECTIONS
from .standings import Standings

Job = Callable[[], Standings | quality.Figures | list[Line]]


def main() -> int:
    parser = _parser()
    given = parser.parse_args()
    options = Options(
        given.rows, given.data, given.libsvm, given.ours_only, given.thorough, given.out
    )
    for path in [*options.libsvm, *filter(None, [options.data])]:
        if not path.exists():
            parser.error(f"{path} does not exist")
    jobs: dict[str, Job] = {
        f"fit/{name}": partial(run_case, name, case, options)
        for name, case in all_cases(options).items()
    }
    jobs |= quality.jobs(options)
    jobs |= {name: partial(section.measure, options) for name, section in SECTIONS.items()}
    if given.list:
        print(*(name + " (only when named)" * (name in OPT_IN) for name in jobs), sep="\n")
        return 0
    chosen = [] if given.jobs or given.report else [name for name in jobs if name not in OPT_IN]
    for word in given.jobs:
        matches = [name for name in jobs if fnmatch(f"{name}/", f"{word.rstrip('/')}/*")]
        if not matches:
            parser.error(f"no job is named {word}: see --list (real data needs --data)")
        chosen += matches

    options.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in dict.fromkeys(chosen):
        print(name, flush=True)
        start = time.perf_counter()
        # A process a job: none inherits another's heap or thread pools, or dies with it.
        child = multiprocessing.get_context("fork").Process(
            target=_run, args=(name, jobs[name], options)
        )
        child.start()
        child.join()
        print(f"{name} took {time.perf_counter() - start:.0f} s\n", flush=True)
        if child.exitcode:
            failed.append(name)
    if not options.ours_only:
        print(f"The report is {report.write(options.out)}")
    if failed:
        print("Failed:", *failed, file=sys.stderr)
    return bool(failed)


def _run(name: str, job: Job, options: Options) -> None:
    warnings.simplefilter("ignore")  # fits are cut short on purpose
    result = job()
    saved: object
    if isinstance(result, Standings):
        best = result.ours.best(result.optimum)
        print(f"  clicklogit: {best.setting if best else result.ours.verdict}. {result.note}")
        lines = [result.speed_line(), result.stopping_line(), *result.default_lines()]
        text, saved = line_table(lines), asdict(result)
    elif isinstance(result, quality.Figures):
        text, saved = f"  test log loss {result}", asdict(result)
    else:
        text, saved = line_table(result), [asdict(line) for line in result]
    print(text)
    if not options.ours_only:
        records.save(options.out, name, saved)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", help="such as kernels, fit, fit/standard/l2-1 or quality/*/lightgbm")
    add("--list", action="store_true", help="name the jobs, and run none")
    add("--report", action="store_true", help="only rebuild the report from the saved jobs")
    add("--rows", type=int, default=STANDARD_ROWS, help="rows of a standard case; all sizes follow")
    add("--data", type=Path, default=os.environ.get("CLICKLOGIT_DATA") or None,
        help="the folder of real data (default: $CLICKLOGIT_DATA)")  # fmt: skip
    add("--libsvm", type=Path, action="append", default=[], help="race on this file too")
    add("--ours-only", action="store_true", help="run no peer and save nothing, for tuning")
    add("--thorough", action="store_true", help="more peer solvers, and more patience with them")
    add("--out", type=Path, default=Path("out/bench"), help="the results' folder (out/bench)")
    parser.epilog = f"Everyone gets {THREADS} threads. Run it on a quiet machine."
    return parser


if __name__ == "__main__":
    sys.exit(main())
