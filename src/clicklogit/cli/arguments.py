"""The command's flags. Each is named as the Python argument that it sets, and has its default."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from . import evaluate, export, inspect, predict, train

# Each has `add_flags` and `run`, which imports what it needs: `--help` should not wait for that.
COMMANDS = {
    each.__name__.rpartition(".")[2]: each for each in (train, predict, evaluate, inspect, export)
}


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


def _threads(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 1024, not {text!r}")
    return int(text)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--format", help="csv, jsonl, parquet, criteo, libsvm, ... (default: by the content)")
    add("--encoding", help="of text files (default: utf-8)")
    add("--threads", dest="n_jobs", type=_threads, metavar="N", help="(default: every core)")
    add("--quiet", "-q", dest="verbose", action="store_false", default=True, help="no progress")


def _parsers() -> tuple[argparse.ArgumentParser, list[argparse.ArgumentParser]]:
    parser = _Parser(prog="clicklogit", description="From click logs to probabilities.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if name != "train":
            command.add_argument("model", metavar="MODEL", help="a file saved by train")
        module.add_flags(command)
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
