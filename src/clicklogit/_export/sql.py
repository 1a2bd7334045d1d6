"""The table of weights as one query, in what PostgreSQL and DuckDB have in common."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, count
from typing import Any

import numpy as np

from .._features import Column
from .._glm import Floats, Ints
from .._kernels.cells import Kind
from .._model import class_columns
from . import spelling
from .program import Maybe, Program, Step
from .table import Value, WeightTable

_SIGNS = {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Less": "<", "GreaterOrEqual": ">="}
_SIGNS |= {"Equal": "=", "And": "AND", "Or": "OR"}
_FORMS = {name: f"({{}} {sign} {{}})" for name, sign in _SIGNS.items()} | {
    "Where": "CASE WHEN {} THEN {} ELSE {} END",
    "Min": "least({}, {})",
    "Max": "greatest({}, {})",
    "Abs": "abs({})",
    "Log": "ln({})",
    "Floor": "floor({})",
    "Mod": "mod({}, {})",
    "Quotient": "(({0} - mod({0}, {1})) / {1})::int8",  # DuckDB divides integers as doubles
    "Integer": "({})::int8",
    "Single": "({})::float4::float8",
}
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,6})?)?"
_LOCAL = f"{spelling.DATE}(?:[T ]{_CLOCK})?"
_ZONED = f"{spelling.DATE}[T ]{_CLOCK}(?:Z| UTC|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)"
_EXACT = 2**53
# Both databases have limits of their own a little beyond these.
_MOST_JOINS, _MOST_STEPS = 900, 1600


def query(table: WeightTable) -> str:
    return _Query(table).text()


class _Query(Program):
    """Each cell is cast to text and read from there, so a column may have any type.

    Named steps are the columns of a lateral subquery, which keeps them out of the result.
    """

    def __init__(self, table: WeightTable) -> None:
        super().__init__(table)
        self._steps: list[tuple[str, Step]] = []
        self._joins: list[str] = []
        self._cell, self._number = cache(self._read), cache(self._read_number)
        self._written = cache(self._read_instant)

    def text(self) -> str:
        table = self.table
        parts = [[_constant(each)] for each in table.intercept.tolist()]
        if table.offset is not None:
            parts[0].append(self._offset(Column(table.offset, "number")).code)
        for x, weights in self.linear_parts():
            for own, weight in zip(parts, weights.tolist(), strict=True):
                own.append((x * weight).code)
        for keyed in self.keyed_parts():
            for own, found in zip(parts, self._weights(*keyed), strict=True):
                own.append(found)
        if len(self._joins) > _MOST_JOINS or max(len(self._steps), len(parts)) > _MOST_STEPS:
            raise ValueError(
                f"the query would have {len(self._joins):,} joins and {len(self._steps):,} steps, "
                f"and the limits are {_MOST_JOINS:,} and {_MOST_STEPS:,}; export to .onnx"
            )
        scores, sources = list(map(_sum, parts)), ["FROM impressions"]
        if self._steps:
            layers: list[list[str]] = [[] for _ in range(1 + max(s.depth for _, s in self._steps))]
            for name, step in self._steps:
                layers[step.depth].append(f"{step.code} AS {name}")
            sources.append(_lateral("cells", layers))
        sources += self._joins
        # PostgreSQL's exp fails where it would give 0 or infinity.
        if len(scores) == 1:
            results = [f"1 / (1 + exp(least(700, greatest(-700, -{scores[0]}))))"]
        else:
            each = range(len(scores))
            top = f"greatest({', '.join(f'score_{k}' for k in each)})"
            layers = [[f"{scores[k]} AS score_{k}" for k in each], [f"{top} AS top"]]
            layers.append([f"exp(greatest(-700, score_{k} - top)) AS odds_{k}" for k in each])
            layers.append([f"{_sum([f'odds_{k}' for k in each])} AS total"])
            sources.append(_lateral("scores", layers))
            results = [f"scores.odds_{k} / scores.total" for k in each]
        names = map(_quoted, class_columns("probability", table.classes))
        chosen = (f"{result} AS {name}" for result, name in zip(results, names, strict=True))
        return "\n".join([",\n  ".join(["SELECT impressions.*", *chosen]), *sources, ""])

    def apply(self, name: str, *operands: Any) -> Step:
        return self._step(_FORMS[name], *operands)

    def _step(self, form: str, *operands: Any) -> Step:
        codes = (each.code if isinstance(each, Step) else _constant(each) for each in operands)
        depth = max(each.depth for each in operands if isinstance(each, Step))
        return Step(self, form.format(*codes), depth)

    def named(self, step: Step) -> Step:
        name = f"step_{len(self._steps)}"
        self._steps.append((name, step))
        return Step(self, f"cells.{name}", step.depth + 1)

    def _matches(self, text: Step, pattern: str) -> Step:
        return self._step("({} ~ {})", text, f"^(?:{pattern})$")

    def _failure(self, column: Column, text: Step) -> Step:
        """A cast that stops the query, and whose message shows the cell."""
        return self._step("({} || {})::int8::text", f"cannot read column {column.name}: ", text)

    def _has_instants(self, column: Column) -> bool:
        own = (values for each, values in self.table.values.items() if each.column == column.name)
        return any(value.kind == Kind.INSTANT for values in own for value in values)

    def _read(self, column: Column) -> Step:
        """The cell as trimmed text: "" if it is missing, and 1 or 0 if it is a truth."""
        given = Step(self, f"impressions.{_quoted(column.name)}")
        text = self._step("coalesce(trim({}::text, {}), '')", given, spelling.SPACES).named()
        plain = text
        if unclear := spelling.unclear_pattern(column, self._has_instants(column)):
            known = self._matches(
                text, f"{spelling.number_pattern(column)}|{_LOCAL}|{_ZONED}|{_CLOCK}"
            )
            refused = self._matches(text, unclear).choose(self._failure(column, text), text)
            plain = known.choose(text, refused)
        cases = "".join(f" WHEN '{word}' THEN '{n}'" for word, n in spelling.truths(column).items())
        plain = self._step(f"CASE lower({{}}){cases} ELSE {{}} END", text, plain)
        listed = ", ".join(["{}"] * len(spelling.MISSING))
        return self._step(f"{{}} IN ({listed})", text, *spelling.MISSING).choose("", plain).named()

    def _read_number(self, column: Column) -> Maybe:
        text = self._cell(column)
        is_number = self._matches(text, spelling.number_pattern(column))
        number = self._step("CASE WHEN {} THEN {}::float8 END", is_number, text).named()
        return Maybe(self._step("({} IS NOT NULL)", number), number)

    def number(self, column: Column) -> Maybe:
        return self._number(column)

    def _offset(self, column: Column) -> Step:
        there, number = self.number(column)
        failure = self._step("{}::float8", self._failure(column, self._cell(column)))
        return (there & (number.then("Abs") < np.inf)).choose(number, failure).named()

    def whole(self, column: Column) -> Maybe:
        text = self._cell(column)
        there = self._matches(text, "[+]?0*(?:[0-9]{1,18}|[1-8][0-9]{18})(?:[.]0*)?").named()
        return Maybe(
            there, there.choose(self._step("split_part({}, '.', 1)::int8", text), 0).named()
        )

    def _read_instant(self, column: Column) -> Maybe:
        text, cases = self._cell(column), {_LOCAL: "{}::timestamp", _ZONED: "{}::timestamptz"}
        if column.rule()["times"]:
            cases[_CLOCK] = "('1970-01-01 ' || {})::timestamp"
        instant = Step(self, "NULL")
        for pattern, cast in cases.items():
            micros = self._step(f"round(extract(epoch FROM {cast}) * 1000000)::int8", text)
            instant = self._matches(text, pattern).choose(micros, instant)
        instant = instant.named()
        return Maybe(self._step("({} IS NOT NULL)", instant), instant)

    def written_instant(self, column: Column) -> Maybe:
        return self._written(column)

    def value_code(self, column: Column, values: list[Value], instant: Maybe | None) -> Step:
        if not instant and self._has_instants(column):
            instant = self.written_instant(column)
        key = self._cell(column)
        if any(Kind.TEXT != value.kind != Kind.INSTANT for value in values):
            key = self._plainest(column, key)
        if instant:  # no trimmed text begins with a space
            key = instant.there.choose(self._step("' ' || {}::text", instant.value), key)
        codes = {"": 0} | {text: k for k, value in enumerate(values, 1) for text in _keys(value)}
        if any("\0" in text for text in codes):
            raise ValueError(f"column {column.name!r} holds a zero byte, which SQL cannot express")
        separator = _spare("".join(codes))
        texts = f"unnest(string_to_array({_literal(separator.join([*codes, ' ']))}, '{separator}'))"
        numbers = _unnested([*codes.values(), 0], "int8")
        (found,) = self._join(key.named(), texts, [numbers])
        return Step(self, f"coalesce({found}, {len(values) + 1})")

    def _plainest(self, column: Column, text: Step) -> Step:
        """One spelling for each number."""
        x = self._step("{}::float8", text)
        key = self._step("{}::text", x)
        if column.zeros:
            zeros = self._step("substr({0}, length(rtrim({0}, '0')) + 1)", text)
            key = self._step("{} || {}", key, self._matches(text, ".*[eE].*").choose("", zeros))
        small = x.then("Abs") < float(_EXACT)
        key = (small & x.equals(x.then("Floor"))).choose(self._step("{}::int8::text", x), key)
        if column.role == "category":
            key = self._matches(text, spelling.LONG).choose(text, small.choose(key, text))
        key = self._matches(text, spelling.number_pattern(column)).choose(key, text)
        digits = self._step("ltrim(split_part({}, '.', 1), '+-0')", text)
        signed = self._step("CASE left({}, 1) WHEN '-' THEN '-' ELSE '' END || {}", text, digits)
        key = self._matches(text, spelling.INTEGER).choose(
            digits.equals("").choose("0", signed), key
        )
        return self._matches(text, "[1-9][0-9]*").choose(text, key)

    def rank(self, number: Step, edges: Sequence[float]) -> Step:
        def search(first: int, last: int) -> Any:
            middle = (first + last) // 2
            if first == last:
                return first
            return (number < edges[middle]).choose(search(first, middle), search(middle + 1, last))

        return search(0, len(edges)) if edges else Step(self, "0")

    def _weights(self, key: Step, keys: Ints, weights: Floats) -> list[str]:
        """A row's weight for each score: from an array if that is full enough, or by a join."""
        if keys.max() < 4 * len(keys) + 256:
            full = np.zeros((keys.max() + 1, weights.shape[1]))
            full[keys] = weights
            arrays = (
                f"({_array(own)}::float8[])[({key.code} + 1)::int4]" for own in full.T.tolist()
            )
            return [f"coalesce({each}, 0)" for each in arrays]
        columns = [_unnested(own, "float8") for own in weights.T.tolist()]
        found = self._join(key, _unnested(keys.tolist(), "int8"), columns)
        return [f"coalesce({each}, 0)" for each in found]

    def _join(self, key: Step, keys: str, columns: list[str]) -> list[str]:
        """Grouping shows the planner that a key comes once, or its estimates of rows explode."""
        name, each = f"table_{len(self._joins)}", range(len(columns))
        chosen = ", ".join(f"max(found_{k}) AS found_{k}" for k in each)
        listed = "".join(f",\n    {columns[k]} AS found_{k}" for k in each)
        self._joins.append(
            f"LEFT JOIN (SELECT sought, {chosen} FROM (SELECT\n    {keys} AS sought{listed}\n"
            f"  ) AS listed GROUP BY sought) AS {name} ON {name}.sought = {key.code}"
        )
        return [f"{name}.found_{k}" for k in each]


def _keys(value: Value) -> Iterable[str]:
    """The texts that the query may make of a value."""
    if value.kind == Kind.INSTANT:
        return [f" {value.number}"]
    if value.kind not in (Kind.FRACTION, Kind.ROUNDED):
        return sorted(spelling.spellings(value)) if value.kind == Kind.TEXT else [value.text]
    zeros = value.text[len(value.text.rstrip("0")) :] if value.kind == Kind.FRACTION else ""
    printed = {repr(value.number)}
    if abs(value.number) >= 1e15:  # where the two databases print a double differently
        printed.add(np.format_float_scientific(value.number, trim="-").replace("inf", "Infinity"))
    return sorted(each + zeros for each in printed)


def _lateral(name: str, layers: list[list[str]]) -> str:
    """Layers of columns, each of which may use those before. `OFFSET 0` keeps them apart."""
    inner = ""
    for columns in layers:
        chosen = ",\n    ".join(["*", *columns] if inner else columns)
        source = inner and f"\n  FROM {inner}"
        inner = f"(SELECT {chosen}{source} OFFSET 0) AS {name}"
    return f"CROSS JOIN LATERAL {inner}"


def _sum(parts: list[str]) -> str:
    """In halves, since a database limits how deep an expression is."""
    half = len(parts) // 2
    return f"({_sum(parts[:half])}\n  + {_sum(parts[half:])})" if half else parts[0]


def _array(numbers: list[Any]) -> str:
    """As one text, which is parsed many times faster than a list of constants."""
    return f"string_to_array('{' '.join(repr(each or 0) for each in numbers)}', ' ')"


def _unnested(numbers: list[Any], kind: str) -> str:
    return f"unnest({_array(numbers)}::{kind}[])"


def _constant(constant: str | int | float) -> str:
    if isinstance(constant, str):
        return _literal(constant)
    return f"'{constant!r}'::float8" if isinstance(constant, float) else f"{constant}::int8"


def _literal(text: str) -> str:
    """Backslashes and control characters are kept out: a setting or an editor would change them."""
    risky = sorted(each for each in set(text) if each < " " or each == "\\")
    calls = ""
    for character in risky:
        spare = _spare(text)
        text, calls = text.replace(character, spare), f", '{spare}', chr({ord(character)})){calls}"
    return "replace(" * len(risky) + "'" + text.replace("'", "''") + "'" + calls


def _spare(text: str) -> str:
    """A character that the text does not have."""
    used = set(text)
    choices = chain("|~^!@&=", map(chr, count(0xA1)))
    return next(each for each in choices if each not in used and each.isprintable())


def _quoted(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL cannot name the column {name!r}")
    return '"' + name.replace('"', '""') + '"'
