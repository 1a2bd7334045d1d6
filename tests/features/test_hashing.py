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

from clicklogit._core.model import Model
from clicklogit._features.arrow import CellError
from clicklogit._features.encoder import chunks, encode
from clicklogit._features.one_row import RowScorer
from clicklogit._features.recipe import Column, Recipe

CATEGORY, COUNT, TIME = (Column("x", role) for role in ("category", "count", "time"))
NUMBER = Column("x", "number", centre=3.0, scale=0.5)
TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()]
WEIGHTS = np.random.default_rng(0).normal(size=(2**16, 1))


def encoded(column, cells):
    return rows_of(encode(Recipe((column,), 28), pa.table({"x": cells})))


def expected(column, cells):
    return [reference.columns(Recipe((column,), 28), {"x": cell}) for cell in cells]


def assert_scored_alike(column, cells, meanings=None):
    recipe = Recipe((column,), 16)
    scorer = RowScorer(recipe, Model(WEIGHTS, np.zeros(1)))
    for cell, meaning in zip(cells, meanings or cells, strict=True):
        score = WEIGHTS[reference.columns(recipe, {"x": meaning})].sum()
        assert scorer.probabilities({"x": cell}) == pytest.approx(expit(score), rel=1e-12), cell


def test_the_documented_vectors():
    page = (Path(__file__).parents[2] / "docs" / "features.md").read_text(encoding="utf-8")
    vectors = re.findall(r"^\| `(\w+)` \| (\w+) \| `(.*)` \| `([0-9a-f]{16})` \|", page, re.M)
    assert len(vectors) >= 10
    for name, role, cell, wanted in vectors:
        recipe = Recipe((Column(name, role),), 28)
        (chunk,) = chunks(recipe, pa.table({name: [cell]}), 1)
        hashes = np.empty((recipe.plan().n_features, 1), np.uint64)
        recipe.plan().hash_rows(chunk.sources, hashes)
        assert f"{hashes[0, 0]:016x}" == wanted
        assert reference.hashes(recipe.columns[0], cell)[0] == int(wanted, 16)


texts = st.one_of(
    st.text(max_size=30),
    st.text("0123456789", max_size=25),
    st.text("0123456789abcdef", min_size=8, max_size=8),
    st.text("0019.eE-+ ", max_size=12),
    st.from_regex(r"[-+]?[0-9]{0,12}\.[0-9]{0,12}(e-?[0-9]{1,2})?", fullmatch=True),
    st.floats(allow_infinity=False).map(repr),
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)).map(str),
    st.sampled_from([*sorted(reference.NA), "TRUE", "False", " true", "na", "2019-02-30"]),
)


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
        (Column("x", "category", id_length=8), pa.array([12345678.0, 623049e6])),
    ],
)
def test_an_id_that_a_float_has_rounded_is_refused(column, cells):
    with pytest.raises(CellError, match=r"row 1: column 'x' holds .* dtype=str"):
        encoded(column, cells)


@pytest.mark.parametrize(
    ("spelling", "cell", "number"),
    [
        ("", "1e3", 1000),
        ("", "0,5", 0.5),
        ("", "1.234,5", 1234.5),
        ("", "1,234,567", 1234567),
        ("", "1,234.5", 1234.5),
        ("", "1.234567890123456789e+02", 123.4567890123456789),
        ("", "-Infinity", -np.inf),
        ("decimal-comma", "1,234", 1.234),
        ("decimal-comma", "1.234", 1.234),
        ("thousands-comma", "1,234", 1234),
    ],
)
def test_spellings_of_numbers(spelling, cell, number):
    column = Column("x", "number", spelling)
    assert encoded(column, [cell]) == encoded(column, [number])


@pytest.mark.parametrize(
    ("spelling", "cell"),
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
        ("day-first", "03/11/2019 13:05"),
        ("month-first", "11/03/2019 13:05"),
    ],
)
def test_spellings_of_a_sunday_at_one(spelling, cell):
    sunday = dt.datetime(2019, 11, 24, 13, 5)
    assert encoded(Column("x", "time", spelling), [cell]) == expected(TIME, [sunday])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (NUMBER, "1,234", "number:decimal-comma or number:thousands-comma"),
        (TIME, "03/11/2019", "time:day-first or time:month-first"),
        (COUNT, "12a", "not a count"),
        (COUNT, "2.444", "not a count"),
        (COUNT, "0,5", "not a count"),
        (NUMBER, "#VALUE!", "not a number"),
        (NUMBER, "\uff11\uff12", "not a number"),
        (TIME, "43793", "not a time"),
        (TIME, "43793.545", "not a time"),
        (TIME, "20191124", "not a time"),
        (NUMBER, "623049e6", "not a number"),
        (TIME, "2019-02-30", "not a time"),
        (TIME, "2019-02-03 10:00-25:00", "not a time"),
        (TIME, "2019-02-03 13:00 AM", "not a time"),
        (Column("x", "time", "day-first"), "11/24/2019", "not a time"),
    ],
)
def test_a_cell_that_does_not_suit_its_role(column, cell, message):
    cells = pa.chunked_array([[""] * 3, [""] * 30_000 + [cell]])
    with pytest.raises(CellError, match=f"row 30003: column 'x' holds '{cell}'.*{message}"):
        encoded(column, cells)
    with pytest.raises(CellError, match=message):
        assert_scored_alike(column, [cell], [None])


@pytest.mark.parametrize(("column", "cell"), [(COUNT, 2.444), (TIME, 43793), (TIME, 43793.5)])
def test_a_typed_number_is_refused_as_its_text_is(column, cell):
    with pytest.raises(CellError, match=f"holds {cell}, which is not a {column.role}"):
        encoded(column, [cell])
    with pytest.raises(CellError, match=f"holds {cell}, which is not a {column.role}"):
        assert_scored_alike(column, [cell], [None])


def test_a_word_among_numbers_is_a_value_of_its_own():
    for column in (COUNT, NUMBER, TIME):
        assert encoded(column, ["unknown", "?"]) == expected(CATEGORY, ["unknown", "?"])


@settings(max_examples=200)
@given(st.lists(st.binary(max_size=12) | st.text("0129/.-:, TZ+eAPM").map(str.encode), max_size=4))
def test_any_bytes_give_features_or_an_error_that_names_the_cell(cells):
    for column in (COUNT, NUMBER, TIME):
        try:
            assert all(encoded(column, pa.array(cells, pa.binary())))
        except CellError as error:
            assert re.search(rb"[\d#\x80-\xff]", cells[error.row])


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
    recipe = Recipe(columns, bits, (("c", "a"), ("t", "n"), ("b", "n", "a", "c")))
    cells = {name: rng.integers(0, 50, 2500).tolist() for name in "nabc"}
    cells["t"] = [dt.datetime(2020, 1, 1) + dt.timedelta(hours=i) for i in range(2500)]
    table = pa.table(cells)
    matrix = encode(recipe, table)
    assert matrix.values is None
    assert rows_of(matrix) == [reference.columns(recipe, row) for row in table.to_pylist()]


def test_ids_in_sequence_collide_no_more_than_at_random():
    table = pa.table({"a": np.arange(100_000), "b": np.arange(100_000).astype(str)})
    recipe = Recipe((Column("a", "category"), Column("b", "category")), 20, (("a", "b"),))
    filled = len(np.unique(encode(recipe, table).indices))
    assert filled == pytest.approx(2**20 * -np.expm1(-300_000 / 2**20), abs=800)


def test_threads_share_a_recipe():
    table = pa.table({"x": np.arange(70_000).astype(str)})
    recipe = Recipe((CATEGORY,), 20)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: encode(recipe, rows).indices, table.to_batches(999))
        assert np.array_equal(np.concatenate(list(parts)), encode(recipe, table).indices)
