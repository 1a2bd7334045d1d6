"""Inferring column roles."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clicklogit._features.encoder import encode
from clicklogit._features.infer import SAMPLE_ROWS, infer_recipe
from clicklogit.datasets import write_tsv

N = 10_000
rng = np.random.default_rng(0)
ZIPF = np.minimum(rng.zipf(1.3, N), 99_999)
VISITS = np.exp(rng.normal(2, 1.5, N)).astype(int)
DAYS = pd.date_range("2020-01-01", periods=N, freq="h")


def role_of(name, cells, **options):
    column = infer_recipe({name: cells, "other": ["a"] * len(cells)}, **options).columns[0]
    return ":".join(filter(None, [column.role, column.spelling]))


CASES = {
    "few codes": ("x", rng.integers(0, 6, N), "category"),
    "constant so far": ("x", np.zeros(N), "category"),
    "even ids": ("x", rng.integers(0, 1000, N), "category"),
    "scattered ids": ("x", rng.permutation(100_000)[ZIPF], "category"),
    "ids by popularity": ("x", ZIPF, "category"),
    "ids by appearance": ("x", pd.factorize(ZIPF)[0], "category"),
    "sorted ids": ("x", np.sort(rng.integers(0, 900, N)), "category"),
    "named ids": ("adID", VISITS, "category"),
    "versions": ("x", rng.choice(["4.4", "4.4.2", "10.0", "9"], N), "category"),
    "hexadecimal": ("x", rng.choice(["623049e6", "7e091613", "12345678"], N), "category"),
    "hexadecimal, mostly digits": ("x", [*(VISITS + 10**7).astype(str), "1000a2f3"], "category"),
    "ids and a stray": ("x", [*(np.arange(N) * 7919 % 1000).astype(str), "A17"], "category"),
    "a few prices": ("x", ["$5", "$10", "$20"] * 50, "category"),
    "visits": ("x", VISITS, "count"),
    "visits with a word": ("x", np.where(VISITS == 3, "unknown", VISITS.astype(str)), "count"),
    "visits with commas": ("x", [f"{n:,}" for n in VISITS * 9], "count:thousands-comma"),
    "years": ("x", rng.normal(1980, 15, N).astype(int), "number"),
    "ages": ("age", rng.integers(18, 80, N), "number"),
    "floats": ("x", rng.random(N), "number"),
    "three decimals": ("x", (1 + 500 * np.linspace(0, 1, N) ** 2).round(3), "number"),
    "halves": ("x", VISITS % 1000 / 2 + 1, "number"),
    "infinity": ("x", np.array([0, 1, np.inf]), "number"),
    "decimal commas": ("x", ["0,5", "1,234", "7"], "number:decimal-comma"),
    "timestamps": ("x", DAYS, "time"),
    "day first": ("x", DAYS.strftime("%d/%m/%Y %H:%M"), "time:day-first"),
    "month first": ("x", DAYS.strftime("%m/%d/%y"), "time:month-first"),
    "rising unix time": ("x", 1_600_000_000 + np.sort(rng.integers(0, 999, N)), "time"),
    "named unix time": ("click_ts", 16 * 10**11 + rng.integers(0, 10**9, N), "time"),
    "row numbers": ("x", np.arange(N), "ignore"),
    "unique ids": ("id", rng.integers(0, 2**63, N), "ignore"),
    "unique text": ("x", [f"r{i}" for i in range(N)], "ignore"),
    "an index": ("Unnamed: 0", np.arange(5), "ignore"),
}


@pytest.mark.parametrize("case", CASES)
def test_role(case):
    name, cells, role = CASES[case]
    assert role_of(name, pd.Series(cells)) == role
    assert role_of(name, [str(cell) for cell in cells]) == role


def test_choices_win_over_guesses():
    assert role_of("x", VISITS, roles={"x": "category"}) == "category"
    assert role_of("x", ZIPF, roles={"x": "count"}) == "count"
    assert role_of("x", np.arange(N), crosses="x:other") == "category"
    assert role_of("x", ["03/04/2020"], roles={"x": "time:day-first"}) == "time:day-first"


@pytest.mark.parametrize("cells", [["03/04/2020", "05/04/2020"], ["1,234", "2,500"]])
def test_a_spelling_that_the_rows_do_not_settle_is_an_error(cells):
    with pytest.raises(ValueError, match=r"column 'x'.*can be read two ways"):
        role_of("x", cells)


PRICES = [f"{n / 7:.2f}" for n in VISITS]


@pytest.mark.parametrize(
    ("cells", "strays", "role"),
    [
        (PRICES, ["#DIV/0!"], "number"),
        (PRICES, ["#REF!"] * 3000, "number"),
        (PRICES, ["tbd", "ask", "free", "none yet"], "number"),
        ([price.replace(".", ",") for price in PRICES], ["#DIV/0!"], "number"),
        (np.linspace(0, 1, N), ["12 kg"], "number"),
        ([0.5, 1.5], ["oops"], "number"),
        (VISITS, ["#NAME?"], "count"),
        (range(500), ["2.444", "13.050"], "count"),
        (DAYS, ["#VALUE!"], "time"),
        ([], [f"${price}" for price in PRICES], "number"),
        (range(500), [f"{n:,}".replace(",", " ") for n in range(1000, 3000)], "number"),
    ],
)
def test_strays_among_numbers_are_an_error_unless_the_role_is_given(cells, strays, role):
    column = [*map(str, cells), *strays]
    with pytest.raises(ValueError) as error:
        role_of("x", column)
    assert f"row {len(cells)}: column 'x' holds '{strays[0]}', which is not a {role}" in str(
        error.value
    )
    assert role_of("x", column, roles={"x": "category"}) == "category"


def test_ids_that_may_repeat_after_the_first_rows_are_kept():
    ids = [f"u{i}" for i in range(SAMPLE_ROWS)]
    assert {role_of(name, ids) for name in ("user_id", "deviceID", "uid")} == {"category"}
    assert {role_of(name, ids) for name in ("id", "request_id")} == {"ignore"}
    assert role_of("user_id", ids[:5000]) == "ignore"


def test_only_the_first_rows_count_however_they_are_batched():
    table = pa.table({"x": np.append(np.resize(VISITS, SAMPLE_ROWS), rng.random(N))})
    recipe = infer_recipe(table.slice(0, SAMPLE_ROWS))
    assert infer_recipe(pa.Table.from_batches(table.to_batches(777))) == recipe


@pytest.mark.parametrize(
    "cells",
    [rng.normal(37.7, 0.01, N), rng.lognormal(-9, 1.5, N), rng.normal(size=N), rng.random(N) * 1e9],
)
def test_buckets_follow_the_scale_of_the_numbers(cells):
    table = pa.table({"x": cells})
    _, counts = np.unique(encode(infer_recipe(table), table).indices, return_counts=True)
    assert 8 <= len(counts) <= 80
    assert counts.max() < 0.2 * N


def test_the_default_width_grows_with_the_features():
    many = {"site": rng.integers(0, 6000, N), "app": rng.integers(0, 6000, N)}
    assert infer_recipe({"site": ["a"]}).bits == 20
    assert infer_recipe(many).bits == 22
    assert infer_recipe(many, most_bits=21).bits == 21


def test_printing_escapes_control_characters():
    recipe = infer_recipe({"a\x1b": [1.5], "b": ["x"], "": [1]}, crosses="all")
    assert str(recipe).splitlines() == [
        "category  b",
        r"number    'a\x1b'",
        "ignore    '' (no name)",
        r"crosses   'a\x1b':b",
        "width     2^20",
    ]


def roles_in(path, **options):
    recipe = infer_recipe(pd.read_csv(path, dtype=str, **options))
    return {column.name: column.role for column in recipe.columns if column.role != "category"}


def test_generated_criteo_rows(tmp_path):
    write_tsv(N, tmp_path / "day.tsv")
    roles = roles_in(tmp_path / "day.tsv", sep="\t", header=None)
    assert roles == {str(i): "count" for i in range(1, 14)}


def test_real_logs(data_dir):
    logs = data_dir / "clicks"
    assert roles_in(logs / "amazon_access.csv.gz") == {}
    assert roles_in(logs / "avazu_10k.csv.gz") == {"id": "ignore"}
    assert roles_in(logs / "open_bandit_men.csv.gz") == {
        "Unnamed: 0": "ignore",
        "timestamp": "time",
        "propensity_score": "number",
    }
    # The 7th and the 10th counts have so few values that each gets a weight.
    assert roles_in(logs / "criteo_terabyte_1k.tsv", sep="\t", header=None) == {
        str(i): "count" for i in range(1, 14) if i not in (7, 10)
    }
