"""The table of weights as an ONNX graph."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, reduce
from itertools import count, product
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa
from onnx import TensorProto, helper, numpy_helper

from .._features import Column
from .._kernels.cells import Kind
from . import spelling
from .program import Maybe, Program, Step
from .table import Held, Value, WeightTable

OUTPUT = "probability"
_NO_INTEGER = -(2**63)
_EXACT = 2**53
_UNCLEAR = -1  # in place of a code
# Each kind of input, with its type and what its description says.
_INPUTS = {
    "text": (TensorProto.STRING, "text; missing is the empty string"),
    "integer": (TensorProto.INT64, "an integer; missing is -2^63"),
    "instant": (TensorProto.INT64, "microseconds since 1970 in UTC; missing is -2^63"),
    "double": (TensorProto.DOUBLE, "a number; missing is NaN"),
    "single": (TensorProto.FLOAT, "a number; missing is NaN"),
}
_CASTS = {"Double": TensorProto.DOUBLE, "Integer": TensorProto.INT64}
_NUMBERS = {Kind.INTEGER, Kind.NEGATIVE, Kind.LONG_INTEGER, Kind.FRACTION, Kind.ROUNDED}


def graph(table: WeightTable) -> bytes:
    return _Graph(table).serialised()


def _input_kind(column: Column, held: Held) -> str:
    """The data's own type or, where its cells are text, the type of what they spell."""
    types, kinds, is_ = held.types, held.kinds, pa.types
    if types and all(is_.is_timestamp(each) or is_.is_date(each) for each in types):
        return "instant"
    if types == {pa.float32()}:
        return "single"
    whole = held.largest_integer < 2**63
    if types and whole and all(is_.is_integer(each) or is_.is_boolean(each) for each in types):
        return "integer"
    if column.role == "time" or (column.role == "open" and Kind.INSTANT in kinds):
        if Kind.INSTANT in kinds or not kinds & _NUMBERS:
            return "instant"
        return "double" if Kind.FRACTION in kinds or not whole else "integer"
    texts = (pa.string(), pa.large_string(), pa.string_view())
    if types and all(is_.is_floating(each) or is_.is_duration(each) for each in types):
        return "double"
    if column.role == "category" or (held.typed and types & set(texts) and not column.spelling):
        return "text"
    if kinds & {Kind.TEXT, Kind.INSTANT} or column.zeros:
        return "text"
    if held.largest_integer < _EXACT:
        return "double"
    return "integer" if whole and Kind.FRACTION not in kinds else "text"


class _Graph(Program):
    def __init__(self, table: WeightTable) -> None:
        super().__init__(table)
        self._kinds = {n: _input_kind(column, table.held[n]) for n, column in table.columns.items()}
        if table.offset is not None:
            self._kinds.setdefault(table.offset, "double")
        for name in {"", OUTPUT} & set(self._kinds):
            raise ValueError(f"ONNX cannot have an input named {name!r}; rename that column")
        for name, column in table.columns.items():
            kind, kinds = self._kinds[name], table.held[name].kinds
            mixed = column.role == "open" and kind == "instant" and kinds & _NUMBERS
            if mixed or (kind == "text" and column.spelling.endswith("comma")):
                raise self._inexpressible(column, "numbers among other cells")
        self._names = (name for k in count() if (name := f"/{k}") not in self._kinds)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._unclear: list[Step] = []
        self._text, self._number = cache(self._read_text), cache(self._read_number)
        self._scalar = lru_cache(None, typed=True)(self._constant)

    def serialised(self) -> bytes:
        table, n_scores = self.table, len(self.table.intercept)
        scores = self._constant(table.intercept[None])
        for x, weights in self.linear_parts():
            scores += self._upright(x) * weights
        for key, keys, weights in self.keyed_parts():
            rows = self._lookup(key, dict(zip(keys.tolist(), count(1))), 0)
            scores += self.apply("Gather", np.vstack([np.zeros(n_scores), weights]), rows)
        if table.offset is not None:
            offset = self.number(Column(table.offset, "number")).value
            self._unclear.append((offset.then("Abs") < np.inf).then("Not"))
            scores += self._upright(offset)
        result = scores.then("Sigmoid" if n_scores == 1 else "Softmax")
        if self._unclear:
            result = self._upright(reduce(or_, self._unclear)).choose(np.nan, result)
        result = result.then("Squeeze", [1]) if n_scores == 1 else result
        self._nodes.append(helper.make_node("Identity", [result.code], [OUTPUT]))

        inputs = [
            helper.make_tensor_value_info(name, _INPUTS[kind][0], ["rows"], _INPUTS[kind][1])
            for name, kind in self._kinds.items()
        ]
        shape = ["rows" if inputs else 1, *[n_scores] * (n_scores > 1)]
        output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, shape)
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "clicklogit", inputs, [output], self._constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 4)],
            producer_name="clicklogit",
        )
        helper.set_model_props(model, {"classes": json.dumps(table.classes, default=str)})
        return model.SerializeToString()

    def _inexpressible(self, column: Column, what: str) -> ValueError:
        return ValueError(
            f"column {column.name!r} holds {what}, which one ONNX input cannot express; clean "
            "the column, or train with its role as category"
        )

    def _constant(self, constant: Any) -> Step:
        array = np.array(constant, object if isinstance(constant, str) else None)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return Step(self, self._constants[-1].name)

    def _operand(self, operand: Any) -> Step:
        if isinstance(operand, int | float | str):
            return self._scalar(operand)
        return operand if isinstance(operand, Step) else self._constant(operand)

    def _node(self, kind: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> Step:
        inputs = [self._operand(each).code for each in operands]
        outputs = [next(self._names) for _ in range(n_outputs)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return Step(self, outputs[0])

    def apply(self, name: str, *operands: Any) -> Step:
        if name == "Single":
            return self._node("Cast", *operands, to=TensorProto.FLOAT).then("Double")
        if name in _CASTS:
            return self._node("Cast", *operands, to=_CASTS[name])
        return self._node("Div" if name == "Quotient" else name, *operands)

    def named(self, step: Step) -> Step:
        return step

    def _upright(self, step: Step) -> Step:
        return step.then("Unsqueeze", [1])

    def _matches(self, text: Step, pattern: str) -> Step:
        return self._node("RegexFullMatch", text, pattern=f"(?s){pattern}")

    def _lookup(self, key: Step, codes: Mapping[Any, int], default: int) -> Step:
        """The keys, of which there is at least one, have the type of `key`."""
        keys = np.array(list(codes), object if isinstance(next(iter(codes)), str) else None)
        arrays = {"keys": keys, "values": list(codes.values()), "default": [default]}
        tensors = {f"{n}_tensor": numpy_helper.from_array(np.array(a)) for n, a in arrays.items()}
        return self._node("LabelEncoder", key, domain="ai.onnx.ml", **tensors)

    def _read_text(self, column: Column) -> Step:
        """The cell without spaces around it: 1 or 0 if it is a truth."""
        # Splitting 0 times only trims. The added row keeps one piece there if all cells are empty.
        padded = self._node("Concat", np.array(["-"], object), Step(self, column.name), axis=0)
        pieces = self._node("StringSplit", padded, maxsplit=0, n_outputs=2)
        text = pieces.then("Reshape", [-1]).then("Slice", [1], [2**62])
        for word, digit in spelling.truths(column).items():
            text = self._matches(text, "".join(f"[{c}{c.upper()}]" for c in word)).choose(
                digit, text
            )
        space = f"[{spelling.SPACES}]"
        unclear = self._matches(text, f"{space}.*|.*{space}")
        if pattern := spelling.unclear_pattern(column, False):
            is_number = self._matches(text, spelling.number_pattern(column))
            unclear |= self._matches(text, pattern) & is_number.then("Not")
        self._unclear.append(unclear)
        return text

    def _read_number(self, column: Column) -> Maybe:
        given, kind = Step(self, column.name), self._kinds[column.name]
        if kind == "text":
            text = self._text(column)
            there = self._matches(text, spelling.number_pattern(column))
            if column.role == "category":
                there &= self._matches(text, spelling.INTEGER) | self._matches(
                    text, spelling.LONG
                ).then("Not")
            number = there.choose(text, "NaN").then("Double")
        elif kind in ("integer", "instant"):
            there = given.equals(_NO_INTEGER).then("Not")
            there = there & there.then("Not") if kind == "instant" else there
            number = there.choose(given.then("Double"), np.nan)
        else:
            number = given.then("Double")
            there = number.then("IsNaN").then("Not")
        return Maybe(there, number)

    def number(self, column: Column) -> Maybe:
        return self._number(column)

    def whole(self, column: Column) -> Maybe:
        there, x = self.number(column)
        there &= (x >= 0.0) & (x < 2.0**63) & x.equals(x.then("Floor"))
        if self._kinds[column.name] == "integer":
            return Maybe(there, there.choose(Step(self, column.name), 0))
        return Maybe(there, there.choose(x, 0.0).then("Integer"))

    def written_instant(self, column: Column) -> Maybe | None:
        if self._kinds[column.name] != "instant":
            return None
        given = Step(self, column.name)
        return Maybe(given.equals(_NO_INTEGER).then("Not"), given)

    def value_code(self, column: Column, values: list[Value], instant: Maybe | None) -> Step:
        kind, unseen = self._kinds[column.name], len(values) + 1
        if kind == "text":
            return self._text_code(column, values)
        instants, numbers = {}, {}
        for code, value in enumerate(values, 1):
            if value.kind == Kind.INSTANT and (instant or kind == "instant"):
                instants[value.number] = code
            elif value.kind in _NUMBERS and kind != "instant":
                as_given = {"integer": int, "single": lambda x: float(np.float32(x))}
                numbers[as_given.get(kind, float)(value.number)] = code
            else:
                raise self._inexpressible(column, f"{value.spelled!r:.60} among its times")
        if kind in ("integer", "instant"):
            given = instants if kind == "instant" else numbers
            found = self._lookup(Step(self, column.name), given | {_NO_INTEGER: 0}, unseen)
        else:
            there, x = self.number(column)
            found = there.choose(self._lookup(x + 0.0, numbers or {0.0: unseen}, unseen), 0)
        if instant and kind != "instant":
            timed = self._lookup(instant.value, instants or {0: unseen}, unseen)
            found = instant.there.choose(timed, found)
        return found

    def _text_code(self, column: Column, values: list[Value]) -> Step:
        """By the text as it is spelled or, failing that, by the number that it spells."""
        text, unseen = self._text(column), len(values) + 1
        texts, numbers = dict.fromkeys(spelling.MISSING, 0), {}
        for code, value in enumerate(values, 1):
            texts |= dict.fromkeys(sorted(spelling.spellings(value)), code)
            if value.kind == Kind.INSTANT:
                day, _, clock = value.text.partition("T")
                forms = product([day], "T ", [clock or "00:00:00"], ["", "Z"])
                texts |= dict.fromkeys(map("".join, forms), code)
            elif value.kind != Kind.TEXT:
                exact = abs(value.number) < _EXACT or np.isinf(float(value.number))
                vague = not exact or (column.zeros and value.kind == Kind.FRACTION)
                numbers[float(value.number)] = _UNCLEAR if vague else code
        otherwise: Any = unseen
        if numbers:
            there, x = self.number(column)
            plainest = "-?[1-9][0-9]*" + "|-?(?:0|[1-9][0-9]*)[.]0*[1-9][0-9]*" * column.zeros
            there &= self._matches(text, plainest).then("Not")
            otherwise = there.choose(self._lookup(x, numbers, unseen), unseen)
        if any(value.kind == Kind.INSTANT for value in values):
            listed = self._matches(text, f"{spelling.DATE}[T ][0-9:]{{8}}Z?")
            timed = self._matches(text, spelling.unclear_pattern(column, True))
            otherwise = (timed & listed.then("Not")).choose(_UNCLEAR, otherwise)
        found = self._lookup(text, texts, unseen)
        found = found.equals(unseen).choose(otherwise, found)
        self._unclear.append(found.equals(_UNCLEAR))
        return found

    def rank(self, number: Step, edges: Sequence[float]) -> Step:
        reached = (self._upright(number) >= np.array([-np.inf, *edges])).then("Integer")
        return self._node("ReduceSum", reached, [1], keepdims=0) - 1
