"""The kernels against the documented hash, on every Arrow layout."""

import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import feature_reference as reference
import numpy as np
import pyarrow as pa
import pytest
from feature_reference import rows_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from clicklogit._features import (
    Column,
    Encoder,
    Recipe,
    RowScorer,
    Term,
    Transform,
    compact_weights,
)
from clicklogit._glm import Model
from clicklogit._io import CellError

CATEGORY = Column("x", "category", refuses_rounded=True)
COUNT, NUMBER, TIME = (Column("x", role) for role in ("count", "number", "time"))
KINDS = {"count": ["coarse"], "number": ["fine"], "time": ["hour", "weekday"]}
EDGES = {"coarse": (1, 2, 5), "fine": (-1e9, -3, 0, 0.1, 0.5, 0.7, 1.234, 3, 123, 1e3, 1234, 1e6)}
TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()]
WEIGHTS = np.random.default_rng(0).normal(size=(2**16, 1))


def transforms_of(column):
    kinds = KINDS.get(column.role, ["value"])
    return [Transform(column.name, kind, EDGES.get(kind, ())) for kind in kinds]


def recipe_of(columns, bits=28, crosses=()):
    terms = [Term((transform,)) for column in columns for transform in transforms_of(column)]
    first = {column.name: transforms_of(column)[0] for column in columns}
    terms += [Term(tuple(first[name] for name in names)) for names in crosses]
    return Recipe(tuple(columns), tuple(terms), bits)


def encode(recipe, table):
    return Encoder(recipe).encode(table, len(table)).matrix


def encoded(column, cells):
    return rows_of(encode(recipe_of([column]), pa.table({"x": cells})))


def expected(column, cells):
    return [reference.columns(recipe_of([column]), {"x": cell}) for cell in cells]


def assert_scored_alike(column, cells, meanings=None):
    recipe = recipe_of([column], 16)
    scorer = RowScorer(Encoder(recipe), Model(WEIGHTS, np.zeros(1)))
    for cell, meaning in zip(cells, meanings or cells, strict=True):
        score = WEIGHTS[reference.columns(recipe, {"x": meaning})].sum()
        assert scorer.probabilities({"x": cell}) == pytest.approx(expit(score), rel=1e-12), cell


def test_the_documented_vectors():
    page = (Path(__file__).parents[2] / "docs" / "recipe-format.md").read_text(encoding="utf-8")
    vectors = re.findall(r"^\| `(\w+)` \| (\w+) \| `(.*)` \| `(\w{16})` \| `(\w{16})`", page, re.M)
    assert len(vectors) >= 10
    for name, kind, cell, wanted, digest in vectors:
        role = {"value": "category", "fine": "number"}.get(kind, "time")
        transform = Transform(name, kind, (1, 10) if kind == "fine" else ())
        encoder = Encoder(Recipe((Column(name, role),), (Term((transform,)),), 28))
        assert f"{encoder.read(pa.table({name: [cell]}), [])[transform].keys[0]:016x}" == wanted
        assert reference.key(transform, cell) == int(wanted, 16)
        # The documented digests are those of CPython's own SipHash-1-3.
        exact = Recipe(encoder.recipe.columns, encoder.recipe.terms)
        keys = np.array([int(wanted, 16)], np.uint64)
        stored, _ = compact_weights(exact, Model(np.ones((1, 1)), np.zeros(1)), keys=keys)
        assert stored.keys.tolist() == [int(digest, 16)]


texts = st.one_of(
    st.text(max_size=30),
    st.text("0123456789", max_size=25),
    st.text("0123456789abcdef", min_size=8, max_size=8),
    st.text("0019.eE-+ ", max_size=12),
    st.from_regex(r"[-+]?[0-9]{0,12}\.[0-9]{0,12}(e-?[0-9]{1,2})?", fullmatch=True),
    st.floats(allow_infinity=False).map(repr),
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)).map(str),
    st.sampled_from([*sorted(reference.NA), "TRUE", "False", " true", "na", "2019-02-30"]),
).filter(lambda text: not re.search(r"[eE]\+\d\d\s*$", text))  # a spreadsheet's rounded id


@st.composite
def laid_out(draw, cells, kind):
    """The cells as a column that is sliced, chunked and perhaps dictionary-coded."""
    cuts = sorted(draw(st.lists(st.integers(0, len(cells)), max_size=2)))
    coded = draw(st.booleans())
    pieces = []
    for start, stop in zip([0, *cuts], [*cuts, len(cells)], strict=True):
        lead = (cells * 3)[: draw(st.integers(0, 9))]
        piece = pa.array([*lead, *cells[start:stop], None], kind)
        if coded:
            piece = pa.DictionaryArray.from_arrays(np.arange(len(piece), dtype=np.int8), piece)
        pieces.append(piece.slice(len(lead), stop - start))
    return pa.chunked_array(pieces)


@settings(max_examples=300)
@given(st.data(), st.lists(st.none() | texts, max_size=12), st.sampled_from(TEXT_TYPES))
def test_text_in_any_layout(data, cells, kind):
    assert encoded(CATEGORY, data.draw(laid_out(cells, kind))) == expected(CATEGORY, cells)
    assert_scored_alike(CATEGORY, cells)


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
@pytest.mark.parametrize("sign", ["int", "uint"])
@settings(max_examples=15)
@given(data=st.data())
def test_integers_of_any_type_agree_with_their_text(data, sign, bits):
    limits = np.iinfo(f"{sign}{bits}")
    cells = data.draw(st.lists(st.none() | st.integers(limits.min, limits.max), max_size=8))
    cells += [limits.min, limits.max]
    typed = data.draw(laid_out(cells, pa.from_numpy_dtype(limits.dtype)))
    for column in (CATEGORY, COUNT, NUMBER):
        written = ["" if cell is None else str(cell) for cell in cells]
        assert encoded(column, typed) == encoded(column, written) == expected(column, cells)
        assert_scored_alike(column, cells)


@given(st.data(), st.lists(st.none() | st.just(np.nan) | st.floats(-1e15, 1e15), max_size=10))
def test_floats_agree_with_their_text_and_with_float32(data, cells):
    typed = data.draw(laid_out(cells, pa.float64()))
    written = pa.array(map(repr, cells), pa.string())
    for column in (CATEGORY, NUMBER):
        assert encoded(column, typed) == encoded(column, written) == expected(column, cells)
        assert_scored_alike(column, cells)
    assert encoded(NUMBER, pa.array(cells, pa.float32())) == expected(NUMBER, cells)
    whole = [cell and cell // 1 for cell in cells]
    for each in (pa.array(whole, pa.float32()), pa.array(map(repr, whole), pa.string())):
        assert encoded(COUNT, each) == expected(COUNT, whole)


def test_every_small_count():
    cells = list(range(-50, 5000))
    assert encoded(COUNT, list(map(str, cells))) == expected(COUNT, cells)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@settings(max_examples=25)
@given(data=st.data(), zone=st.sampled_from([None, "UTC", "+05:30"]))
def test_timestamps_agree_with_their_text(data, unit, zone):
    moments = data.draw(st.lists(st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1))))
    step = {"s": 10**6, "ms": 1000}.get(unit, 1)
    moments = [m.replace(microsecond=m.microsecond // step * step) for m in moments[:10]]
    typed = data.draw(laid_out([*moments, None], pa.timestamp(unit, zone)))
    ahead = dt.timezone(dt.timedelta(hours=5, minutes=30))
    aware = [m.replace(tzinfo=dt.UTC).astimezone(ahead) for m in moments]
    for column in (CATEGORY, TIME):
        wanted = expected(column, [*moments, None])
        assert encoded(column, typed) == wanted
        assert encoded(column, [*(m.isoformat() for m in aware), ""]) == wanted
        assert_scored_alike(column, aware, moments)


@given(st.lists(st.dates(), min_size=1, max_size=5), st.sampled_from([pa.date32(), pa.date64()]))
def test_dates_agree_with_their_text(days, kind):
    for column in (CATEGORY, TIME):
        assert encoded(column, pa.array(days, kind)) == expected(column, days)
        assert encoded(column, list(map(str, days))) == expected(column, days)
        assert_scored_alike(column, days)


@pytest.mark.parametrize(
    ("cells", "meanings"),
    [
        (pa.array([True, None, False, True]).slice(1), [None, 0, 1]),
        (pa.nulls(2), [None, None]),
        (pa.array(np.array([0.5, 2], np.float16)), [0.5, 2]),
        (pa.array([0.1, 4.4, 1e-5, 3.0], pa.float32()), [0.1, 4.4, 1e-5, 3]),
        (pa.array([Decimal("2.50"), Decimal("7.00"), Decimal(0)]), [2.5, 7, 0]),
        (pa.array([Decimal(10**25)]), [10**25]),
        (pa.array([b"abcd"], pa.binary(4)), ["abcd"]),
        (pa.array([dt.time(12, 30)]), ["12:30:00"]),
        (pa.array([dt.timedelta(seconds=1.5)]), [1.5]),
        (pa.array(["a", None, "a"]).dictionary_encode(), ["a", None, "a"]),
        (pa.array([None], pa.string()).dictionary_encode(), [None]),
        (pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"]).slice(1), ["a", "b"]),
    ],
    ids=lambda given: str(getattr(given, "type", "")),
)
def test_other_types(cells, meanings):
    assert encoded(CATEGORY, cells) == expected(CATEGORY, meanings)


def test_one_value_one_meaning():
    for same in (
        ["2", "02", "2.0", "+2", " 2 ", "2.", "0.2e1", "0000000000000000000000002"],
        ["", " ", "NaN", "NULL", "N/A", None],
        ["0", "-0", "-0.0", "false", "FALSE"],
        ["1" + "0" * 30, "01" + "0" * 30, "1" + "0" * 30 + ".0"],
    ):
        assert len({row[0] for row in encoded(CATEGORY, same)}) == 1


def test_ids_stay_exact():
    ids = ["623049e6", "623049000000", "7e091613", "8e091613", "inf", "1e5", "100000"]
    ids += [str(10**19 + i) for i in range(3)] + [str(10**29 + i) for i in range(3)]
    ids += ["1234567890.1234567891", "1234567890.1234567892", "-1", "1", str(-(10**29))]
    assert len({row[0] for row in encoded(CATEGORY, ids)}) == len(ids)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (CATEGORY, pa.array([1.0, 1.0000169349117864e19])),
        (CATEGORY, pa.array([1.0, np.inf])),
        (CATEGORY, pa.array([1.0, 2.0**24 + 2], pa.float32())),
        (
            Column("x", "category", refuses_rounded=True, id_length=8),
            pa.array([12345678.0, 623049e6]),
        ),
        (CATEGORY, pa.array(["120201234567890000", "1.20201E+17"])),
    ],
)
def test_an_id_that_a_float_has_rounded_is_refused(column, cells):
    with pytest.raises(CellError, match=r"row 1: column 'x' holds .* dtype=str"):
        encoded(column, cells)


@pytest.mark.parametrize(
    ("format", "cell", "number"),
    [
        ("", "1e3", 1000),
        ("", "0,5", 0.5),
        ("", "1.234,5", 1234.5),
        ("", "1,234,567", 1234567),
        ("", "1,234.5", 1234.5),
        ("", "1.234567890123456789e+02", 123.4567890123456789),
        ("", "-Infinity", -np.inf),
        ("decimal-comma", "1,234", 1.234),
        ("decimal-comma", "1.234", 1234),
        ("decimal-comma", "0.5", 0.5),
        ("", "1\u00a0234,5", 1234.5),
        ("", "-1 234.5", -1234.5),
        ("", "1'234.5", 1234.5),
        ("thousands-comma", "1,234", 1234),
    ],
)
def test_formats_of_numbers(format, cell, number):
    column = Column("x", "number", format)
    assert encoded(column, [cell]) == encoded(column, [number])


@pytest.mark.parametrize(
    ("format", "cell"),
    [
        ("", "2019/11/24 13:05"),
        ("", "24.11.2019 13:05:00"),
        ("", "24/11/2019 13:05"),
        ("", "11/24/19 1:05 PM"),
        ("", "2019-11-24T14:05:00+0100"),
        ("", "2019-11-24 13:05:00.123456789 UTC"),
        ("", "1574600700"),
        ("", "1574600700000"),
        ("", "1574600700000000000"),
        ("", "24 Nov 2019 13:05"),
        ("", "November 24th, 2019 1:05 PM"),
        ("", "[24/Nov/2019:14:05:00 +0100]"),
        ("", "Sun Nov 24 13:05:00 2019"),
        ("", "20191124T130500Z"),
        ("yymmdd", "19112413"),
        ("spreadsheet", "43793.5416666"),
        ("yyyymmdd", "201911241305"),
        ("day-first", "03/11/2019 13:05"),
        ("month-first", "11/03/2019 13:05"),
    ],
)
def test_formats_of_a_sunday_at_one(format, cell):
    sunday = dt.datetime(2019, 11, 24, 13, 5)
    assert encoded(Column("x", "time", format), [cell]) == expected(TIME, [sunday])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (NUMBER, "1,234", "number:decimal-comma or number:thousands-comma"),
        (TIME, "03/11/2019", "time:day-first or time:month-first"),
    ],
)
def test_an_ambiguous_cell_is_refused(column, cell, message):
    cells = pa.chunked_array([[""] * 3, [""] * 30_000 + [cell]])
    with pytest.raises(CellError, match=f"row 30003: column 'x' holds '{cell}'.*{message}"):
        encoded(column, cells)
    with pytest.raises(CellError, match=message):
        assert_scored_alike(column, [cell], [None])


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *((NUMBER, cell) for cell in ["12a", "unknown", "#VALUE!", "\uff11\uff12", "2019-11-24"]),
        *((TIME, cell) for cell in ["43793", "43793.545", "2019-02-30", "2019-02-03 13:00 AM"]),
        (TIME, "2019-02-03 10:00-25:00"),
        (TIME, 43793.5),
        (Column("x", "time", "day-first"), "11/24/2019"),
    ],
)
def test_an_unparseable_cell_has_no_numeric_transform_and_is_counted(column, cell):
    table = pa.table({"x": pa.array([None, cell] * 2)})
    matrix, (found,) = Encoder(recipe_of([column])).encode(table, 4)
    assert rows_of(matrix) == expected(column, [None] * 4)
    assert (found.count, found.row, found.cell) == (2, 1, cell)
    with pytest.warns(UserWarning, match="a cell that is not read"):
        assert_scored_alike(column, [cell], [None])


@pytest.mark.parametrize("kind", TEXT_TYPES)
def test_composed_and_decomposed_text_agree(kind):
    cells = ["caf\u00e9", "cafe\u0301", None, "a long text with an e\u0301"]
    assert encoded(CATEGORY, pa.array(cells, kind)) == expected(CATEGORY, cells)
    assert expected(CATEGORY, cells[:1]) == expected(CATEGORY, cells[1:2])
    assert_scored_alike(CATEGORY, cells)


@given(st.data(), st.lists(st.none() | st.lists(st.none() | st.sampled_from("abc12"), max_size=4)))
def test_lists_and_their_crosses(data, lists):
    rows = [{"x": own, "y": lists[-k], "n": k} for k, own in enumerate(lists)]
    kind = data.draw(st.sampled_from([pa.list_, pa.large_list]))(pa.string())
    table = pa.Table.from_pylist(rows, pa.schema({"x": kind, "y": kind, "n": pa.int64()}))[1:]
    columns = [Column("x", "list"), Column("n", "count"), Column("y", "list")]
    recipe = recipe_of(columns, 16, ["xy", "nx"])
    wanted = [sorted(reference.columns(recipe, row)) for row in rows[1:]]
    assert list(map(sorted, rows_of(encode(recipe, table)))) == wanted
    scorer = RowScorer(Encoder(recipe), Model(WEIGHTS, np.zeros(1)))
    served = list(map(scorer.probabilities, rows[1:]))
    assert served == pytest.approx([expit(WEIGHTS[own].sum()) for own in wanted], rel=1e-12)


def test_tokens_are_the_words_of_a_text():
    cells = ["Red shoes, RED!", "", "NA", "\u0939\u093f\u0902\u0926\u0940 2", "--"]
    words = [["red", "shoes"], None, None, ["\u0939\u093f\u0902\u0926\u0940", 2], []]
    assert encoded(Column("x", "tokens"), cells) == expected(CATEGORY, words)
    assert_scored_alike(Column("x", "tokens"), cells, words)


def test_a_row_with_too_many_features_is_refused():
    recipe = recipe_of([Column("x", "list"), Column("y", "list")], 16, ["xy"])
    row = dict.fromkeys("xy", list(range(400)))  # noqa: RUF024
    with pytest.raises(ValueError, match="160,000 features, and the limit is 100,000"):
        encode(recipe, pa.Table.from_pylist([row]))
    with pytest.raises(ValueError, match="160,000 features"):
        RowScorer(Encoder(recipe), Model(WEIGHTS, np.zeros(1))).probabilities(row)


@settings(max_examples=200)
@given(st.lists(st.binary(max_size=12) | st.text("0129/.-:, TZ+eAPM").map(str.encode), max_size=4))
def test_any_bytes_give_features_or_an_error_that_names_the_cell(cells):
    for column in (COUNT, NUMBER, TIME):
        try:
            assert all(encoded(column, pa.array(cells, pa.binary())))
        except CellError as error:
            assert re.search(rb"\d[,/-]", cells[error.row])


@pytest.mark.parametrize("offsets", [[0, 2**30, 4], [0, -5, 4], [0, 20, 2]])
def test_offsets_outside_the_buffer_are_refused(offsets):
    ends, text = pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(b"a" * 40)
    with pytest.raises(CellError, match="damaged"):
        encoded(CATEGORY, pa.StringArray.from_buffers(2, ends, text))


def test_a_code_outside_its_dictionary_is_refused():
    cells = pa.DictionaryArray.from_arrays([0, 7], ["a"], safe=False)
    with pytest.raises(CellError, match=r"row 1.*damaged"):
        encoded(CATEGORY, cells)


@pytest.mark.parametrize("bits", [1, 4, 9, 28])
def test_crosses_and_repeated_columns(bits):
    rng = np.random.default_rng(bits)
    columns = (Column("t", "time"), Column("n", "count"), *(Column(c, "category") for c in "cba"))
    recipe = recipe_of(columns, bits, (("c", "a"), ("t", "n"), ("b", "n", "a", "c")))
    cells = {name: rng.integers(0, 50, 2500).tolist() for name in "nabc"}
    cells["t"] = [dt.datetime(2020, 1, 1) + dt.timedelta(hours=i) for i in range(2500)]
    table = pa.table(cells)
    matrix = encode(recipe, table)
    assert matrix.values is None
    assert rows_of(matrix) == [reference.columns(recipe, row) for row in table.to_pylist()]


def test_ids_in_sequence_collide_no_more_than_at_random():
    table = pa.table({"a": np.arange(100_000), "b": np.arange(100_000).astype(str)})
    recipe = recipe_of((Column("a", "category"), Column("b", "category")), 20, (("a", "b"),))
    filled = len(np.unique(encode(recipe, table).indices))
    assert filled == pytest.approx(2**20 * -np.expm1(-300_000 / 2**20), abs=800)


def test_threads_share_a_recipe():
    table = pa.table({"x": np.arange(70_000).astype(str)})
    recipe = recipe_of((CATEGORY,), 20)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: encode(recipe, rows).indices, table.to_batches(999))
        assert np.array_equal(np.concatenate(list(parts)), encode(recipe, table).indices)
