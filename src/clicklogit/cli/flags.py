"""Kinds of flag that several commands have."""

import argparse
from typing import Any

FILES: dict[str, Any] = {
    "nargs": "+",
    "metavar": "FILE",
    "help": "files, folders or glob patterns, compressed or not; - is the standard input",
}


class Merge(argparse.Action):
    """Join the NAME=VALUE pairs of a flag that is repeated."""

    def __call__(self, _: Any, options: argparse.Namespace, given: Any, flag: Any = None) -> None:
        earlier = getattr(options, self.dest, None)
        both = isinstance(earlier, dict) and isinstance(given, dict)
        setattr(options, self.dest, earlier | given if both else given)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def pairs(text: str) -> dict[str, str]:
    found = [item.rpartition("=") for item in names(text)]
    if not found or not all(name and value for name, _, value in found):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return {name: value for name, _, value in found}
