"""Names whose users are still moving to the new ones."""

from typing import Any

from .infer import FitMode
from .schema import Column
from .text import rewrite_cell


def InferenceMode(partial: bool = False, rich: bool = False, searched: bool = False) -> FitMode:
    return FitMode.STREAM if partial else FitMode.SEARCH if searched else FitMode.BATCH


def normalize_nfc(cell: Any) -> Any:
    return rewrite_cell(Column("", "category"), cell)


def _alias(cls: Any, **names: str) -> None:
    init = cls.__init__

    def renaming_init(self: Any, *args: Any, **keywords: Any) -> None:
        init(self, *args, **{names.get(key, key): value for key, value in keywords.items()})

    cls.__init__ = renaming_init
    for old, new in names.items():
        setattr(cls, old, property(lambda self, new=new: getattr(self, new)))


_alias(
    Column,
    spelling="format",
    ids="refuses_rounded",
    zeros="decimals_are_text",
    truths="letter_booleans",
)
