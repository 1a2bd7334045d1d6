"""Fit a model to labelled logs, and save it."""

import argparse
import os
from typing import Any

from .flags import FILES, Merge, names, pairs


def _class_weight(text: str) -> str | dict[str, float]:
    try:
        return text if text == "balanced" else {name: float(w) for name, w in pairs(text).items()}
    except (ValueError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(
            f"expected balanced, or weights as in 0=1,1=20, not {text!r}"
        ) from None


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **FILES)
    add("--model", required=True, metavar="PATH", help="where to save the model")
    add("--resume", metavar="MODEL", help="carry on from a streamed model, with its options")
    add("--force", action="store_true", help="resume even on repeated rows or an odd click rate")

    add = parser.add_argument_group("held-out rows").add_argument
    add("--validate", action="append", metavar="FILE", help="judge on these rows, not on a fifth")
    add("--time", metavar="COLUMN", help="the rows' time (default: looked for)")

    add = parser.add_argument_group("labels").add_argument
    add("--label", metavar="COLUMN", help="the label's column (default: label)")
    add(
        "--classes",
        action="extend",
        type=names,
        metavar="A,B",
        help="every class; of two, the click is last",
    )
    add(
        "--class-weight",
        action=Merge,
        type=_class_weight,
        metavar="WEIGHTS",
        help="balanced, or as in 0=1,1=20",
    )
    add("--weight", metavar="COLUMN", help="a weight for each row")
    add("--impressions", metavar="COLUMN", help="times shown; the label then counts the clicks")
    add("--offset", metavar="COLUMN", help="a fixed term in the log odds")

    add = parser.add_argument_group("features (lists take commas, or the flag again)").add_argument
    add("--ignore", action="extend", type=names, metavar="COLUMN", help="leave a column out")
    add(
        "--role",
        dest="roles",
        action=Merge,
        type=pairs,
        metavar="COLUMN=ROLE",
        help="read a column as a category, count, number, linear, time or tokens",
    )
    add(
        "--cross",
        dest="crosses",
        action="extend",
        type=names,
        metavar="A:B",
        help="a feature for each combination of values; all crosses every pair",
    )
    add("--bits", type=int, metavar="N", help="hash into 2^N columns (default: exact weights)")
    add("--no-search", dest="search", action="store_false", help="choose one C, and no terms")
    add("--terms-from", metavar="MODEL", help="take this model's terms and penalties")
    add("--min-count", type=int, metavar="N", help="drop values that are in fewer rows")

    add = parser.add_argument_group("fitting").add_argument
    add("--solver", help="ftrl and sgd make one pass in constant memory (default: auto)")
    add("--C", "-C", type=float, help="inverse penalty (default: chosen; 1 for a stream)")
    add("--l1-ratio", type=float, metavar="R", help="the penalty's L1 share (default: 0)")
    add("--negative-sample-rate", type=float, metavar="R", help="the share of non-clicks logged")
    add("--no-intercept", dest="fit_intercept", action="store_false", help="fit no intercept")
    add("--tol", type=float, help="how near the optimum to stop (default: 1e-4)")
    add("--max-iter", type=int, metavar="N", help="the most passes over the rows in one fit")
    add("--learning-rate", type=float, metavar="R", help="the step size of ftrl and sgd")
    add("--batch-size", type=int, metavar="N", help="the rows in a step of sgd")
    add("--seed", type=int, metavar="N", help="for the rows' order (default: 0)")

    add = (
        parser.add_argument_group("cluster (needs Dask)")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--scheduler", metavar="ADDRESS", help="have this cluster's workers read and fit the files")
    add("--workers", type=int, metavar="N", help="start N workers on this machine, on loopback")


def run(data: list[str], model: str, **options: Any) -> None:
    from .._io import check_output, list_files, printable
    from .._model import fit_text
    from .._train.train import train

    check_output(model, list_files([*data, *options.get("validate", ())]))
    trained = train(data, **options)
    trained.save(model)
    if options["verbose"]:
        size = os.path.getsize(model)
        shown = f"{size / 1e3:.1f} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"
        print(f"{fit_text(trained)}\n\nSaved {printable(model)} ({shown}).")
