"""A value means the same in any type or format: in training, in a batch and in a single row."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import feature_reference as reference
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

import clicklogit
from clicklogit._features import (
    FitMode,
    build_vocabulary,
    infer_number_column,
    missing_words,
    read_numbers,
    refit_recipe,
    settle_formats,
)
from clicklogit.cli import main

N = 1500
rng = np.random.default_rng(0)
CENTS = rng.lognormal(11, 1.5, N).astype(int) + 1
SECONDS = rng.integers(1, 3000, N)
NOISE = rng.random(N)
MOMENTS = [dt.datetime(2024, 3, 1) + dt.timedelta(minutes=47 * k, seconds=9) for k in range(N)]


def fit(cells, click=NOISE < 0.3, **options):
    options = options if "solver" in options else {"C": 1} | options
    return clicklogit.train({"x": cells, "label": click[: len(cells)]}, **options)


def score(model, cells):
    """The click probabilities, on which a batch and single rows agree."""
    batch = model.predict_proba({"x": cells})[:, 1]
    np.testing.assert_allclose([model.predict_one({"x": cell}) for cell in cells], batch, rtol=1e-9)
    return batch


def assert_same_meaning(texts, plain, **options):
    """Training on either gives one model, which takes either."""
    click = np.argsort(np.argsort(plain)) / N > NOISE
    wanted = score(fit(plain, click), plain)
    assert wanted.std() > 0.02
    model = fit(texts, click, **options)
    for cells in (texts, plain):
        np.testing.assert_allclose(score(model, cells), wanted, atol=1e-4)


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        "${:,.2f}".format,
        "{:.2f} EUR".format,
        "CHF {:.2f}".format,
        "{:.2f}%".format,
        "{:.2f} ms".format,
        "{:.2f} m²".format,
        lambda x: f"{x / 1000:.5f} s" if abs(x) > 1000 else f"{x:.2f} ms",
        lambda x: german(f"{x / 1000:.5f}km" if abs(x) > 1000 else f"{x:.2f}m"),
        lambda x: (
            f"{x / 1000:.5f}MB" if abs(x) > 1000 else f"{x:.2f}KB" if x > 1 else f"{1000 * x:.0f}B"
        ),
        lambda x: f"-${-x:.2f}" if x < 0 else f"${x:.2f}",
        lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
        lambda x: f"{x:.2f}".replace("-", "\u2212"),
        lambda x: f"{x / 1000:.5f}K" if abs(x) > 1000 else f"{x:.2f}",
        lambda x: german(f"{x:,.2f}\u00a0€"),
        lambda x: german(f"R$ {x:,.2f}").removesuffix(",00"),
        lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","),
        lambda x: f"{x:,.2f}".replace(",", "\u2019"),
    ],
)
def test_formatted_amounts(write):
    amounts = ((CENTS - 9000) / 100).tolist()
    assert_same_meaning(list(map(write, amounts)), amounts)


@pytest.mark.parametrize(
    "write",
    [
        lambda s: f"00:{s // 60:02}:{s % 60:02}",
        lambda s: f"{s // 60}:{s % 60:02}",
        lambda s: f"{s // 60}m {s % 60}s" if s >= 60 else f"{s}s",
        lambda s: f"PT{s // 60}M{s % 60}S",
        lambda s: str(pd.Timedelta(seconds=s)),
        lambda s: dt.timedelta(seconds=s),
    ],
)
def test_durations(write):
    assert_same_meaning(list(map(write, SECONDS.tolist())), SECONDS.tolist())


def test_whole_days_are_a_number_of_days():
    days = [k % 40 for k in range(N)]
    model = fit([f"{k} day{'s' * (k != 1)}" for k in days])
    wanted = score(fit(days), days)
    for write in (int, "{} days".format, dt.timedelta, lambda k: pd.Timedelta(days=k)):
        found = model.predict_proba({"x": pa.array(map(write, days))})[:, 1]
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        assert model.predict_one({"x": write(days[3])}) == pytest.approx(wanted[3], abs=1e-4)


def test_negative_and_long_durations():
    seconds = (100 * SECONDS - 90_000).tolist()
    for kind in (pd.Timedelta, dt.timedelta):
        assert_same_meaning([str(kind(seconds=s)) for s in seconds], seconds)


@pytest.mark.parametrize(
    ("zone", "form"),
    [
        ("America/New_York", "%Y-%m-%d %H:%M:%S.000 America/New_York"),
        ("America/Los_Angeles", "%b %d, %Y %I:%M:%S\u202f%p %Z"),
        ("America/Chicago", "%Y-%m-%d %H:%M:%S CT"),
        ("Europe/Berlin", "%a %b %d %H:%M:%S %Z %Y"),
        ("Europe/Berlin", "%d/%m/%Y %H:%M:%S %Z"),
        ("Europe/Paris", "%Y-%m-%dT%H:%M:%S%z[Europe/Paris]"),
        ("Asia/Kolkata", "%a %b %d %Y %H:%M:%S GMT%z (India Standard Time)"),
        ("America/Denver", "%Y-%m-%d %H:%M:%S %z %Z"),
    ],
)
def test_times_with_the_name_of_a_zone(zone, form):
    """Both Europe and America change their clocks within these weeks."""
    local = (moment.replace(tzinfo=dt.UTC).astimezone(ZoneInfo(zone)) for moment in MOMENTS)
    assert_same_meaning([moment.strftime(form) for moment in local], MOMENTS)


@pytest.mark.parametrize(
    "pattern",
    [
        "%d-%b-%y %I.%M.%S.%f %p",
        "%d-%b-%y %I.%M.%S.%f000 %p +00:00",
        "%Y年%m月%d日 %H時%M分%S秒",
        "%Y년 %m월 %d일 %H:%M:%S",
        "%d.%m.%Y, %H:%M:%S Uhr",
        "%d/%m/%Y à %Hh%M:%S",
        "%B %d, %Y at %I:%M:%S %p",
        "%Y-%m-%d_%H-%M-%S",
    ],
)
def test_times_of_other_patterns(pattern):
    assert_same_meaning([moment.strftime(pattern) for moment in MOMENTS], MOMENTS)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M:%S CET", "%d.%m.%Y %H:%M:%S Uhr"])
def test_a_formatted_time_is_found_to_be_the_time_of_the_rows(pattern):
    texts = [MOMENTS[k].strftime(pattern) for k in NOISE.argsort()]
    model = clicklogit.train({"x": texts, "label": SECONDS % 3 == 0}, search=False)
    assert (model.config.time, model.summary["rule"]) == ("x", "the latest fifth by x")


def test_a_patterns_offset_counts_and_points_put_the_day_first():
    model = fit([f"{at:%d.%m.%Y um %H:%M} -0500" for at in MOMENTS[:300]])
    cells = ["02.03.2024 um 23:30 -0500", "03.03.2024 um 05:30 +01:00", "2024-03-03T04:30"]
    assert len(set(score(model, cells))) == 1
    assert "x=Sunday" in model.explain({"x": cells[0]})


def test_a_pattern_with_two_meanings_is_refused_until_a_role_gives_one(tmp_path):
    moments = MOMENTS[:300]  # which end before the 13th
    texts = [moment.strftime("%d/%m/%Y, %Hh%M:%S") for moment in moments]
    with pytest.raises(ValueError, match="two ways") as refusal:
        fit(texts)
    role = str(refusal.value).split("'")[-4]
    pd.DataFrame({"x": texts, "label": NOISE[:300] < 0.3}).to_csv(tmp_path / "log.csv", index=False)
    flags = ["--C", "1", "--role", f"x={role}", "--model", str(tmp_path / "model.clk"), "--quiet"]
    assert main(["train", str(tmp_path / "log.csv"), *flags]) == 0
    wanted = score(fit(moments, roles={"x": "time"}), moments)
    np.testing.assert_allclose(score(clicklogit.load(tmp_path / "model.clk"), texts), wanted)
    refit = fit(texts, terms_from=clicklogit.load(tmp_path / "model.clk"))
    np.testing.assert_allclose(score(refit, texts), wanted, atol=1e-4)
    for pattern in ("%H:%M", "%d%m%Y", "%Y-%m-%d %Y", "%Y-%m-%d %Q", "%Y-%m-%d\x1b"):
        with pytest.raises(ValueError, match="must be one for strptime"):
            fit(texts, roles={"x": f"time:{pattern}"})


@pytest.mark.parametrize(
    "cells",
    [
        [f"{at.day}. {['März', 'Avril'][at.month - 3]} 2024, {at:%H:%M}" for at in MOMENTS],
        [f"{at:%Y/%m/%d} {['午前', '午後'][at.hour // 12]} {at:%I:%M}" for at in MOMENTS],
        [f"{cents / 100} {['km', 'mi'][cents % 2]}" for cents in CENTS],
        [f"{'$€'[cents % 2]}{cents % 50}" for cents in CENTS],
    ],
)
def test_measurements_that_no_format_reads_are_refused(cells):
    with pytest.raises(ValueError, match=r"'x' holds (times such as|amounts in both).*category"):
        fit(cells)
    assert fit(cells, roles={"x": "category"}).recipe.columns[0].role == "category"


@pytest.mark.parametrize(
    "write",
    [
        lambda k: f"{MOMENTS[k]:%Y-%m-%d}_promo{k % 3}",
        lambda k: f"u{k}_{MOMENTS[k]}",
        lambda k: f"2019 AM {k % 12 + 1} PM 3 4 {k % 60}",
        lambda k: f"{k}{'ABC'[k % 3]}",
        lambda k: f"1.{k % 9} {['TDI', 'TSI'][k % 2]}",
        lambda k: f"10.{k % 12 + 1}.{k % 28 + 1}.{k % 24}.{k % 60}",
    ],
)
def test_names_with_numbers_in_them_stay_a_category(write):
    assert fit([write(k) for k in SECONDS % 400]).recipe.columns[0].role == "category"


def test_one_row_warns_of_a_cell_that_it_cannot_read():
    model = fit([f"${cents}" for cents in CENTS])
    with pytest.warns(UserWarning, match="'x' has a cell that is not read as a number") as caught:
        model.predict_one({"x": "€12"})
    assert caught[0].filename == __file__


def test_a_spreadsheets_days_can_be_given_as_a_time():
    days = [round((at - dt.datetime(1899, 12, 30)) / dt.timedelta(days=1), 6) for at in MOMENTS]
    model = fit(days, roles={"x": "time"})
    np.testing.assert_allclose(score(model, days), score(fit(MOMENTS), MOMENTS), atol=1e-4)


@pytest.mark.parametrize(
    "write", [str, json.dumps, lambda items: str(np.array(items)), lambda items: str(set(items))]
)
@pytest.mark.parametrize("items", [["a", "it's", "b, c", 'é"', "[d]", "e\\"], [1, 22, -3, 4, 5, 6]])
def test_lists_that_were_written_as_text(write, items):
    lists = [None, *([items[k] for k in range(6) if n >> k & 1] for n in SECONDS[:300].tolist())]
    texts = ["", *map(write, lists[1:])]
    wanted = score(fit(lists), lists)
    for model in (fit(texts), fit(lists)):
        np.testing.assert_allclose(score(model, texts), wanted, atol=1e-4)
    with pytest.raises(ValueError, match=r"row 1: column 'x' holds 'oops'.*tokens"):
        model.predict_proba({"x": [texts[1], "oops"]})


@pytest.mark.parametrize("form", ["('{}', '{}')", "[{}, {}]", "{{{},{}}}"])
def test_tuples_and_lists_without_quotes(form):
    pairs = [[f"a{n % 5}", f"b {n % 7}"] for n in SECONDS[:300]]
    texts = [form.format(*pair) for pair in pairs]
    np.testing.assert_allclose(score(fit(texts), texts), score(fit(pairs), pairs), atol=1e-4)


@pytest.mark.parametrize(
    ("n_values", "options"),
    [(40, {}), (40, {"solver": "ftrl"}), (40, {"roles": {"x": "category"}}), (1200, {})],
)
def test_a_fraction_keeps_its_weight_in_every_type(n_values, options):
    rates = (np.arange(n_values) + 0.5) / 7
    codes = np.arange(6000) % n_values
    model = fit(rates[codes], codes % 2 == 0, **options)
    wanted = score(model, rates)
    assert (wanted[::2] - wanted[1::2]).min() > 0.05
    for cells in (
        rates.astype(np.float32),
        rates.astype(np.float32).tolist(),
        np.nextafter(rates, 0),
        [f"{rate:.15g}" for rate in rates],
        [Decimal(f"{rate:.18f}") for rate in rates if rate < 0.1] + rates[rates >= 0.1].tolist(),
    ):
        np.testing.assert_allclose(score(model, cells), wanted)


def test_a_repeated_price_has_a_bucket_whose_edges_are_no_prices():
    prices = np.array([0.99, 4.5, 5, 19.99, 250.25])
    model = fit(prices[SECONDS % 5], SECONDS % 5 % 2 == 0)
    (edges,) = (t.edges for t in model.recipe.transforms if t.kind == "value")
    assert np.searchsorted(edges, prices).tolist() == [0, 1, 2, 3, 4]
    assert np.abs(np.subtract.outer(edges, prices)).min() > 0.1
    np.testing.assert_allclose(score(model, prices + 1e-4), score(model, prices), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"solver": "ftrl"}])
def test_round_amounts_are_not_taken_for_damaged_ids(options):
    digits = (SECONDS % 9 + 1).tolist()
    whole, short = [k * 10**11 for k in digits], [f"{k}e+11" for k in digits]
    for cells in (whole, short):
        model = fit(cells, SECONDS % 9 % 2 == 0, **options)
        assert score(model, whole).std() > 0.2
        np.testing.assert_allclose(score(model, short), score(model, whole))


@pytest.mark.parametrize("roles", [None, {"x": "category"}])
def test_one_short_price_does_not_make_closing_zeros_count(roles):
    prices = ["4.1", *(f"4.{k % 4 + 1}0" for k in SECONDS[1:])]
    model = fit(prices, SECONDS % 2 == 0, roles=roles)
    np.testing.assert_allclose(score(model, [4.1, 4.2]), score(model, ["4.10", "4.20"]))


def test_long_decimal_ids_stay_apart_in_a_category():
    ids = ["1512085950.000216", "1512085950.000310"]
    model = fit([ids[k % 2] for k in SECONDS], SECONDS % 2 == 1, roles={"x": "category"})
    np.testing.assert_allclose(score(model, ids), [0, 1], atol=0.05)


def test_a_decimal_is_not_read_by_the_columns_commas():
    model = fit([german(f"{cents / 100:,.2f}") for cents in CENTS], CENTS > 60_000)
    small, large = score(model, [4.5, 4500])
    np.testing.assert_allclose(score(model, ["4.500", "4,5"]), [large, small])
    assert model.predict_one({"x": Decimal("4.500")}) == pytest.approx(small)
    assert model.predict_proba(pa.table({"x": [Decimal("4.500")]}))[0, 1] == pytest.approx(small)


@pytest.mark.parametrize("word", ["NA", "None", "N/A"])
def test_na_is_a_value_only_beside_nulls(word):
    codes = SECONDS % 3
    model = fit([[word, "EMEA", None][k] for k in codes], codes == 0)
    np.testing.assert_allclose(score(model, [word, None, "", "NULL"]), [1, 0, 0, 0], atol=0.05)
    model = fit([None, *([word, "EMEA", "APAC"][k] for k in codes[1:])], codes == 0)
    np.testing.assert_allclose(score(model, [word, None]), [1, 1], atol=0.05)


def test_the_missing_words_are_those_of_pandas():
    assert missing_words() == pd._libs.parsers.STR_NA_VALUES | {"NaT", "\\N"}


def test_a_no_break_space_is_a_space():
    model = fit([["New York", "Paris"][k % 2] for k in SECONDS], SECONDS % 2 == 0)
    cells = ["New York", "New\u00a0York", "\u00a0New York\u202f"]
    np.testing.assert_allclose(score(model, cells), [1, 1, 1], atol=0.05)


def test_a_column_that_can_no_longer_be_read_is_an_error():
    encoder = clicklogit.FeatureEncoder().fit({"x": CENTS / 100})
    with pytest.raises(ValueError, match=r"'x' has 20 cells .* '\$0' in row 30. That is nearly"):
        encoder.transform({"x": [None] * 30 + [f"${k}" for k in range(20)]})
    with pytest.warns(UserWarning, match="20 cells"):
        encoder.transform({"x": ["1"] * 30 + ["ask"] * 20})
    codes = clicklogit.FeatureEncoder().fit({"x": [*map(str, SECONDS), *["V57"] * 100]})
    with pytest.warns(UserWarning, match="20 cells"):
        codes.transform({"x": ["V57"] * 20})
    with pytest.raises(ValueError, match="nearly all"):
        codes.transform({"x": ["$57"] * 20})


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["2,196", "1,004"], [2196, 1004]),
        (["24.500", "7", "24.000", "24", ""], [24500, 7, 24000, 24, np.nan]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["1\u00a0428", "9"], [1428, 9]),
        (["1,23,456", "12,345"], [123456, 12345]),
        (["5.000", "0.000", "12.000"], [5, 0, 12]),
        (["2.5", "1.125"], [2.5, 1.125]),
    ],
)
def test_counts_have_no_decimals_unless_they_show_some(cells, numbers):
    column = infer_number_column(build_vocabulary("x", None, [pa.array(cells)]), counts=True)
    np.testing.assert_array_equal(read_numbers(column, pa.array(cells)), numbers)
    with pytest.raises(ValueError, match="row 1: column 'x' holds 'many', which is not a number"):
        read_numbers(column, pa.array(["1", "many"]))


def test_a_role_may_settle_a_streams_format_and_nothing_else():
    recipe = fit(SECONDS, solver="ftrl").recipe
    settled = settle_formats(recipe, {"X": "number:thousands-comma"})
    assert (settled.columns[0].format, settled.terms) == ("thousands-comma", recipe.terms)
    for role in ("category", "number:decimal-comma"):
        with pytest.raises(ValueError, match="'x' has the role number:thousands-comma"):
            settle_formats(settled, {"x": role})


def test_a_refit_takes_its_edges_and_format_from_the_new_rows():
    old = fit(1 + NOISE).recipe
    cells = [f"{x:.4f} €" for x in 30 + 30 * NOISE]
    vocabularies = {"x": build_vocabulary("x", None, [pa.array(cells)])}
    new = refit_recipe(old, vocabularies, FitMode.BATCH)
    assert [(t.name, t.penalty) for t in new.terms] == [(t.name, t.penalty) for t in old.terms]
    assert new.transforms == fit(cells).recipe.with_keys(None).transforms


def test_a_model_file_holds_no_key_that_can_be_run_backwards(tmp_path):
    ids = rng.integers(2**62, 2**63, 20)
    model = fit(ids[SECONDS % 20], expit(SECONDS % 20 - 10) > NOISE)
    model.save(tmp_path / "new.clk")
    stored = (tmp_path / "new.clk").read_bytes()
    keys = [reference.key(model.recipe.transforms[0], id) for id in ids.tolist()]
    assert not any(key.to_bytes(8, "little") in stored for key in keys)
    assert len(set(score(clicklogit.load(tmp_path / "new.clk"), ids))) == 20

    old = Path(__file__).parents[1] / "version2" / "searched.clk"
    assert not any(key.tobytes() in old.read_bytes() for key in clicklogit.load(old).recipe.keys)
