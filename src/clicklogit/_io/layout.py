"""What is known of a file of delimited text before its rows are parsed."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """A file's columns. `label` is None when the file has no label.

    `header` is the names as they were written. With `quoted`, the file is known to quote its cells.
    """

    separator: bytes
    names: list[str]
    kept: list[str]
    label: str | None
    header: tuple[str, ...] = ()
    quoted: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)
