"""The classes that labels name."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._glm import MAX_CLASSES
from .._io import Batch, Labels, format_names, quoted_text

Class = int | str

# The usual names of no click and a click. A model of one pair reads the labels of any other.
PAIRS: tuple[tuple[Class, Class], ...] = ((0, 1), (-1, 1), ("false", "true"), ("no", "yes"))
_SIDES = {name: side for pair in PAIRS for side, name in enumerate(pair)}
_TRUTHS = {"false": 0.0, "true": 1.0}
_MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "\\n", "?"])
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:[.,]0{0,2}|\.0+)?")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DENIAL = re.compile(r"(didnot|didnt|without|never|not|non|no|un)(.+)")
_EVENT = re.compile(r"click|conver|purchas|buy|bought|install|subscri|engag|respon|accept")
_HINT = "if it is a class, list them all with `classes=`"


def class_of(label: Any) -> Class:
    """One name for all the spellings of a label: +1 and 1.0 are 1, and TRUE is "true"."""
    text = str(label).strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _NUMBER.fullmatch(text) and abs(float(text)) < 2**53 and float(text).is_integer():
        return int(float(text))
    return text.lower() if text.lower() in _SIDES else text


class Classes:
    """Known classes, in order. Of two, the second is the click.

    `names` are for matching labels, and `spelled` are as a model shows them.
    """

    def __init__(self, names: Iterable[Any]) -> None:
        texts = [str(name).strip() for name in names]
        self.names = tuple(map(class_of, texts))
        truths = set(self.names) == set(_TRUTHS)
        self.spelled = tuple(
            name == "true" if truths else name if isinstance(name, int) else text
            for name, text in zip(self.names, texts, strict=True)
        )
        self._numbers = {name: number for number, name in enumerate(self.names)}
        if not 2 <= len(self._numbers) == len(self.names) <= MAX_CLASSES or "" in self._numbers:
            raise ValueError(
                f"the classes must be 2 to {MAX_CLASSES:,} different names, "
                f"not {format_names(self.names)}"
            )
        sides = [_SIDES.get(name, -1) for name in self.names]
        if sorted(sides) == [0, 1]:
            self._numbers |= {name: sides.index(side) for name, side in _SIDES.items()}
        self._met: set[Class] = set()
        folded = Counter(str(name).casefold() for name in self.names)
        self._any_case = {
            str(name).casefold(): number
            for number, name in enumerate(self.names)
            if folded[str(name).casefold()] == 1
        }

    def number(self, label: Any) -> int | None:
        name = class_of(label)
        return self._numbers.get(name, self._any_case.get(str(name).casefold()))

    def numbers(self, batch: Batch, labels: Labels) -> NDArray[np.int32]:
        """Each row's class number. A label of no class is an error."""
        names = [class_of(text) for text in labels.texts]
        found = [self.number(name) for name in names]
        self._met.update(names)
        for code, (name, number) in enumerate(zip(names, found, strict=True)):
            # Either may stand for the other, but in one log they mean different things.
            clash = name in (0, -1) and name not in self.names and self._met >= {0, -1}
            if number is None or clash:
                problem = _unusable(labels.texts[code]) or (
                    f"the label {quoted_text(labels.texts[code])} is not one of the classes "
                    f"{format_names(self.names)}; to train with more, list them all with `classes=`"
                )
                raise batch.fault(labels.first_row(code), labels.column, problem)
        return np.array(found, np.int32)[labels.codes]


def _unusable(text: str) -> str | None:
    if text.lower() in _MISSING:
        return "the label is missing" + (f" ({quoted_text(text)})" if text else "")
    if isinstance(class_of(text), str) and _NUMBER.fullmatch(text.replace(",", ".")):
        return f"the label {quoted_text(text)} is not a whole number or the name of a class"
    return None


def _clickiness(name: str, other: str) -> int:
    """1 for a name of the wanted event, -1 for the denial of one or of the other name, or 0."""
    if denied := _DENIAL.fullmatch(name):
        rests = [name[k:] for k in (2, 3, denied.start(2))]
        if any(_EVENT.search(rest) or (rest and rest[:4] in other) for rest in rests):
            return -1
    return int(bool(_EVENT.search(name)))


class LabelCounts:
    """The labels met so far, from which the classes are worked out."""

    def __init__(self) -> None:
        self._counts: Counter[Class] = Counter()
        self._places: dict[Class, str] = {}
        self._texts: dict[Class, str] = {}
        self._numbers: dict[Class, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, batch: Batch, labels: Labels) -> NDArray[np.int32]:
        """Count a batch, and number its rows' labels in the order in which they were first met."""
        names = [class_of(text) for text in labels.texts]
        if len(self._numbers.keys() | names) > MAX_CLASSES:
            raise ValueError(
                f"{batch.file}: column {quoted_text(labels.column)} has more than the limit of "
                f"{MAX_CLASSES:,} classes; is it the label?"
            )
        counts = np.bincount(labels.codes, minlength=len(names)).tolist()
        for code, name in enumerate(names):
            if name not in self._numbers:
                row = labels.first_row(code)
                if problem := _unusable(labels.texts[code]):
                    raise batch.fault(row, labels.column, problem)
                self._places[name] = batch.cell_place(row, labels.column)
                self._texts[name] = labels.texts[code]
                self._numbers[name] = len(self._numbers)
            self._counts[name] += counts[code]
        return np.array([self._numbers[name] for name in names], np.int32)[labels.codes]

    def absorb(self, later: "LabelCounts") -> None:
        """Count in the labels that another process met."""
        for name in later._numbers:
            self._numbers.setdefault(name, len(self._numbers))
        if len(self) > MAX_CLASSES:
            raise ValueError(f"the files have more than the limit of {MAX_CLASSES:,} classes")
        self._places, self._texts = later._places | self._places, later._texts | self._texts
        self._counts += later._counts

    def renumbering(self, classes: Classes) -> NDArray[np.int32]:
        """The class number for each of the numbers that `add` gave."""
        return np.array([classes.number(name) for name in self._numbers], np.int32)

    def classes(self) -> Classes:
        """The classes, sorted, but of two the click last. One side of a usual pair implies both."""
        names = list(self._numbers)
        if all(name in _SIDES for name in names) and not (0 in names and -1 in names):
            pair = max(PAIRS, key=lambda pair: sum(name in names for name in pair))
            return Classes(self._texts.get(name, name) for name in pair)
        if len(names) == 1:
            raise ValueError(
                f"every label read is {format_names(names)}, and a model needs two classes; "
                "if the others come later, list them all with `classes=`"
            )
        if odd := self._odd_one():
            name, problem = odd
            raise ValueError(
                f"{self._places[name]}: the label {format_names([name])} {problem}; {_HINT}"
            )
        names.sort()
        if len(names) == 2:
            first, second = (re.sub(r"[\W_]", "", str(name).casefold()) for name in names)
            if _clickiness(first, second) > _clickiness(second, first):
                names.reverse()
        return Classes(self._texts[name] for name in names)

    def _odd_one(self) -> tuple[Class, str] | None:
        """A label that is more likely a slip than a class, and why."""
        ranked = [name for name, _ in self._counts.most_common()]
        spellings: dict[str, Class] = {}
        for name in ranked:
            if type(name) is not type(ranked[0]):
                return (
                    name,
                    f"is not of the same kind as the others, such as {format_names(ranked[:1])}",
                )
            if (other := spellings.setdefault(str(name).casefold(), name)) != name:
                return name, f"differs from {format_names([other])} only in case"
        for pair in PAIRS:
            others = [name for name in ranked if name not in pair]
            rows = sum(self._counts[name] for name in others)
            if len(others) == len(ranked) - 2 and rows <= min(2, self._counts.total() // 20):
                return others[0], f"is a stray among the labels {format_names(pair)}"
        return None
