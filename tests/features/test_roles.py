"""A column's role and transforms, from its cells alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clicklogit._features import (
    FeatureOptions,
    FitMode,
    build_vocabulary,
    infer_recipe,
    merge_vocabularies,
    wanted_names,
)
from clicklogit._io import as_table

N = 10_000
rng = np.random.default_rng(0)
VISITS = np.exp(rng.normal(2, 1.5, N)).astype(int)
HOURS = pd.date_range("2020-01-01", periods=N, freq="h")
BATCH, STREAM = FitMode.BATCH, FitMode.STREAM
EVERY, NUMERIC, CLOCK = "value coarse fine linear", "coarse fine linear", "hour weekday"


def recipe_of(table, mode=BATCH, **options):
    options = FeatureOptions.of(**options)
    declared = options.declared(list(table), {})
    table = as_table(table, wanted_names(declared))
    found = {n: build_vocabulary(n, declared[n], table[n].chunks) for n in table.column_names}
    return infer_recipe(found, declared, options, mode)


def read_as(cells, mode=BATCH, name="x", **options):
    recipe = recipe_of({name: cells, "other": ["a"] * len(cells)}, mode, **options)
    return recipe.columns[0].full_role, " ".join(
        each.kind for each in recipe.transforms if each.column == name
    )


CASES = {
    "a flag": (rng.integers(0, 2, N), "category", "value"),
    "few codes": (rng.integers(0, 6, N), "number", "value linear"),
    "ids or counts": (VISITS, "number", EVERY),
    "long ids": (10**17 + VISITS, "category", "value"),
    "versions": (rng.choice(["4.4", "4.4.2", "10.0.1", "9.1b"], N), "category", "value"),
    "hexadecimal, mostly digits": (
        [*(VISITS + 10**7).astype(str), "1000a2f3"],
        "category",
        "value",
    ),
    "a few prices": (["$5", "$10", "$20"] * 50, "category", "value"),
    "a stray": ([*VISITS.astype(str), "#DIV/0!"], "number", EVERY),
    "commas": ([f"{n:,}" for n in VISITS * 9], "number:thousands-comma", EVERY),
    "decimal commas": (["0,5", "1,234", "7"], "number:decimal-comma", "fine linear"),
    "names that end in numbers": ([f"v{n}.5" for n in VISITS], "category", "value"),
    "codes that end in numbers": ([f"SKU {n}" for n in VISITS], "category", "value"),
    "seats": ([f"{n % 30}{'ABCDEF'[n % 7 % 6]}" for n in VISITS], "category", "value"),
    "sizes": ([f"{n}x250" for n in VISITS], "category", "value"),
    "keywords in brackets": ([f"[red shoes {n}]" for n in VISITS], "category", "value"),
    "places": ([f"({n}.5, -7.25)" for n in VISITS], "category", "value"),
    "objects": ([f'{{"a": {n}, "b": 1}}' for n in VISITS], "category", "value"),
    "releases": (rng.choice(["4.1", "4.2", "4.9", "4.10", "5.0"], N), "category", "value"),
    "times of day": ([f"{n % 24:02}:{n % 59:02}:00" for n in range(N)], "time", f"value {CLOCK}"),
    "the first minutes of a day": (
        [f"00:{n // 60:02}:{n % 60:02}" for n in range(900)],
        "time",
        CLOCK,
    ),
    "infinity": (np.array([0, np.inf] * 9), "number", "value"),
    "floats": (rng.random(N), "number", NUMERIC),
    "floats that start late": (
        np.append(np.full(30_000, np.nan), rng.random(N)),
        "number",
        NUMERIC,
    ),
    "timestamps": (HOURS, "time", CLOCK),
    "day first": (HOURS.strftime("%d/%m/%Y %H:%M"), "time:day-first", CLOCK),
    "month names": (HOURS.strftime("%b %d, %Y %H:%M"), "time", CLOCK),
    "compact hours": (HOURS.strftime("%y%m%d%H"), "time:yymmdd", CLOCK),
    "compact days": (HOURS.strftime("%Y%m%d"), "time:yyyymmdd", f"value {CLOCK}"),
    "rising unix time": (1_600_000_000 + 60 * np.arange(N), "time", CLOCK),
    "unix time or ids": (16 * 10**8 + rng.permutation(N) % 99 * 999, "open", f"{EVERY} {CLOCK}"),
    "row numbers": (np.arange(N), "ignore", ""),
    "unique ids": (rng.integers(2**62, 2**63, N), "ignore", ""),
    "unique text": ([f"r{i}" for i in range(N)], "ignore", ""),
}


@pytest.mark.parametrize("case", CASES)
def test_text_and_typed_cells_get_the_same_transforms_whatever_the_name(case):
    cells, *wanted = CASES[case]
    assert list(read_as(pd.Series(cells), name="user_id")) == wanted
    assert list(read_as([str(cell) for cell in cells], name="price")) == wanted


def test_what_is_declared_is_taken():
    assert read_as(VISITS, roles={"x": "category"}) == ("category", "value")
    assert read_as(pd.Categorical(VISITS)) == ("category", "value")
    assert read_as(VISITS, roles={"x": "count"}) == ("count", "fine")
    assert read_as(VISITS, roles={"x": "number"}) == ("number", NUMERIC)
    assert read_as(VISITS, roles={"x": "linear"}) == ("linear", "linear")
    assert read_as([f"r{i}" for i in range(N)], crosses="x:other") == ("category", "value")
    assert read_as(["03/04/2020"], roles={"x": "time:day-first"}) == ("time:day-first", CLOCK)
    assert read_as(["14102100"], roles={"x": "time"}) == ("time:yymmdd", CLOCK)


def test_a_role_that_most_cells_do_not_suit_is_an_error():
    with pytest.raises(ValueError, match=r"row 1: column 'x' holds 'ask', and most of its cells"):
        read_as(["7", *["ask"] * 200], roles={"x": "number"})


def test_a_stream_keeps_open_what_it_has_seen_too_little_of():
    assert read_as([None] * N, STREAM) == ("open", f"value fine {CLOCK}")
    assert read_as([0] * N, STREAM) == ("number", "value fine")
    assert read_as([14102100] * N, STREAM) == ("open:yymmdd", f"value fine {CLOCK}")
    assert read_as([f"u{i}" for i in range(N)], STREAM) == ("category", "value")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{'$€'[n % 2]}{n / 7:.2f}" for n in VISITS], "amounts in both '.' and '.'"),
        ([*map(str, range(500)), "2.444", "13.050"], "row 500: .* a point between its thousands"),
    ],
)
def test_amounts_that_would_be_misread_need_a_role(cells, message):
    with pytest.raises(ValueError, match=message):
        read_as(cells)
    assert read_as(cells, roles={"x": "category"}) == ("category", "value")


@pytest.mark.parametrize(
    "cells",
    [rng.normal(37.7, 0.01, N), rng.lognormal(-9, 1.5, N), rng.normal(size=N), rng.random(N) * 1e9],
)
def test_buckets_and_the_linear_transform_follow_the_scale_of_the_numbers(cells):
    coarse, fine, linear = recipe_of({"x": cells}).transforms
    for transform, n in [(coarse, 6), (fine, 24)]:
        counts = np.bincount(np.searchsorted(transform.edges, cells, "right"))
        assert len(counts) == n and 0.5 < counts.min() * n / N < counts.max() * n / N < 1.5
    assert all(edge == float(f"{edge:.6g}") for edge in fine.edges)
    read = build_vocabulary("x", None, [pa.array(cells)]).read(
        recipe_of({"x": cells}).used[0], [linear]
    )
    assert abs(read[linear].mean()) < 0.05 and 0.95 < read[linear].std() < 1.15
    assert np.abs(read[linear]).max() < 4


def test_counts_are_bucketed_as_documented():
    counts = np.arange(-40, 3000).clip(-30, 2900)
    (transform,) = recipe_of({"x": counts}, roles={"x": "count"}).transforms
    sizes = np.abs(counts)
    wanted = np.sign(counts) * np.where(sizes < 3, sizes, np.log(sizes.clip(1)) ** 2 // 1 + 2)
    found = np.searchsorted(transform.edges, counts, "right")
    assert np.array_equal(found, np.unique(wanted, return_inverse=True)[1])


def test_a_number_that_most_rows_have_leaves_buckets_for_the_rest():
    cells = np.where(rng.random(N) < 0.9, 0, rng.lognormal(size=N))
    fine = next(each for each in recipe_of({"x": cells}).transforms if each.kind == "fine")
    assert len(fine.edges) == 23


def test_vocabularies_of_parts_merge_into_that_of_the_whole():
    pieces = [pa.array(VISITS[:4000]), pa.array(VISITS[4000:].astype(str))]
    joined, numbers = merge_vocabularies(
        [build_vocabulary("x", None, [each]) for each in pieces], [0, 4000]
    )
    values, rows, counts = np.unique(VISITS, return_index=True, return_counts=True)
    order = rows.argsort()
    assert [int(joined.cell(k)) for k in range(len(joined))] == values[order].tolist()
    assert (joined.rows.tolist(), joined.counts.tolist()) == (sorted(rows), counts[order].tolist())
    assert values[order][numbers[1]].tolist() == pd.unique(VISITS[4000:]).tolist()


def test_parts_that_disagree_on_lists_are_refused():
    parts = [build_vocabulary("x", None, [pa.array(cells)]) for cells in (["[1]"], [""], ["", "a"])]
    assert merge_vocabularies(parts[:2], [0, 1])[0].role == "list"
    with pytest.raises(
        ValueError, match="row 3: column 'x' holds 'a', where other rows hold lists"
    ):
        merge_vocabularies(parts, [0, 1, 2])


def test_printing_escapes_control_characters():
    recipe = recipe_of({"a\x1b": [1.5], "b": ["x"], "": [1]}, crosses="all")
    assert str(recipe).splitlines() == [
        "category  b",
        r"number    'a\x1b'",
        "ignore    '' (no name)",
        r"crosses   'a\x1b':b",
    ]
