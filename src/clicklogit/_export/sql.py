"""The table of weights as one query, in what PostgreSQL and DuckDB have in common.

Each cell is cast to text, and from there to a number or a time, so a column may have any type.
`_Column` makes the expressions of one column, and `_Column.code` is the way from a transform to its
SQL. `_Query` looks up each term's weights by those codes, and adds them up.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np
import pyarrow as pa

from .._features import COMPACT, Column, Transform, missing_words
from .._kernels.cells import Kind
from .._model import class_columns
from . import matching
from .matching import DATE, MAX_EXACT, MAX_EXACT_SINGLE, IdLookup, TermLookup, ValueCodes
from .table import BUCKET_KINDS, DAY, HOUR, ColumnProfile, WeightTable, white_space

# Both databases have limits of their own a little beyond these.
MAX_JOINS = 900
MAX_STEPS = 1600

_MAX_SINGLE = float(np.finfo(np.float32).max)

_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?"
_LOCAL_TIME = f"{DATE}(?:[T ]{_CLOCK})?"
_ZONED_TIME = f"{DATE}[T ]{_CLOCK}(?:Z| UTC|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)"

# Patterns of the names that either database gives its types.
_SINGLE_TYPES = "float|real"
_FLOAT_TYPES = f"{_SINGLE_TYPES}|double.*"
_TEXT_TYPES = "varchar|text|character.*|enum.*"
_BYTES_TYPES = "blob|bytea"
_UNREADABLE_TYPES = "interval|money|bit.*|record|struct.*|map.*|.*]"
# Types that a database may guess for a text file, each with the texts that it then changes.
_LOSSY_TYPES = {
    "boolean": re.compile("(?i)yes|no|t|f"),
    "bigint": re.compile("(?i)0[xb][0-9a-f]+"),
    _FLOAT_TYPES: re.compile("(?i)[-+]?[0-9]*[.]?[0-9]+(e[-+]?[0-9]+)?"),
    "date|time.*": re.compile("[0-9]+[-/.:][0-9].*"),
}
_READ_AS_TEXT = "read the column as text, in DuckDB with all_varchar = true"


def write_query(table: WeightTable, other_names: Iterable[str]) -> str:
    """`other_names` are those of training's columns, whether or not the model reads them."""
    outputs = class_columns("probability", table.classes)
    inputs = [*table.inputs, *([] if table.offset is None else [table.offset])]
    _check_names(inputs, outputs, other_names)
    for name, column in table.inputs.items():
        _check_durations(column, table.profiles[name])
    return _Query(table).text(outputs)


def _check_names(inputs: list[str], outputs: list[str], other_names: Iterable[str]) -> None:
    """DuckDB ignores case even in quoted names, and takes the first column that matches."""
    used = {name.lower(): name for name in [*outputs, *inputs]}
    for name in inputs:
        if name.lower() in map(str.lower, outputs):
            raise ValueError(
                f"the model reads column {name!r}, which is also the name of the query's result; "
                "rename that column and train again"
            )
    for name in [*inputs, *outputs, *other_names]:
        twin = used.get(name.lower(), name)
        if twin != name and (twin in inputs or name in outputs):
            raise ValueError(
                f"the names {name!r} and {twin!r} differ only in case, so a database would take "
                "one for the other; rename one of them and train again"
            )


def _check_durations(column: Column, profile: ColumnProfile) -> None:
    """DuckDB reads a Parquet duration as a count of ticks, whose unit the query cannot see."""
    has_durations = any(map(pa.types.is_duration, profile.types))
    if has_durations or (column.format == "duration" and not profile.types):
        raise ValueError(
            f"column {column.name!r} holds durations, which SQL must get as numbers of seconds; "
            "convert it, both in the table `impressions` and in the rows given with `data=`"
        )


class _Query:
    """Collects the named steps and the joins that the probabilities need.

    The steps are the columns of a lateral subquery, which keeps them out of the result.
    """

    def __init__(self, table: WeightTable) -> None:
        self.table = table
        self._layers: list[list[str]] = []
        self._layer_of: dict[str, int] = {}
        self._joins: list[str] = []
        self.columns = {
            name: (_Derived if column.is_derived else _Column)(self, column)
            for name, column in table.columns.items()
        }
        self._codes: dict[Transform, str] = {}

    def text(self, outputs: list[str]) -> str:
        scores = self._scores()
        sources = ["FROM impressions"]
        if self._layers:
            sources.append(_lateral("cells", self._layers))
        sources += self._joins
        # PostgreSQL's exp fails where it would give 0 or infinity.
        if len(scores) == 1:
            results = [f"1 / (1 + exp(least(700, greatest(-700, -{scores[0]}))))"]
        else:
            sources.append(_lateral("scores", _softmax_layers(scores)))
            results = [f"scores.odds_{k} / scores.total" for k in range(len(scores))]
        names = [_quote_name(name) for name in outputs]
        selected = [f"{result} AS {name}" for result, name in zip(results, names, strict=True)]
        lines = [
            ",\n  ".join(["SELECT impressions.*", *selected]),
            *sources,
            "/* If a name here is ambiguous, impressions has that column already: rename it. */",
            f"CROSS JOIN (SELECT {', '.join(f'0 AS {name}' for name in names)}) AS result",
            f"WHERE {_sum(names)} = 0",
        ]
        return "\n".join(lines) + "\n"

    def add_step(self, expression: str) -> str:
        """Name an expression, so that it is worked out once, a layer after the steps it uses."""
        name = f"step_{len(self._layer_of)}"
        used = re.findall(r"step_[0-9]+", expression)
        layer = 1 + max((self._layer_of.get(step, -1) for step in used), default=-1)
        self._layer_of[name] = layer
        if layer == len(self._layers):
            self._layers.append([])
        self._layers[layer].append(f"{expression} AS {name}")
        return f"cells.{name}"

    def add_join(self, key: str, keys: str, columns: list[str]) -> list[str]:
        """Look `key` up in the array `keys`, and give its item of each array, or else NULL."""
        table = f"table_{len(self._joins)}"
        names = [f"found_{k}" for k in range(len(columns))]
        arrays = zip([keys, *columns], ["sought", *names], strict=True)
        listed = ",\n    ".join(f"unnest({array}) AS {name}" for array, name in arrays)
        # Grouping shows the planner that a key comes once, or its estimates of rows explode.
        grouped = ", ".join(f"max({name}) AS {name}" for name in names)
        self._joins.append(
            f"LEFT JOIN (SELECT sought, {grouped} FROM (SELECT\n    {listed}\n"
            f"  ) AS listed GROUP BY sought) AS {table} ON {table}.sought = {key}"
        )
        return [f"{table}.{name}" for name in names]

    def _scores(self) -> list[str]:
        """The log odds, or with many classes each class's score."""
        table = self.table
        # Each addend has an expression for each score.
        addends = [[_double(weight) for weight in table.intercept]]
        if table.offset is not None:
            addends.append([_Column(self, Column(table.offset, "number")).offset()])
        for transform, weights in table.linear.items():
            x = self.columns[transform.column].linear(transform)
            addends.append([f"{x} * {_double(weight)}" for weight in weights])
        for lookup in matching.term_lookups(table):
            addends.append([f"coalesce({weight}, 0)" for weight in self._look_up(lookup)])
        n_steps = max(len(self._layer_of), 2 * len(table.intercept))  # in `cells` or `scores`
        if len(self._joins) > MAX_JOINS or n_steps > MAX_STEPS:
            raise ValueError(
                f"the query would have {len(self._joins):,} joins and {n_steps:,} steps, "
                f"and the limits are {MAX_JOINS:,} and {MAX_STEPS:,}; export to .onnx"
            )
        return [f"({_sum(parts)})" for parts in zip(*addends, strict=True)]

    def _look_up(self, lookup: TermLookup) -> list[str]:
        """A row's weight for each score: from an array if that is full enough, or by a join."""
        key = self.make_key(lookup)
        if lookup.averaged and len(lookup.transforms) > 1:
            is_missing = " OR ".join(f"{self._code(each)} = 0" for each in lookup.averaged)
            key = _case({is_missing: "0"}, key)
        if lookup.keys.max() < 4 * len(lookup.keys) + 256:
            by_key = np.zeros((lookup.keys.max() + 1, lookup.weights.shape[1]))
            by_key[lookup.keys] = lookup.weights
            return [f"({_array(w, 'float8')})[({key} + 1)::int4]" for w in by_key.T.tolist()]
        weights = [_array(column, "float8") for column in lookup.weights.T.tolist()]
        return self.add_join(key, _array(lookup.keys.tolist(), "int8"), weights)

    def make_key(self, lookup: TermLookup | IdLookup) -> str:
        key = self._code(lookup.transforms[0])
        for transform, base in zip(lookup.transforms[1:], lookup.bases[1:], strict=True):
            key = f"({key}::int8 * {base} + {self._code(transform)})"
        return key

    def _code(self, transform: Transform) -> str:
        if transform not in self._codes:
            self._codes[transform] = self.columns[transform.column].code(transform)
        return self._codes[transform]


class _Column:
    """The expressions that read one column. Each is NULL where the cell is not of its kind."""

    def __init__(self, query: _Query, column: Column) -> None:
        self._query, self._column = query, column
        self._source = f"impressions.{_quote_name(column.name)}"

    def code(self, transform: Transform) -> str:
        """The transform's code for the cell; see `TermWeights`."""
        if transform.kind == "value":
            return self._value_code(transform)
        if transform.kind in BUCKET_KINDS:
            code = self._bucket_code(transform)
        elif transform.kind == "hour":
            code = f"extract(hour FROM {self._time})::int4 + 1"
        else:
            code = f"extract(isodow FROM {self._time})::int4"
        return self._query.add_step(f"coalesce({code}, 0)")

    def linear(self, transform: Transform) -> str:
        x = _clamp(self._single, transform.low, transform.high)
        if transform.logarithm:
            x = f"ln({x} + {_double(transform.shift)})"
        x = f"({x} - {_double(transform.centre)}) / {_double(transform.scale)}"
        return self._query.add_step(_case({f"{self._single} IS NULL": "0"}, x))

    def offset(self) -> str:
        x = self._number
        is_wrong = f"{x} IS NULL OR abs({x}) = {_double(math.inf)}"
        refusal = self._refuse({is_wrong: "an offset must be a finite number"}, "float8")
        return self._query.add_step(f"coalesce({refusal}, {x})")

    def _refuse(self, advice: dict[str, str], sql_type: str) -> str:
        """NULL, unless one of the conditions holds. Then it stops the query with that advice.

        The databases have no `error` function in common, but a failed cast shows its text.
        """
        start = _literal(f"clicklogit cannot read column {self._column.name}: ")
        cell = f"coalesce({self._source}::text, 'NULL')"
        messages = {
            condition: f"{start} || {cell} || {_literal(f' ({text})')}"
            for condition, text in advice.items()
        }
        return f"({_case(messages)})::int8::{sql_type}"

    def _has_type(self, pattern: str) -> str:
        return _matches(f"pg_typeof({self._source})::text", pattern)

    @cached_property
    def _text(self) -> str:
        """The cell as trimmed text without its unit, in which a boolean is 1 or 0."""
        column = self._column
        text = f"trim({self._source}::text, {_literal(white_space(column))})"
        if column.unit:
            unit = re.escape(column.unit)
            amount = "(-?[0-9][0-9.]*)"
            text = _replace(text, f"^{unit} ?{amount}$|^{amount} ?{unit}$", r"\1\2")
        text = self._query.add_step(text)
        missing = ", ".join(map(_literal, sorted(missing_words(column))))
        booleans = matching.boolean_words(column).items()
        branches = " ".join(f"WHEN '{word}' THEN '{number}'" for word, number in booleans)
        plain = f"CASE lower({text}) {branches} ELSE {text} END"
        checked = f"coalesce({self._refuse(self._find_problems(text), 'text')}, {plain})"
        return self._query.add_step(_case({f"{text} NOT IN ({missing})": checked}))

    def _find_problems(self, text: str) -> dict[str, str]:
        """Each condition under which a cast would misread the text, with advice."""
        column = self._column
        is_escaped = f"{self._has_type(_BYTES_TYPES)} AND strpos({text}, chr(92)) > 0"
        problems = {
            self._has_type(_UNREADABLE_TYPES): "make it text, a number or a time",
            is_escaped: "decode its bytes to text",
        }
        if lossy_types := self._lossy_types():
            problems[self._has_type(lossy_types)] = _READ_AS_TEXT
        if column.refuses_rounded:
            problems[_matches(text, matching.ROUNDED_ID)] = "this id has lost digits"
        if column.format == "decimal-comma":
            has_point = f"{self._has_type(_TEXT_TYPES)} AND strpos({text}, '.') > 0"
            problems[has_point] = "convert it to a number"
        if formatted := matching.formatted_pattern(column):
            times = [_LOCAL_TIME, _ZONED_TIME, _CLOCK] if column.reads_times else []
            plain = "|".join([matching.number_pattern(column), *times])
            is_formatted = f"{_matches(text, formatted)} AND NOT {_matches(text, plain)}"
            problems[is_formatted] = f"convert it to {'ISO 8601 text' if times else 'a number'}"
        return problems

    def _lossy_types(self) -> str:
        """The types that would change what the column's text means, if a database guessed them."""
        table, column = self._query.table, self._column
        if column.name not in table.profiles or not table.profiles[column.name].has_text:
            return ""
        if column.format in ("day-first", "month-first") or column.has_time_pattern:
            return "date|time.*"
        kinds = (Kind.TEXT, Kind.FRACTION) if column.decimals_are_text else (Kind.TEXT,)
        texts = [value.text for value in table.values.get(column.name, []) if value.kind in kinds]
        lossy = [types for types, form in _LOSSY_TYPES.items() if any(map(form.fullmatch, texts))]
        return "|".join(lossy)

    @cached_property
    def _number(self) -> str:
        is_number = _matches(self._text, matching.number_pattern(self._column))
        if self._column.role == "category":
            is_long = _matches(self._text, matching.LONG_DECIMAL)
            is_number += f" AND (NOT {is_long} OR {_matches(self._text, matching.INTEGER)})"
        return self._query.add_step(_case({is_number: f"{self._text}::float8"}))

    @cached_property
    def _single(self) -> str:
        return self._query.add_step(_round_to_single(self._number))

    @cached_property
    def _value_number(self) -> str:
        """The number as it is matched with values; see `ValueCodes`."""
        x = self._number
        if self._column.hashes_digits:
            return x
        is_exact = f"{x} = floor({x}) AND NOT {self._has_type(_SINGLE_TYPES)}"
        return self._query.add_step(_case({is_exact: x}, _round_to_single(x)))

    def _plain_digits(self, x: str) -> str:
        """The text, but if its number `x` is whole, in the plainest spelling."""
        is_small = f"{x} = floor({x}) AND abs({x}) < {MAX_EXACT}"
        stripped = _replace(self._text, "^[+]?(-?)0*([1-9][0-9]*)(?:[.]0*)?$", r"\1\2")
        cases = {f"{x} IS NULL": self._text, is_small: f"{x}::int8::text"}
        return self._query.add_step(_case(cases, stripped))

    def _bucket_code(self, transform: Transform) -> str:
        edges = matching.single_edges(transform)

        def search(first: int, last: int) -> str:
            if first == last:
                return str(first + 1)
            middle = (first + last) // 2
            is_below = f"{self._single} < {_double(edges[middle])}"
            return _case({is_below: search(first, middle)}, search(middle + 1, last))

        return _case({f"{self._single} IS NOT NULL": search(0, len(edges))})

    @cached_property
    def _time(self) -> str:
        """The cell as a timestamp in UTC."""
        column, text = self._column, self._text
        if column.format in COMPACT:
            text = self._compact_as_iso()
        # PostgreSQL would round nanoseconds, perhaps into the next hour.
        cut = _replace(text, "([.][0-9]{6})[0-9]+", r"\1")
        last_day = f"(left({text}, 8) || '01')::date + interval '1 month' - interval '1 day'"
        is_past_month = f"substr({text}, 9, 2)::int4 > extract(day FROM {last_day})"
        cases = {
            _case({_matches(text, f"{DATE}.*"): is_past_month}): "NULL",
            _matches(text, _LOCAL_TIME): f"{cut}::timestamp",
            _matches(text, _ZONED_TIME): f"({cut}::timestamptz AT TIME ZONE 'UTC')",
        }
        if column.reads_times:
            cases[_matches(text, _CLOCK)] = f"('1970-01-01 ' || {cut})::timestamp"
            if column.format == "spreadsheet":
                days = self._number
                seconds = f"round(({days} - {matching.SPREADSHEET_1970}) * 86400)"
                cases[f"{days} >= 0 AND {days} < {matching.MAX_SPREADSHEET_DAYS}"] = _utc(seconds)
            elif column.format not in COMPACT:
                cases[f"{self._number} IS NOT NULL"] = self._unix_time()
        return self._query.add_step(_case(cases))

    @cached_property
    def microseconds(self) -> str:
        """The time since 1970, as a double."""
        return self._query.add_step(f"round(extract(epoch FROM {self._time})::float8 * 1000000)")

    @property
    def is_missing(self) -> str:
        return f"{self._text} IS NULL"

    def _unix_time(self) -> str:
        x = self._number
        units = {
            f"abs({x}) < {_double(matching.MAX_UNIX_SECONDS * ticks)}": _double(ticks)
            for ticks in matching.UNIX_TICKS_A_SECOND
        }
        is_no_time = f"{x} > 0 AND {x} < {_double(matching.MIN_UNIX_SECONDS)}"
        seconds = f"{x} / {_case({is_no_time: 'NULL'} | units)}"
        # A whole number counts to the microsecond, and any other to the millisecond.
        cases = {
            _matches(self._text, "[0-9]{18,19}"): f"left({self._text}, -3)::float8 / 1000000",
            f"{x} = floor({x}) AND {x} >= 0 AND {x} < {MAX_EXACT}": seconds,
        }
        return _utc(_case(cases, f"floor({seconds} * 1000) / 1000"))

    def _compact_as_iso(self) -> str:
        """The text, with a number such as 14102100 rewritten as 2014-10-21 00:00:00.000."""
        digits = self._plain_digits(self._number)
        width = len(self._column.format) + len("hhmmss")
        length = f"length({digits})::int4"
        # A number has lost its leading zero, and may stop after the day, the hour or the minute.
        even = f"lpad({digits}, {length} + mod({length}, 2), '0')"
        cases = {
            f"{length} <= {width}": f"rpad({even}, {width + 3}, '0')",
            f"{length} IN ({width + 2}, {width + 3})": f"lpad({digits}, {width + 3}, '0')",
        }
        full = _case(cases)
        if self._column.format == "yymmdd":
            full = self._query.add_step(full)
            century = _case({f"left({full}, 2) < '69'": "'20'"}, "'19'")
            full = f"({century} || {full})"
        iso = _replace(full, "(....)(..)(..)(..)(..)(..)(...)", r"\1-\2-\3 \4:\5:\6.\7")
        return self._query.add_step(_case({f"{self._number} IS NULL": self._text}, iso))

    def _value_code(self, transform: Transform) -> str:
        """The first of several ways to find the code that does not give NULL."""
        column, codes = self._column, ValueCodes.of(self._query.table, transform)
        ways = [_case({self.is_missing: "0"})]
        if transform.edges:
            ways.append(self._query.add_step(self._bucket_code(transform)))
        elif is_inexact := self._is_inexact_float(codes):
            ways.append(self._refuse({is_inexact: _READ_AS_TEXT}, "int4"))
        if codes.times:
            times = {str(np.datetime64(time, "us")): code for time, code in codes.times.items()}
            found = f"coalesce({self._find(self._time, times, 'timestamp')}, {codes.unseen})"
            ways.append(_case({f"{self._time} IS NOT NULL": found}))
        if codes.texts:
            if any("\0" in text for text in codes.texts):
                raise ValueError(f"column {column.name!r} holds a zero byte, which SQL forbids")
            key = self._plain_digits(self._value_number) if codes.integers else self._text
            ways.append(self._find(key, codes.texts, "text"))
        if codes.floats:
            ways.append(self._find(self._value_number, codes.floats, "float8"))
        if codes.doubtful:
            advice = "write it as training's data did; text in NFC, and times in ISO 8601"
            ways.append(self._refuse({_matches(self._text, codes.doubtful): advice}, "int4"))
        return f"coalesce({', '.join(ways)}, {codes.unseen})"

    def _is_inexact_float(self, codes: ValueCodes) -> str | None:
        """Whether the cell is a float whose text may not show the value that `predict` reads."""
        if not (codes.integers or codes.floats):
            return None
        column, size = self._column, f"abs({self._number})"
        is_single = self._has_type(_SINGLE_TYPES)
        conditions = []
        if column.refuses_rounded or codes.has_long_integers:
            is_integer = _matches(self._text, matching.INTEGER)
            is_float = f"({self._has_type(_FLOAT_TYPES)} OR NOT {is_integer})"
            conditions.append(f"{size} BETWEEN {MAX_EXACT} AND {_double(1e308)} AND {is_float}")
        if column.refuses_rounded or column.hashes_digits:
            conditions.append(f"{is_single} AND {size} >= {MAX_EXACT_SINGLE}")
        if column.hashes_digits and codes.floats:  # DuckDB prints some with a digit too many
            has_eight_digits = _matches(self._text, "[-0.]*[1-9](?:[.]?[0-9]){6,}[.]?[1-9].*")
            conditions.append(f"{is_single} AND {has_eight_digits}")
        return " OR ".join(conditions) or None

    def _find(self, key: str, codes: Mapping[Any, int], sql_type: str) -> str:
        keys = _text_array(list(codes)) if sql_type == "text" else _array(codes, sql_type)
        (code,) = self._query.add_join(key, keys, [_array(codes.values(), "int4")])
        return code


class _Derived(_Column):
    """A derived column, as `_kernels/derived.pxd` defines it.

    A step cannot use a join, so what comes from an id's history is written out in place.
    """

    def code(self, transform: Transform) -> str:
        history = self._query.table.history
        if history is None or not self._column.reads_history:
            return super().code(transform)
        time, *ids = self._inputs
        lag = f"{time.microseconds} - {_double(history.time)}"
        has_history = f"{lag} BETWEEN 0 AND {_double(history.max_lag)}"
        is_present = " AND ".join([has_history, *(f"NOT {column.is_missing}" for column in ids)])
        return _case({self._query.add_step(f"({is_present})"): self._bucket_code(transform)}, "0")

    @property
    def _inputs(self) -> list[_Column]:
        return [self._query.columns[name] for name in self._column.inputs]

    @cached_property
    def _single(self) -> str:
        query, measure, time = self._query, self._column.measure, self._inputs[0].microseconds

        def measure_since(start: str, unit: int) -> str:
            return f"(({time} - {start}) / {_double(unit)})::float4::float8"

        if measure == "difference":
            return query.add_step(measure_since(self._inputs[1].microseconds, DAY))
        assert query.table.history is not None
        if measure == "lag":
            return query.add_step(measure_since(_double(query.table.history.time), HOUR))
        lookup = IdLookup.of(query.table, self._column)
        keys = _array(lookup.keys.tolist(), "int8")
        numbers = _array(lookup.numbers.tolist(), "float8")
        (found,) = query.add_join(query.make_key(lookup), keys, [numbers])
        known = measure_since(found, HOUR) if measure == "age" else found
        return f"coalesce({known}, {_double(lookup.unknown)})"


def _case(cases: Mapping[str, str], otherwise: str = "NULL") -> str:
    branches = " ".join(f"WHEN {condition} THEN {value}" for condition, value in cases.items())
    return f"CASE {branches} ELSE {otherwise} END"


def _matches(text: str, pattern: str) -> str:
    return f"({text} ~ {_literal(f'(?s)^(?:{pattern})$')})"


def _replace(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {_literal(pattern)}, {_literal(replacement)})"


def _round_to_single(x: str) -> str:
    """A cast to float32 fails where it would give 0 or infinity."""
    cases = {
        f"abs({x}) <= {_double(2.0**-150)}": "0",
        f"abs({x}) > {_double(_MAX_SINGLE)}": f"sign({x}) * {_double(math.inf)}",
    }
    return _case(cases, f"{x}::float4::float8")


def _utc(seconds: str) -> str:
    return f"(to_timestamp({seconds}) AT TIME ZONE 'UTC')"


def _clamp(x: str, low: float, high: float) -> str:
    return f"least(greatest({x}, {_double(low)}), {_double(high)})"


def _sum(parts: Sequence[str]) -> str:
    """In halves, since a database limits how deep an expression is."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return f"({_sum(parts[:half])}\n  + {_sum(parts[half:])})"


def _softmax_layers(scores: list[str]) -> list[list[str]]:
    classes = range(len(scores))
    return [
        [f"{scores[k]} AS score_{k}" for k in classes],
        [f"greatest({', '.join(f'score_{k}' for k in classes)}) AS top"],
        [f"exp(greatest(-700, score_{k} - top)) AS odds_{k}" for k in classes],
        [f"{_sum([f'odds_{k}' for k in classes])} AS total"],
    ]


def _lateral(name: str, layers: list[list[str]]) -> str:
    """Layers of columns, each of which may use those before. `OFFSET 0` keeps them apart."""
    first, *others = (",\n    ".join(columns) for columns in layers)
    subquery = f"(SELECT {first} OFFSET 0) AS {name}"
    for columns in others:
        subquery = f"(SELECT *,\n    {columns}\n  FROM {subquery} OFFSET 0) AS {name}"
    return f"CROSS JOIN LATERAL {subquery}"


def _double(number: float) -> str:
    return f"'{float(number)!r}'::float8"


def _array(items: Iterable[Any], sql_type: str) -> str:
    """Items without spaces, as one text, which is parsed many times faster than a list."""
    return f"string_to_array('{' '.join(str(item or 0) for item in items)}', ' ')::{sql_type}[]"


def _text_array(texts: list[str]) -> str:
    separator = _spare_character("".join(texts))
    return f"string_to_array({_literal(separator.join(texts))}, '{separator}')"


def _literal(text: str) -> str:
    """Backslashes and control characters are kept out: a setting or an editor would change them."""
    replacements = []
    for character in sorted(set(text)):
        if character < " " or character == "\\":
            spare = _spare_character(text)
            text = text.replace(character, spare)
            replacements.append((spare, ord(character)))
    literal = "'" + text.replace("'", "''") + "'"
    for spare, code_point in reversed(replacements):
        literal = f"replace({literal}, '{spare}', chr({code_point}))"
    return literal


def _spare_character(text: str) -> str:
    """A character that the text does not have."""
    used = set(text)
    choices = chain("|~^!@&=", map(chr, count(0xA1)))
    return next(choice for choice in choices if choice not in used and choice.isprintable())


def _quote_name(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL cannot name the column {name!r}")
    return '"' + name.replace('"', '""') + '"'
