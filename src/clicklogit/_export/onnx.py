"""The table of weights as an ONNX graph.

Each column is an input whose type does the parsing; `_choose_input` picks it. `_Column` makes the
nodes of one column, and `_Column.code` is the way from a transform to its nodes. `write_graph`
looks up each term's weights by those codes, and adds them up. A graph cannot raise an error, so a
row with a cell that it must refuse gets NaN.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from itertools import count, product
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa
from onnx import TensorProto, helper, numpy_helper

from .._features import COMPACT, Column, Transform, missing_words
from .._kernels.cells import Kind
from . import matching
from .matching import MAX_EXACT, IdLookup, TermLookup, ValueCodes
from .table import (
    BUCKET_KINDS,
    DAY,
    FIRST_MONDAY,
    HOUR,
    SECOND,
    WHOLE_KINDS,
    ColumnProfile,
    WeightTable,
    white_space,
)

OUTPUT = "probability"
MISSING_INTEGER = -(2**63)

_NUMBER_KINDS = {*WHOLE_KINDS, Kind.FRACTION, Kind.ROUNDED}
# onnxruntime fails a whole batch if it casts a text that is beyond the range of a double.
_OUT_OF_RANGE = ".{100,}|.*[eE][-+]?[0-9]{3}"
# Taken for microseconds, today's time in a coarser unit is below the first, and in a finer above.
_LIKELY_MICROSECONDS = (10**13, 10**18)
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats


class _Input(Enum):
    """A kind of input: its type, and its description in the graph."""

    TEXT = TensorProto.STRING, "text; missing is the empty string"
    INTEGER = TensorProto.INT64, "an integer; missing is -2^63"
    TIME = TensorProto.INT64, "microseconds since 1970 in UTC; missing is -2^63"
    DOUBLE = TensorProto.DOUBLE, "a number; missing is NaN"
    SINGLE = TensorProto.FLOAT, "a number; missing is NaN"


def write_graph(table: WeightTable) -> bytes:
    inputs = {name: _choose_input(table, column) for name, column in table.inputs.items()}
    if table.offset is not None:
        inputs.setdefault(table.offset, _Input.DOUBLE)
    graph = _Graph(inputs)
    scores = _add_up_scores(graph, table)
    n_scores = len(table.intercept)
    probabilities = scores.apply("Sigmoid" if n_scores == 1 else "Softmax")
    if graph.refusals:
        probabilities = reduce(or_, graph.refusals).as_column().where(np.nan, probabilities)
    shape: list[str | int] = ["rows" if inputs else 1]
    if n_scores == 1:
        probabilities = probabilities.apply("Squeeze", [1])
    else:
        shape.append(n_scores)
    times = [name for name, kind in inputs.items() if kind is _Input.TIME]
    return graph.serialise(probabilities, shape, {"classes": table.classes, "times": times})


def _choose_input(table: WeightTable, column: Column) -> _Input:
    """The data's own type or, where its cells are text, the type of what they spell."""
    profile, types = table.profiles[column.name], pa.types
    fits_int64 = profile.largest_integer < 2**63
    if profile.has_only(types.is_timestamp, types.is_date):
        return _Input.TIME
    if profile.has_only(types.is_float32):
        return _Input.SINGLE
    if profile.has_only(types.is_integer, types.is_boolean) and fits_int64:
        return _Input.INTEGER
    if profile.has_only(types.is_floating, types.is_duration) and column.role != "time":
        return _Input.DOUBLE
    if column.role == "time" or (column.role == "open" and Kind.INSTANT in profile.kinds):
        return _choose_time_input(column, profile)

    values = table.values.get(column.name, [])
    has_others = bool(profile.kinds & {Kind.TEXT, Kind.INSTANT})
    is_typed_as_text = profile.has_text and not profile.from_text_file
    if column.needs_rewriting or column.format.endswith("comma"):
        if any(value.kind in (Kind.TEXT, Kind.INSTANT) for value in values):
            raise _mixed_column(column)
    elif column.role == "category" or column.decimals_are_text or has_others or is_typed_as_text:
        return _Input.TEXT
    # Casting a DECIMAL may miss the last bit of the double by which hash 2 matches a fraction.
    if column.hash < 3 and values and profile.has_only(types.is_decimal):
        return _Input.TEXT
    if profile.largest_integer < MAX_EXACT:
        return _Input.DOUBLE
    return _Input.INTEGER if fits_int64 and Kind.FRACTION not in profile.kinds else _Input.TEXT


def _choose_time_input(column: Column, profile: ColumnProfile) -> _Input:
    has_numbers = bool(profile.kinds & _NUMBER_KINDS)
    if Kind.INSTANT in profile.kinds:
        if has_numbers and column.role == "open":
            raise _mixed_column(column)
        return _Input.TIME
    if not has_numbers:
        raise ValueError(
            f"the ONNX input for column {column.name!r} depends on how its times are written; "
            "give some rows that have them with `data=`"
        )
    is_whole = Kind.FRACTION not in profile.kinds and profile.largest_integer < 2**63
    return _Input.INTEGER if is_whole else _Input.DOUBLE


def _mixed_column(column: Column) -> ValueError:
    return ValueError(
        f"column {column.name!r} holds numbers or times among other cells, which one ONNX input "
        "cannot express; clean the column, or train with its role as category"
    )


def _operator(name: str) -> Any:
    return lambda left, right: left.apply(name, right)


@dataclass(frozen=True)
class _Tensor:
    """An input, or a node's output. Operands have one type, so write 1.0 beside a double."""

    graph: "_Graph"
    name: str

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __floordiv__ = _operator("Div")  # of integers that are not negative
    __mod__ = _operator("Mod")  # of integers; as in Python, it has the sign of the divisor
    __lt__ = _operator("Less")
    __le__ = _operator("LessOrEqual")
    __ge__ = _operator("GreaterOrEqual")
    __and__ = _operator("And")
    __or__ = _operator("Or")
    equals = _operator("Equal")

    def __invert__(self) -> "_Tensor":
        return self.apply("Not")

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "_Tensor":
        return self.graph.add_node(operator, self, *others, **attributes)

    def where(self, if_true: Any, if_false: Any) -> "_Tensor":
        return self.apply("Where", if_true, if_false)

    def clamp(self, low: float, high: float) -> "_Tensor":
        return self.apply("Max", float(low)).apply("Min", float(high))

    def as_double(self) -> "_Tensor":
        return self.apply("Cast", to=TensorProto.DOUBLE)

    def as_integer(self) -> "_Tensor":
        return self.apply("Cast", to=TensorProto.INT64)

    def as_column(self) -> "_Tensor":
        return self.apply("Unsqueeze", [1])

    def matches(self, pattern: str) -> "_Tensor":
        return self.apply("RegexFullMatch", pattern=f"(?s){pattern}")

    def look_up(self, codes: Mapping[Any, int], default: int) -> "_Tensor":
        """The keys, of which there is at least one, must have this tensor's type."""
        is_text = isinstance(next(iter(codes)), str)
        return self.apply(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(np.array(list(codes), object if is_text else None)),
            values_tensor=numpy_helper.from_array(np.array(list(codes.values()))),
            default_tensor=numpy_helper.from_array(np.array([default])),
        )


class _Graph:
    """Collects nodes and constants, and the `refusals`, which are true in the rows that get NaN."""

    def __init__(self, inputs: dict[str, _Input]) -> None:
        for name in ("", OUTPUT):
            if name in inputs:
                raise ValueError(f"ONNX cannot have an input named {name!r}; rename that column")
        self.inputs = inputs
        self.refusals: list[_Tensor] = []
        self._names = (f"/{k}" for k in count() if f"/{k}" not in inputs)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._scalars: dict[str, _Tensor] = {}

    def add_node(
        self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any
    ) -> _Tensor:
        """The node's first output."""
        inputs = [self.as_tensor(operand).name for operand in operands]
        outputs = [next(self._names) for _ in range(n_outputs)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return _Tensor(self, outputs[0])

    def as_tensor(self, operand: Any) -> _Tensor:
        if isinstance(operand, _Tensor):
            return operand
        if not isinstance(operand, int | float | str):
            return self._add_constant(np.asarray(operand))
        if repr(operand) not in self._scalars:
            array = np.array(operand, object if isinstance(operand, str) else None)
            self._scalars[repr(operand)] = self._add_constant(array)
        return self._scalars[repr(operand)]

    def _add_constant(self, array: Any) -> _Tensor:
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(array, name))
        return _Tensor(self, name)

    def serialise(self, result: _Tensor, shape: list[str | int], metadata: dict[str, Any]) -> bytes:
        nodes = [*self._nodes, helper.make_node("Identity", [result.name], [OUTPUT])]
        inputs = []
        for name, kind in self.inputs.items():
            element_type, description = kind.value
            inputs.append(helper.make_tensor_value_info(name, element_type, ["rows"], description))
        output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, shape)
        model = helper.make_model_gen_version(
            helper.make_graph(nodes, "clicklogit", inputs, [output], self._constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 4)],
            producer_name="clicklogit",
        )
        texts = {key: json.dumps(value, default=str) for key, value in metadata.items()}
        helper.set_model_props(model, texts)
        return bytes(model.SerializeToString())


def _add_up_scores(graph: _Graph, table: WeightTable) -> _Tensor:
    """The log odds, or with many classes each class's score, as a row for each row."""
    columns = {name: _Column(graph, table, column) for name, column in table.inputs.items()}
    for name, column in table.columns.items():
        if column.is_derived:
            columns[name] = _Derived(graph, table, column, [columns[n] for n in column.inputs])
    scores = graph.as_tensor(table.intercept[None])
    if table.offset is not None:
        scores += _Column(graph, table, Column(table.offset, "number")).offset().as_column()
    for transform, weights in table.linear.items():
        scores += columns[transform.column].linear(transform).as_column() * weights
    for lookup in matching.term_lookups(table):
        codes = {t: columns[t.column].code(t) for t in lookup.transforms}
        scores += _look_up_weights(graph, lookup, codes)
    return scores


def _make_key(lookup: TermLookup | IdLookup, codes: dict[Transform, _Tensor]) -> _Tensor:
    key = codes[lookup.transforms[0]]
    for transform, base in zip(lookup.transforms[1:], lookup.bases[1:], strict=True):
        key = key * base + codes[transform]
    return key


def _look_up_weights(graph: _Graph, lookup: TermLookup, codes: dict[Transform, _Tensor]) -> _Tensor:
    key = _make_key(lookup, codes)
    if lookup.averaged and len(lookup.transforms) > 1:
        is_missing = reduce(or_, [codes[transform].equals(0) for transform in lookup.averaged])
        key = is_missing.where(0, key)
    rows = key.look_up(dict(zip(lookup.keys.tolist(), count(1))), default=0)
    no_weight = np.zeros(lookup.weights.shape[1])
    return graph.add_node("Gather", np.vstack([no_weight, lookup.weights]), rows)


class _Column:
    """The nodes that read one input. A cell that is no number is NaN, and no time is -2^63."""

    def __init__(self, graph: _Graph, table: WeightTable, column: Column) -> None:
        self._graph, self._table, self._column = graph, table, column
        self._input = _Tensor(graph, column.name)
        self._codes: dict[Transform, _Tensor] = {}

    @property
    def _kind(self) -> _Input:
        return self._graph.inputs[self._column.name]

    def code(self, transform: Transform) -> _Tensor:
        """The transform's code for the cell; see `TermWeights`."""
        if transform not in self._codes:
            self._codes[transform] = self._make_code(transform)
        return self._codes[transform]

    def _make_code(self, transform: Transform) -> _Tensor:
        if transform.kind == "value":
            return self._value_code(transform)
        if transform.kind in BUCKET_KINDS:
            return self._bucket_code(transform)
        since_monday = (self._time - FIRST_MONDAY) % (7 * DAY)
        level = since_monday % DAY // HOUR if transform.kind == "hour" else since_monday // DAY
        return self._is_time.where(level + 1, 0)

    def linear(self, transform: Transform) -> _Tensor:
        x = self._single.clamp(transform.low, transform.high)
        if transform.logarithm:
            x = (x + float(transform.shift)).apply("Log")
        return self._is_number.where((x - float(transform.centre)) / float(transform.scale), 0.0)

    def offset(self) -> _Tensor:
        self._refuse(~(self._number.apply("Abs") < math.inf))
        return self._number

    def _refuse(self, condition: _Tensor) -> None:
        self._graph.refusals.append(condition)

    @cached_property
    def _text(self) -> _Tensor:
        """A text input without spaces around it, in which a boolean is 1 or 0."""
        column = self._column
        # Splitting 0 times only trims. The added row keeps one piece there if all cells are empty.
        padded = self._graph.add_node("Concat", np.array(["-"], object), self._input, axis=0)
        pieces = padded.apply("StringSplit", maxsplit=0, n_outputs=2)
        text = pieces.apply("Reshape", [-1]).apply("Slice", [1], [2**62])
        refused = [f"[{white_space(column)}].*", f".*[{white_space(column)}]"]
        if column.refuses_rounded:
            refused.append(matching.ROUNDED_ID)
        self._refuse(text.matches("|".join(refused)))
        if formatted := matching.formatted_pattern(column):
            self._refuse(text.matches(formatted) & ~text.matches(matching.number_pattern(column)))
        for word, number in matching.boolean_words(column).items():
            any_case = "".join(f"[{letter}{letter.upper()}]" for letter in word)
            text = text.matches(any_case).where(str(number), text)
        return text

    @cached_property
    def _number(self) -> _Tensor:
        if self._kind is _Input.TEXT:
            text = self._text
            is_number = text.matches(matching.number_pattern(self._column))
            if self._column.role == "category":
                is_number &= text.matches(matching.INTEGER) | ~text.matches(matching.LONG_DECIMAL)
            out_of_range = is_number & text.matches(_OUT_OF_RANGE)
            self._refuse(out_of_range)
            return (is_number & ~out_of_range).where(text, "NaN").as_double()
        if self._kind is _Input.INTEGER:
            return self._input.equals(MISSING_INTEGER).where(np.nan, self._input.as_double())
        if self._kind is _Input.TIME:
            return self._input.as_double() * np.nan
        return self._input.as_double()

    @cached_property
    def _is_number(self) -> _Tensor:
        return ~self._number.apply("IsNaN")

    @cached_property
    def _single(self) -> _Tensor:
        """The number rounded to float32."""
        return self._number.apply("Cast", to=TensorProto.FLOAT).as_double()

    @cached_property
    def _natural(self) -> _Tensor:
        """The number as an int64 if it is exact, whole and not negative, or else -1."""
        if self._kind is _Input.INTEGER:
            return (self._input < 0).where(-1, self._input)
        x = self._number
        is_natural = (x >= 0.0) & (x < float(MAX_EXACT)) & x.equals(x.apply("Floor"))
        return is_natural.where(x, -1.0).as_integer()

    def _bucket_code(self, transform: Transform) -> _Tensor:
        lows = np.array([-np.inf, *matching.single_edges(transform)])
        reached = (self._single.as_column() >= lows).as_integer()
        return self._is_number.where(reached.apply("ReduceSum", [1], keepdims=0), 0)

    @cached_property
    def _time(self) -> _Tensor:
        """Microseconds since 1970."""
        if self._kind is _Input.TIME:
            self._refuse_other_units()
            return self._input
        if self._column.format in COMPACT:
            return self._compact_time()
        if self._column.format == "spreadsheet":
            return self._spreadsheet_time()
        return self._unix_time()

    @cached_property
    def _is_time(self) -> _Tensor:
        return ~self._time.equals(MISSING_INTEGER)

    @cached_property
    def microseconds(self) -> _Tensor:
        """The time as a double, or NaN."""
        return self._is_time.where(self._time.as_double(), np.nan)

    def _refuse_other_units(self) -> None:
        low, high = _LIKELY_MICROSECONDS
        self._refuse(self._input >= high)
        if self._table.profiles[self._column.name].earliest_time >= low:
            self._refuse((self._input >= 1) & (self._input < low))

    def _unix_time(self) -> _Tensor:
        x, size = self._number, self._number.apply("Abs")
        *coarser, finest = matching.UNIX_TICKS_A_SECOND
        ticks = self._graph.as_tensor(finest)
        for unit in reversed(coarser):
            ticks = (size < matching.MAX_UNIX_SECONDS * unit).where(unit, ticks)
        is_time = size < matching.MAX_UNIX_SECONDS * finest
        is_time &= (x * -1.0 >= 0.0) | (x >= matching.MIN_UNIX_SECONDS)
        # A whole number counts to the microsecond, and any other to the millisecond.
        n, rate = self._natural, ticks.as_integer()
        exact = n // rate * SECOND + n % rate * SECOND // rate
        milliseconds = (is_time.where(x, 0.0) / ticks * 1e3).apply("Floor").as_integer()
        return is_time.where((n >= 0).where(exact, milliseconds * 1000), MISSING_INTEGER)

    def _spreadsheet_time(self) -> _Tensor:
        days = self._number
        is_time = (days >= 0.0) & (days < matching.MAX_SPREADSHEET_DAYS)
        seconds = (is_time.where(days, 0.0) - matching.SPREADSHEET_1970) * float(DAY // SECOND)
        return is_time.where(seconds.apply("Round").as_integer() * SECOND, MISSING_INTEGER)

    def _compact_time(self) -> _Tensor:
        """Read a date, then perhaps the hour, minute, second and millisecond, as in 14102100."""
        limit = 10 ** (len(self._column.format) + len("hhmmss"))
        digits = (self._natural < 0).where(0, self._natural)
        has_milliseconds = digits >= 10 * limit
        milliseconds = has_milliseconds.where(digits % 1000, 0)
        digits = has_milliseconds.where(digits // 1000, digits)
        for _ in ("hour", "minute", "second"):
            digits = (digits < limit // 100).where(digits * 100, digits)
        year = digits // 100**5
        month, day, hour, minute, second = (digits // 100**k % 100 for k in (4, 3, 2, 1, 0))
        if self._column.format == "yymmdd":
            year += (year < 69).where(2000, 1900)

        months = np.datetime64("0000-01") + np.arange(400 * 12 + 1)
        first_days = self._graph.as_tensor(months.astype("datetime64[D]").astype(np.int64))
        index = year % 400 * 12 + (month - 1) % 12
        days = first_days.apply("Gather", index) + day - 1
        is_time = (digits >= limit // 1000) & (digits < limit) & (month >= 1) & (month < 13)
        is_time &= (day >= 1) & (days < first_days.apply("Gather", index + 1))
        is_time &= (hour < 24) & (minute < 60) & (second < 60)
        days += year // 400 * _DAYS_IN_400_YEARS
        seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
        return is_time.where(seconds * SECOND + milliseconds * 1000, MISSING_INTEGER)

    def _value_code(self, transform: Transform) -> _Tensor:
        codes = ValueCodes.of(self._table, transform)
        if self._kind is _Input.TEXT:
            return self._text_code(transform, codes)
        is_time = self._kind is _Input.TIME
        has_words = any(value.kind == Kind.TEXT for value in self._table.values[transform.column])
        if has_words or (is_time and (codes.integers or codes.floats)):
            raise _mixed_column(self._column)
        code = self._is_number.where(self._number_code(transform, codes), 0)
        if is_time or self._column.role == "time":
            times = {MISSING_INTEGER: 0} | codes.times
            code = self._is_time.where(self._time.look_up(times, codes.unseen), code)
        return code

    def _number_code(self, transform: Transform, codes: ValueCodes) -> _Tensor:
        """The code of a cell that is a number."""
        if transform.edges:
            return self._bucket_code(transform)
        if self._kind is _Input.INTEGER:
            integers = {n: code for n, code in codes.integers.items() if abs(n) < 2**63}
            return self._input.look_up({MISSING_INTEGER: 0} | integers, codes.unseen)
        column, x = self._column, self._number
        if self._kind is not _Input.TEXT and column.refuses_rounded:
            limit = matching.MAX_EXACT_SINGLE if self._kind is _Input.SINGLE else MAX_EXACT
            self._refuse(x.apply("Abs") >= float(limit))
        # A text's double may stand for several integers, and a float for only the one that it is.
        limit = MAX_EXACT if self._kind is _Input.TEXT or column.hashes_digits else 2**64
        exact = [n for n in codes.integers if abs(n) < limit and n == float(n)]
        numbers = {float(n): codes.integers[n] for n in exact}
        if column.hashes_digits and self._kind is _Input.SINGLE:
            numbers |= {float(np.float32(n)): k for n, k in codes.floats.items()}
        else:
            numbers |= codes.floats
        if not column.hashes_digits:
            x = x.equals(x.apply("Floor")).where(x, self._single)
        # Adding 0 turns -0.0 into 0.0.
        return (x + 0.0).look_up(numbers or {0.0: codes.unseen}, codes.unseen)

    def _text_code(self, transform: Transform, codes: ValueCodes) -> _Tensor:
        """By the text as it is spelled or, failing that, by the number that it spells."""
        text, values = self._text, self._table.values[transform.column]
        texts = dict.fromkeys(sorted(missing_words(self._column)), 0) | codes.texts
        for k, value in enumerate(values, codes.unseen - len(values)):
            texts[value.cell] = k
            if value.kind == Kind.INSTANT:
                day, _, clock = value.text.partition("T")
                forms = product([day], "T ", [clock or "00:00:00"], ["", "Z"])
                texts |= dict.fromkeys([value.text, *map("".join, forms)], k)
        code = text.look_up(texts, codes.unseen)
        is_unlisted = code.equals(codes.unseen)
        if codes.doubtful:
            is_listed_form = text.matches(f"{matching.DATE}[T ][0-9:]{{8}}Z?")
            self._refuse(is_unlisted & text.matches(codes.doubtful) & ~is_listed_form)
        if codes.has_long_integers:
            size = self._number.apply("Abs")
            is_long = (size >= float(MAX_EXACT)) & (size < math.inf)
            self._refuse(is_unlisted & is_long & ~text.matches("-?[1-9][0-9]*"))
        if transform.edges or codes.integers or codes.floats:
            code = (is_unlisted & self._is_number).where(self._number_code(transform, codes), code)
        return code


class _Derived(_Column):
    """A derived column, as `_kernels/derived.pxd` defines it."""

    def __init__(
        self, graph: _Graph, table: WeightTable, column: Column, inputs: list[_Column]
    ) -> None:
        super().__init__(graph, table, column)
        self._inputs = inputs

    def _make_code(self, transform: Transform) -> _Tensor:
        return self._bucket_code(transform)

    @cached_property
    def _number(self) -> _Tensor:
        history, measure = self._table.history, self._column.measure
        time, others = self._inputs[0].microseconds, self._inputs[1:]
        if measure == "difference":
            return (time - others[0].microseconds) / float(DAY)
        assert history is not None
        lag = time - history.time
        is_present = (lag >= 0.0) & (lag <= history.max_lag)
        if measure == "lag":
            return is_present.where(lag / float(HOUR), np.nan)
        lookup = IdLookup.of(self._table, self._column)
        codes = {t: column.code(t) for t, column in zip(lookup.transforms, others, strict=True)}
        for code in codes.values():
            is_present &= ~code.equals(0)
        rows = _make_key(lookup, codes).look_up(dict(zip(lookup.keys.tolist(), count())), default=0)
        found = self._graph.add_node("Gather", lookup.numbers, rows)
        known = (time - found) / float(HOUR) if measure == "age" else found
        return is_present.where(rows.equals(0).where(lookup.unknown, known), np.nan)
