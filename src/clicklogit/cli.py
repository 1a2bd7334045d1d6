"""The `clicklogit` command. A flag is named as the Python argument that it sets.

Each command imports what it needs when it runs: `--help` should not wait for that, and Ctrl-C
during the imports is then quiet too.
"""

import argparse
import atexit
import gc
import io
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from ._kernels.pages import keep_freed_pages

_GATE_FAILED = 3
_BROKEN_PIPE = 141  # as a shell reports SIGPIPE
_MAX_THREADS = 1024
_FILES: dict[str, Any] = {
    "nargs": "+",
    "metavar": "FILE",
    "help": "files, folders or glob patterns, compressed or not; - is the standard input",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. Every failure is one line on stderr."""
    if argv is None:
        _prepare_process()
    options: dict[str, Any] = {}
    try:
        options = vars(_build_parsers()[0].parse_args(argv))
        run = options.pop("run")
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            # Some libraries' deprecations are UserWarnings too.
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            status = run(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return _BROKEN_PIPE
    except (ValueError, OSError, MemoryError, ImportError, ArithmeticError) as error:
        _say("error", _describe_error(error, options))
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return 1
    return status or 0


def _prepare_process() -> None:
    # Leaving by an exception removes a half-written output file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Together a third of the start-up: BLAS's idle threads, and collections during imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # which spares the exit 50 ms of collections
    keep_freed_pages()  # faulting them in again took a stream 6% more CPU
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes stdout at exit."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _describe_error(error: Exception, options: dict[str, Any]) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if not isinstance(error, MemoryError):
        return str(error)
    if "resume" in options or options.get("solver") in ("ftrl", "sgd"):
        advice = "a stream's memory follows its width, so start one with fewer --bits"
    elif "save_to" in options:
        advice = "try --solver ftrl, or --min-count 2"
    else:
        advice = "try fewer --threads"
    return f"out of memory ({str(error) or 'no details'}); {advice}"


def _say(kind: str, message: str) -> None:
    """Print a message in which each Python argument, such as `classes=`, is its flag."""
    actions = (action for command in _build_parsers()[1] for action in command._actions)
    flags = {action.dest: action.option_strings[0] for action in actions if action.option_strings}
    message = re.sub(r"`(\w+)=`", lambda match: flags.get(match[1], match[0]), message)
    # File names and other libraries' messages may hold what would steer a terminal.
    message = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)
    print(f"clicklogit: {kind}: {message}", file=sys.stderr)


def _train(data: list[str], save_to: str, **options: Any) -> None:
    """Fit a model to labelled logs, and save it."""
    from ._io import check_output, list_files, printable
    from ._train import train

    check_output(save_to, list_files([*data, *options.get("validate", ())]))
    model = train(data, **options)
    model.save(save_to)
    if not options["verbose"]:
        return
    if "searched" in model.summary and model.recipe and model.recipe.terms:
        print(model.tabulate_terms().to_text(), end="\n\n")
    n_bytes = os.path.getsize(save_to)
    size = f"{n_bytes / 1e3:.1f} kB" if n_bytes < 1e6 else f"{n_bytes / 1e6:,.1f} MB"
    print(f"{model.describe_fit()}\n\nSaved {printable(save_to)} ({size}).")


def _predict(model: str, data: list[str], output: str = "-", **options: Any) -> None:
    """Write a CSV of probabilities, a line for each row."""
    from ._model import write_predictions

    if output == "-" and sys.stdout.isatty():
        options["verbose"] = False  # a bar would be drawn among the lines
    write_predictions(model, data, sys.stdout.buffer if output == "-" else output, **options)


def _observe(model: str, data: list[str], **options: Any) -> None:
    """Add newer rows to a model's history, and save it. It needs no labels, and fits nothing."""
    from ._io import printable
    from ._model import load, observe

    old = load(model)
    new = observe(old, data, **options)
    if new is not old:
        new.save(model)
    if not options["verbose"]:
        return
    if new.history is None:
        print(f"{printable(model)} uses no history, so it stays as it was.")
    else:
        outcome = "No row was new to" if new is old else "Saved"
        print(f"{outcome} {printable(model)}, whose history has {new.history}.")


def _evaluate(
    model: str, data: list[str], as_json: bool = False, gate: bool = False, **options: Any
) -> int:
    """Measure a model on labelled logs."""
    from ._evaluate import evaluate, format_result, passes_gate

    if gate and "against" not in options:
        raise ValueError("--gate compares two models, so it needs --against")
    result = evaluate(model, data, **options)
    if as_json:
        print(json.dumps(result))
    else:
        print(format_result(result, options.get("by"), options.get("group")))
    return _GATE_FAILED if gate and not passes_gate(result) else 0


def _inspect(model: str, **options: Any) -> None:
    """Show a model's recipe, fit, terms by importance and strongest weights."""
    from ._evaluate import inspect

    print(inspect(model, **options))


def _export(model: str, output: str, **options: Any) -> None:
    """Write a model as a table of weights, a SQL query or an ONNX graph."""
    from ._export.export import export
    from ._io import check_output

    check_output(output, [model])
    export(model, output, **options)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that is not given is left out, so that defaults are written once, in Python.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        from importlib.metadata import version  # slow to import

        print("clicklogit", version("clicklogit"))
        parser.exit()


class _MergePairs(argparse.Action):
    """Join the NAME=VALUE pairs of a flag that is repeated."""

    def __call__(self, _: Any, options: argparse.Namespace, given: Any, flag: Any = None) -> None:
        earlier = getattr(options, self.dest, None)
        if isinstance(earlier, dict) and isinstance(given, dict):
            given = earlier | given
        setattr(options, self.dest, given)


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_pairs(text: str) -> dict[str, str]:
    """A comma ends a pair only if another follows, since a time's pattern may have commas."""
    pairs = [item.strip().rpartition("=") for item in re.split(",(?=[^,]*=)", text.strip(","))]
    if not pairs or not all(name and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return {name: value for name, _, value in pairs}


def _parse_class_weight(text: str) -> str | dict[str, float]:
    if text == "balanced":
        return text
    try:
        return {name: float(weight) for name, weight in _parse_pairs(text).items()}
    except (ValueError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(
            f"expected balanced, or weights as in 0=1,1=20, not {text!r}"
        ) from None


def _parse_threads(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_THREADS:
        wanted = f"a whole number from 1 to {_MAX_THREADS}"
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")
    return int(text)


_NAMES: dict[str, Any] = {"action": "extend", "type": _parse_names}


def _add_train_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **_FILES)
    add("--model", dest="save_to", required=True, metavar="PATH", help="where to save the model")
    add("--terms-from", metavar="MODEL", help="refit this model's terms, with its options")
    add("--resume", metavar="MODEL", help="carry on from a streamed model, with its options")
    add("--force", action="store_true", help="train even on repeated rows or an odd click rate")

    add = parser.add_argument_group("labels").add_argument
    add("--label", metavar="COLUMN", help="the label's column (default: label)")
    add("--classes", **_NAMES, metavar="A,B", help="every class; of two, the click is last")
    add(
        "--class-weight",
        action=_MergePairs,
        type=_parse_class_weight,
        metavar="WEIGHTS",
        help="balanced, or as in 0=1,1=20",
    )
    add("--weight", metavar="COLUMN", help="a weight for each row")
    add("--impressions", metavar="COLUMN", help="times shown; the label then counts the clicks")
    add("--offset", metavar="COLUMN", help="a fixed term in the log odds")
    add("--negative-sample-rate", type=float, metavar="R", help="the share of non-clicks logged")

    add = parser.add_argument_group("features (lists take commas, or the flag again)").add_argument
    add("--ignore", **_NAMES, metavar="COLUMN", help="leave a column out")
    add(
        "--role",
        dest="roles",
        action=_MergePairs,
        type=_parse_pairs,
        metavar="COLUMN=ROLE",
        help="read a column as a category, count, number, linear, time or tokens",
    )
    add(
        "--cross",
        dest="crosses",
        **_NAMES,
        metavar="A:B",
        help="a feature for each combination of values; all crosses every pair",
    )
    add("--bits", type=int, metavar="N", help="hash into 2^N columns (default: exact weights)")
    add("--no-search", dest="search", action="store_false", help="choose one C, and no terms")
    add("--min-count", type=int, metavar="N", help="drop values that are in fewer rows")

    add = parser.add_argument_group("time and held-out rows").add_argument
    add("--time", metavar="COLUMN", help="the rows' time (default: looked for)")
    add("--half-life", metavar="AGE", help="of old rows: as in 3d, rows, or inf (default: chosen)")
    add("--no-history", dest="history", action="store_false", help="use no id's age or counts")
    add("--validate", action="append", metavar="FILE", help="judge on these rows, not on a fifth")

    add = parser.add_argument_group("fitting").add_argument
    add("--solver", help="ftrl and sgd make one pass in constant memory (default: auto)")
    add("--C", "-C", type=float, help="inverse penalty (default: chosen; 1 for a stream)")
    add("--l1-ratio", type=float, metavar="R", help="the penalty's L1 share (default: 0)")
    add("--no-intercept", dest="fit_intercept", action="store_false", help="fit no intercept")
    add("--tol", type=float, help="how near the optimum to stop (default: 1e-4)")
    add("--max-iter", type=int, metavar="N", help="the most passes over the rows in one fit")
    add("--learning-rate", type=float, metavar="R", help="the step size of ftrl and sgd")
    add("--batch-size", type=int, metavar="N", help="the rows in a step of sgd")
    add("--seed", type=int, metavar="N", help="for the rows' order (default: 0)")

    cluster = parser.add_argument_group("cluster (needs Dask)")
    add = cluster.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="have this cluster's workers read and fit the files")
    add("--workers", type=int, metavar="N", help="start N workers on this machine, on loopback")


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **_FILES)
    add("--output", "-o", metavar="PATH", help="write there, not to stdout")
    add("--keep", **_NAMES, metavar="COLUMN", help="copy a column, such as an id")


def _add_observe_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", **_FILES)


def _add_evaluate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **_FILES)
    add("--label", metavar="COLUMN", help="the label's column (default: as in training)")
    add("--unweighted", dest="weighted", action="store_false", help="count each row once")
    add("--by", metavar="COLUMN", help="also measure each value, or each day of a time")
    add("--group", metavar="COLUMN", help="rows that belong together, for the AUC within groups")
    add("--against", metavar="MODEL", help="compare with another model on the same rows")
    add("--gate", action="store_true", help="exit with 3 if the model is surely worse than that")
    add("--json", dest="as_json", action="store_true", help="print the metrics as JSON")
    add("--report", metavar="PATH", help="write an HTML page with plots (needs matplotlib)")


def _add_inspect_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", nargs="+", metavar="FILE", help="rows to rank terms and name weights by")
    add("--top", type=int, metavar="N", help="how many weights to list (default: 20)")


def _add_export_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUT", help="its suffix chooses: .parquet, .csv, .sql, .onnx or .clk")
    add("--data", nargs="+", metavar="FILE", help="the training rows, which name the values")


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--format", help="csv, jsonl, parquet, criteo, libsvm, vw, ... (default: by the content)")
    add("--encoding", help="of text files (default: utf-8)")
    add("--threads", dest="n_jobs", type=_parse_threads, metavar="N", help="(default: every core)")
    add("--quiet", "-q", dest="verbose", action="store_false", default=True, help="no progress")


_COMMANDS: dict[str, Any] = {
    "train": (_train, _add_train_flags),
    "predict": (_predict, _add_predict_flags),
    "observe": (_observe, _add_observe_flags),
    "evaluate": (_evaluate, _add_evaluate_flags),
    "inspect": (_inspect, _add_inspect_flags),
    "export": (_export, _add_export_flags),
}


def _build_parsers() -> tuple[argparse.ArgumentParser, list[argparse.ArgumentParser]]:
    """The program's parser, and each command's."""
    parser = _Parser(prog="clicklogit", description="From click logs to probabilities.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (run, add_flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        if name != "train":
            command.add_argument("model", metavar="MODEL", help="a file saved by train")
        add_flags(command)
        _add_reading_flags(command)
    return parser, list(commands.choices.values())
