"""The classes that labels name, and which of two is the click."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import is_missing
from .._glm import MAX_CLASSES
from .._io import Batch, format_names, quoted_text, to_codes

ClassName = int | str

# The usual names of no click and a click. A model of one pair reads the labels of any other.
_USUAL_PAIRS: tuple[tuple[ClassName, ClassName], ...] = (
    (0, 1),
    (-1, 1),
    ("false", "true"),
    ("no", "yes"),
)
_USUAL_NUMBERS = {name: number for pair in _USUAL_PAIRS for number, name in enumerate(pair)}
# Other names of no click and a click, which settle only the order of two classes. No and yes come
# first, then the false and true that spreadsheets write in each language.
_OTHER_PAIRS = frozenset(
    tuple(pair.split("/"))
    for pair in """
        n/y f/t n/j n/o n/s nein/ja nee/ja nej/ja nei/ja non/oui no/si no/sí no/sì não/sim nao/sim
        nie/tak ne/ano ei/kyllä nem/igen nu/da hayır/evet tidak/ya нет/да ні/так όχι/ναι لا/نعم
        否/是 いいえ/はい 아니요/예
        falsch/wahr faux/vrai falso/verdadero falso/verdadeiro falso/vero
        onwaar/waar falskt/sant falsk/sand fałsz/prawda ложь/истина
        lost/won loss/win lose/win closedlost/closedwon failure/success fail/success fail/pass
        negative/positive neg/pos miss/hit off/on
    """.split()  # noqa: RUF001, SIM905
)
_DENIAL = re.compile(r"(didnot|didnt|without|never|nicht|kein|not|non|no|un)(.+)")
_EVENT = re.compile(r"clic|klick|conver|purchas|buy|bought|install|subscri|engag|respon|accept")

_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(?:[.,]0{0,2}|\.0+)?")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_HINT = "if it is a class, list them all with `classes=`"


def _name_class(label: Any) -> ClassName:
    """One name for all the ways to write a label: +1 and 1.0 are 1, and TRUE is "true"."""
    text = str(label).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    if _NUMBER.fullmatch(text) and abs(float(text)) < 2**53 and float(text).is_integer():
        return int(float(text))
    return text.lower() if text.lower() in _USUAL_NUMBERS else text


@dataclass(frozen=True)
class Labels:
    """A batch's label column: its distinct texts in order of appearance, and each row's code."""

    batch: Batch
    column: str
    texts: list[str]
    codes: NDArray[np.int32]

    @classmethod
    def read(cls, batch: Batch, column: str) -> Self:
        cells = batch.column(column)
        try:
            texts, codes = _encode_characters(cells) or _encode_cells(cells)
        except pa.ArrowException:
            raise ValueError(
                f"{batch.file}: column {quoted_text(column)} holds {cells.type}, not labels"
            ) from None
        return cls(batch, column, [text.strip() for text in texts], codes)

    def locate(self, code: int) -> str:
        """Where a text first appears."""
        return self.batch.cell_location(int(np.argmax(self.codes == code)), self.column)

    def check_usable(self, code: int) -> None:
        """Refuse a text that is no class unless the user says so."""
        text = self.texts[code]
        if not text:
            problem = "the label is missing; fill it in, or delete the row"
        elif text in ("?", "--") or any(map(is_missing, (text, text.lower(), text.upper()))):
            problem = f"the label is missing ({quoted_text(text)}); {_HINT}"
        elif isinstance(_name_class(text), str) and _NUMBER.fullmatch(text.replace(",", ".")):
            problem = f"the label {quoted_text(text)} is not a whole number or the name of a class"
        else:
            return
        raise ValueError(f"{self.locate(code)}: {problem}")


def _encode_cells(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    coded = cells.cast(pa.string()).dictionary_encode(null_encoding="encode")
    return [text or "" for text in coded.dictionary.to_pylist()], to_codes(coded)


def _encode_characters(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]] | None:
    """The same for labels of one character, without pyarrow.compute, which is slow to import."""
    if cells.type != pa.string() or not len(cells) or cells.offset or cells.null_count:
        return None
    _, offsets, data = cells.buffers()
    if not np.array_equal(
        np.frombuffer(offsets, np.int32, len(cells) + 1), np.arange(len(cells) + 1)
    ):
        return None
    characters = np.frombuffer(data, np.uint8, len(cells))
    distinct = np.flatnonzero(np.bincount(characters)).tolist()
    distinct.sort(key=characters.tobytes().index)
    code_of = np.zeros(256, np.int32)
    code_of[distinct] = range(len(distinct))
    return [chr(character) for character in distinct], code_of[characters]


class Classes:
    """Known classes, in order. Of two, the second is the click.

    `names` are for matching labels, and `spelled` are as a model shows them.
    """

    def __init__(self, labels: Iterable[Any]) -> None:
        texts = [str(label).strip() for label in labels]
        self.names = tuple(map(_name_class, texts))
        self._numbers = {name: number for number, name in enumerate(self.names)}
        if not 2 <= len(self._numbers) == len(texts) <= MAX_CLASSES or "" in texts:
            raise ValueError(
                f"the classes must be 2 to {MAX_CLASSES:,} different names, "
                f"not {format_names(self.names)}"
            )

        self.spelled: tuple[ClassName, ...]
        if set(self.names) == {"false", "true"}:
            self.spelled = tuple(name == "true" for name in self.names)
        else:
            pairs = zip(self.names, texts, strict=True)
            self.spelled = tuple(name if isinstance(name, int) else text for name, text in pairs)

        usual = [_USUAL_NUMBERS.get(name) for name in self.names]
        if usual in ([0, 1], [1, 0]):
            self._numbers |= {name: usual.index(number) for name, number in _USUAL_NUMBERS.items()}
        folded = [str(name).casefold() for name in self.names]
        uses = Counter(folded)
        self._numbers_in_any_case = {name: k for k, name in enumerate(folded) if uses[name] == 1}
        self._seen: set[ClassName] = set()

    def number(self, label: Any) -> int | None:
        """The number of a label's class, or None if it has none."""
        name = _name_class(label)
        return self._numbers.get(name, self._numbers_in_any_case.get(str(name).casefold()))

    def encode(self, labels: Labels) -> NDArray[np.int32]:
        """Each row's class number. A label of no class is an error."""
        names = [_name_class(text) for text in labels.texts]
        numbers = [self.number(name) for name in names]
        self._seen.update(names)
        for code, name in enumerate(names):
            # Either of 0 and -1 may stand for the other, but in one log they are two classes.
            clashes = name in (0, -1) and name not in self.names and self._seen >= {0, -1}
            if numbers[code] is None or clashes:
                labels.check_usable(code)
                raise ValueError(
                    f"{labels.locate(code)}: the label {quoted_text(labels.texts[code])} is not "
                    f"one of the classes {format_names(self.names)}; "
                    "to train with more, list them all with `classes=`"
                )
        return np.array(numbers, np.int32)[labels.codes]


@dataclass
class _SeenLabel:
    """A label's code, its first text and location, and its number of rows."""

    code: int
    text: str
    location: str
    n_rows: int = 0


class LabelCounts:
    """The labels seen so far, from which the classes are inferred."""

    def __init__(self) -> None:
        self._seen: dict[ClassName, _SeenLabel] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def add(self, labels: Labels) -> NDArray[np.int32]:
        """Count a batch, and return its rows' codes: labels are numbered as they first appear."""
        names = [_name_class(text) for text in labels.texts]
        if len(self._seen.keys() | names) > MAX_CLASSES:
            raise ValueError(
                f"{labels.batch.file}: column {quoted_text(labels.column)} has more than the limit "
                f"of {MAX_CLASSES:,} classes; is it the label?"
            )
        n_rows = np.bincount(labels.codes, minlength=len(names)).tolist()
        for code, name in enumerate(names):
            if name not in self._seen:
                labels.check_usable(code)
                self._seen[name] = _SeenLabel(len(self), labels.texts[code], labels.locate(code))
            self._seen[name].n_rows += n_rows[code]
        return np.array([self._seen[name].code for name in names], np.int32)[labels.codes]

    def absorb(self, later: "LabelCounts") -> None:
        """Count in the labels of a later partition."""
        for name, label in later._seen.items():
            first = self._seen.setdefault(name, _SeenLabel(len(self), label.text, label.location))
            first.n_rows += label.n_rows
        if len(self) > MAX_CLASSES:
            raise ValueError(f"the files have more than the limit of {MAX_CLASSES:,} classes")

    def class_numbers(self, classes: Classes) -> NDArray[np.int32]:
        """The class number for each of the codes that `add` gave."""
        return np.array([classes.number(name) for name in self._seen], np.int32)

    def classes(self) -> Classes:
        """The classes, sorted, but of two the click last. One side of a usual pair implies both."""
        names = self._seen.keys()
        if names <= _USUAL_NUMBERS.keys() and not names >= {0, -1}:
            pair = max(_USUAL_PAIRS, key=lambda pair: len(names & pair))
            return Classes(self._seen[name].text if name in names else name for name in pair)
        if len(names) == 1:
            raise ValueError(
                f"every label read is {format_names(list(names))}, and a model needs two classes; "
                "if the others come later, list them all with `classes=`"
            )
        self._refuse_slips()
        texts = [self._seen[name].text for name in sorted(names)]
        return Classes(_put_click_last(*texts) if len(texts) == 2 else texts)

    def _refuse_slips(self) -> None:
        """Stop at a label that is more likely a mistake than a class."""

        def error(name: ClassName, problem: str) -> ValueError:
            location = self._seen[name].location
            return ValueError(f"{location}: the label {format_names([name])} {problem}; {_HINT}")

        n_rows = Counter({name: label.n_rows for name, label in self._seen.items()})
        names = [name for name, _ in n_rows.most_common()]
        by_folded_name: dict[str, ClassName] = {}
        for name in names:
            if type(name) is not type(names[0]):
                example = format_names(names[:1])
                raise error(name, f"is not of the same kind as the others, such as {example}")
            commoner = by_folded_name.setdefault(str(name).casefold(), name)
            if commoner != name:
                raise error(name, f"differs from {format_names([commoner])} only in case")
        for pair in _USUAL_PAIRS:
            others = [name for name in names if name not in pair]
            n_other_rows = sum(n_rows[name] for name in others)
            if len(others) == len(names) - 2 and n_other_rows <= min(2, n_rows.total() // 20):
                raise error(others[0], f"is a stray among the labels {format_names(pair)}")


def _put_click_last(first: str, second: str) -> tuple[str, str]:
    """Two sorted labels with the click last. If their words do not tell, they stay as they are."""
    one, other = (re.sub(r"[\W_]", "", label.casefold()) for label in (first, second))
    first_score, second_score = _score_as_click(one, other), _score_as_click(other, one)
    if first_score > second_score:
        return second, first
    if first_score == second_score:
        warnings.warn(
            f"the labels {format_names([first, second])} do not tell which is the click, so "
            f"probabilities are those of {quoted_text(second)}; to choose, list both with "
            "`classes=`, the click last",
            stacklevel=4,
        )
    return first, second


def _score_as_click(word: str, other: str) -> int:
    """Positive for a word that means a click, negative for one that denies it or the other word."""
    if (other, word) in _OTHER_PAIRS:
        return 2
    if denial := _DENIAL.fullmatch(word):
        # `notified` may deny `tified` or `ified`.
        for rest in (word[2:], word[3:], denial[2]):
            if _EVENT.search(rest) or (rest and rest[:4] in other):
                return -1
    return 1 if _EVENT.search(word) else 0
