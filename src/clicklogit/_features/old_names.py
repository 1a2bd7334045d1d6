"""Names whose users are still moving to the new ones."""

from types import SimpleNamespace
from typing import Any

from .encoder import Encoded, Encoder
from .formats import infer_format
from .infer import FitMode
from .recipe import Recipe
from .schema import Column, Term
from .text import rewrite_cell
from .vocabulary import Vocabulary

spellings = SimpleNamespace(spelled=infer_format)


def InferenceMode(partial: bool = False, rich: bool = False, searched: bool = False) -> FitMode:
    return FitMode.STREAM if partial else FitMode.SEARCH if searched else FitMode.BATCH


class _IsNumbered(type):
    def __instancecheck__(cls, encoder: Any) -> bool:
        return isinstance(encoder, Encoder) and encoder.recipe.is_identity


class Numbered(metaclass=_IsNumbered):
    def __new__(cls, width: int | None = None) -> Any:
        return Encoder(Recipe.identity(width))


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
_alias(Term, saves="ablation_loss", spread="importance")
Vocabulary.odd = Vocabulary.unparseable  # type: ignore[attr-defined]
Encoded.odd = property(lambda self: self.unparseable)  # type: ignore[attr-defined]
