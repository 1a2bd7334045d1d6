"""The command's flags. Each is named as the Python argument that it sets, and has its default."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that is not given is left out, so that defaults are written once, in Python.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        from importlib.metadata import version  # slow to import

        print("clicklogit", version("clicklogit"))
        parser.exit()


class _Merge(argparse.Action):
    """Join the NAME=VALUE pairs of a flag that is repeated."""

    def __call__(self, _: Any, options: argparse.Namespace, given: Any, flag: Any = None) -> None:
        earlier = getattr(options, self.dest, None)
        both = isinstance(earlier, dict) and isinstance(given, dict)
        setattr(options, self.dest, earlier | given if both else given)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _pairs(text: str) -> dict[str, str]:
    pairs = [item.rpartition("=") for item in _names(text)]
    if not pairs or not all(name and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return {name: value for name, _, value in pairs}


def _class_weight(text: str) -> str | dict[str, float]:
    try:
        return text if text == "balanced" else {name: float(w) for name, w in _pairs(text).items()}
    except (ValueError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(
            f"expected balanced, or weights as in 0=1,1=20, not {text!r}"
        ) from None


def _threads(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 1024, not {text!r}")
    return int(text)


_FILES: dict[str, Any] = {
    "nargs": "+",
    "metavar": "FILE",
    "help": "files or glob patterns, compressed or not; - is the standard input",
}


def _add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **_FILES)
    add("--model", required=True, metavar="PATH", help="where to save the model")
    add("--resume", metavar="MODEL", help="carry on from a streamed model, with its options")

    add = parser.add_argument_group("held-out rows").add_argument
    add("--validate", action="append", metavar="FILE", help="judge on these rows, not on a fifth")
    add("--time", metavar="COLUMN", help="the rows' time (default: looked for)")

    add = parser.add_argument_group("labels").add_argument
    add("--label", metavar="COLUMN", help="the label's column (default: label)")
    add(
        "--classes",
        action="extend",
        type=_names,
        metavar="A,B",
        help="every class; of two, the click is last",
    )
    add(
        "--class-weight",
        action=_Merge,
        type=_class_weight,
        metavar="WEIGHTS",
        help="balanced, or as in 0=1,1=20",
    )
    add("--weight", metavar="COLUMN", help="a weight for each row")
    add("--impressions", metavar="COLUMN", help="times shown; the label then counts the clicks")
    add("--offset", metavar="COLUMN", help="a fixed term in the log odds")

    add = parser.add_argument_group("features (lists take commas, or the flag again)").add_argument
    add("--ignore", action="extend", type=_names, metavar="COLUMN", help="leave a column out")
    add(
        "--role",
        dest="roles",
        action=_Merge,
        type=_pairs,
        metavar="COLUMN=ROLE",
        help="read a column as a category, count, number, linear, time or tokens",
    )
    add(
        "--cross",
        dest="crosses",
        action="extend",
        type=_names,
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


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", **_FILES)
    parser.add_argument("--output", "-o", metavar="PATH", help="write there, not to stdout")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **_FILES)
    add("--label", metavar="COLUMN", help="the label's column (default: as in training)")
    add("--unweighted", dest="weighted", action="store_false", help="count each row once")
    add("--json", dest="as_json", action="store_true", help="print the measures as JSON")
    add("--report", metavar="PATH", help="write an HTML page with plots (needs matplotlib)")


def _add_inspect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", nargs="+", metavar="FILE", help="rows to name weights and count collisions by")
    add("--top", type=int, metavar="N", help="how many weights to list (default: 20)")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--format", help="csv, tsv, parquet, criteo, libsvm or libffm (default: by the content)")
    add("--encoding", help="of text files (default: utf-8)")
    add("--threads", dest="n_jobs", type=_threads, metavar="N", help="(default: every core)")
    add("--quiet", "-q", dest="verbose", action="store_false", default=True, help="no progress")


def _parsers() -> tuple[argparse.ArgumentParser, list[argparse.ArgumentParser]]:
    parser = _Parser(prog="clicklogit", description="From click logs to probabilities.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, purpose in [
        ("train", _add_train, "fit a model to labelled logs, and save it"),
        ("predict", _add_predict, "write a CSV of probabilities, a line for each row"),
        ("evaluate", _add_evaluate, "measure a model on labelled logs"),
        ("inspect", _add_inspect, "show a model's recipe, fit and strongest weights"),
    ]:
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name != "train":
            command.add_argument("model", metavar="MODEL", help="a file saved by train")
        add_flags(command)
        _add_reading(command)
    return parser, list(commands.choices.values())


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """The flags that were given, and the `command`."""
    return vars(_parsers()[0].parse_args(argv))


def with_flags(message: str) -> str:
    """A message in which each Python argument, such as `classes=`, is its flag."""
    actions = (action for command in _parsers()[1] for action in command._actions)
    flags = {action.dest: action.option_strings[0] for action in actions if action.option_strings}
    return re.sub(r"`(\w+)=`", lambda found: flags.get(found[1], found[0]), message)
