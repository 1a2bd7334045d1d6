"""Trained models: exact weights, missing and unparseable cells, lists, and borrowed terms."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer

import clicklogit
from clicklogit._glm import cache

N = 4000


def shop(seed=0):
    rng = np.random.default_rng(seed)
    site, slot, price = rng.integers(0, 6, N), rng.integers(0, 5, N), rng.lognormal(size=N)
    score = 2 * ((site + slot) % 2) + np.log(price) + site / 4 - 2
    return pd.DataFrame(
        {
            "site": np.char.add("s", site.astype(str)),
            "slot": np.char.add("p", slot.astype(str)),
            "price": price,
            "noise": rng.choice(list("abc"), N),
            "label": (rng.random(N) < expit(score)).astype(int),
        }
    )


@pytest.fixture(scope="module")
def searched():
    return clicklogit.train(shop())


def test_no_two_values_share_a_weight_and_an_unseen_one_adds_nothing():
    ids = np.char.add("u", np.arange(60_000).repeat(2).astype(str))
    model = clicklogit.train({"user": ids, "label": np.arange(120_000) // 2 % 3 == 0}, C=1)
    assert model.recipe.terms[0].size == 60_000 and model.model.width <= 60_001
    assert len(np.unique(model.predict_proba({"user": ids})[:, 1].round(2))) == 2
    unseen = model.predict_proba({"user": np.char.add("new", ids)})[:, 1]
    np.testing.assert_allclose(unseen, expit(model.model.intercept[0]), rtol=1e-15)


@pytest.mark.parametrize("options", [{"C": 1}, {"C": 1, "bits": 18}, {"solver": "ftrl"}])
def test_missing_that_training_never_saw_scores_as_an_average_row(options, tmp_path):
    log = shop()[["price", "site", "label"]]
    clicklogit.train(log, **options).save(tmp_path / "m.clk")
    model = clicklogit.load(tmp_path / "m.clk")
    mean = logit(model.predict_proba(log)[:, 1]).mean()
    served = logit(model.predict_one({"price": None, "site": None}))
    assert served == pytest.approx(mean, abs=0.15 if "solver" in options else 0.02)
    blank = pa.table({"price": pa.nulls(1), "site": pa.nulls(1)})
    assert logit(model.predict_proba(blank)[0, 1]) == pytest.approx(served)


def test_a_number_beyond_the_range_scores_as_the_nearest_end(searched):
    row = {"site": "s1", "slot": "p1", "noise": "a"}
    low, lower, high, higher = (searched.predict_one(row | {"price": x}) for x in (0, -9, 99, 1e30))
    assert lower == low < 0.1 and higher == high > 0.6


def test_unparseable_cells_are_counted_and_placed(tmp_path):
    log = shop().astype({"price": object})
    log.loc[[70, 3000], "price"] = ["#DIV/0!", "12a"]
    log.to_csv(tmp_path / "day.csv", index=False)
    message = (
        r"column 'price' has 2 cells that are not read as a number; the first is '#DIV/0!' in "
    )
    for options in [{"solver": "ftrl"}, {"C": 1}]:
        with pytest.warns(UserWarning, match=message + r".*day\.csv, line 72"):
            model = clicklogit.train(tmp_path / "day.csv", **options)
    with pytest.warns(UserWarning, match=message + r".*day\.csv, line 72"):
        wanted = clicklogit.predict(model, tmp_path / "day.csv")
    with pytest.warns(UserWarning, match=message + "row 70"):
        np.testing.assert_allclose(model.predict_proba(log.to_dict("records")), wanted)


@pytest.mark.parametrize(
    ("trained_on", "alike", "apart"),
    [
        (["4.1", "4.10", "2"], [("2", 2.0), ("4.1", 4.1)], ("4.1", "4.10")),
        (["4.10", "4.25", "2"], [("4.10", 4.1)], ("4.10", "4.25")),
        (["t", "f", "\\N"], [("t", True), ("f", False), ("\\N", None)], ("t", "f")),
        (["cafe\u0301", "M", "F"], [("cafe\u0301", "caf\u00e9")], ("F", False)),
    ],
)
def test_spellings_of_one_value(trained_on, alike, apart):
    rows = np.arange(900)
    log = {"x": np.array(trained_on)[rows % 3], "label": rows // 3 % 5 <= rows % 3}
    model = clicklogit.train(log, C=1)
    for pair in [*alike, apart]:
        first, second = (model.predict_one({"x": cell}) for cell in pair)
        assert (first == second) == (pair is not apart)
        assert model.predict_proba({"x": [pair[1]]})[0, 1] == pytest.approx(second)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_list_or_a_text_is_scikit_learns_bag_of_items(as_text, monkeypatch):
    rng = np.random.default_rng(0)
    tags = [[f"t{k}" for k in rng.integers(0, 9, rng.integers(1, 5))] for _ in range(500)]
    y, X = rng.integers(0, 2, 500), MultiLabelBinarizer().fit_transform(tags)
    log = {"tags": list(map(" ".join, tags)) if as_text else tags, "label": y}
    monkeypatch.setattr(cache, "MEMORY_BYTES", 1000)
    model = clicklogit.train(log, roles={"tags": "tokens"} if as_text else None, C=1, tol=1e-10)
    wanted = LogisticRegression(tol=1e-10).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(log), wanted, atol=1e-5)
    assert model.predict_one({"tags": log["tags"][0]}) == pytest.approx(wanted[0, 1], abs=1e-5)


def test_the_search_finds_the_cross_and_serving_needs_only_what_it_kept(searched):
    best = max(searched.recipe.terms, key=lambda term: term.ablation_loss)
    assert best.name == "site:slot"
    later = shop(1)[[*searched.recipe.names, "label"]]
    plain = clicklogit.train(shop(), search=False)
    assert not plain.recipe.crosses
    losses = [clicklogit.evaluate(model, shop(1))["log_loss"] for model in (searched, plain)]
    assert losses[0] == clicklogit.evaluate(searched, later)["log_loss"] < losses[1] - 0.05


def test_named_crosses_and_roles_are_kept():
    model = clicklogit.train(shop(), crosses="noise:slot", roles={"NOISE": "category"})
    assert {"noise", "noise:slot"} <= {term.name for term in model.recipe.terms}


@pytest.mark.parametrize("options", [{}, {"bits": 20}, {"solver": "ftrl"}])
def test_terms_and_penalties_from_another_model(searched, options):
    model = clicklogit.train(shop(), terms_from=searched, **options)
    assert model.settings.C == searched.settings.C
    terms = [[(t.name, t.penalty) for t in each.recipe.terms] for each in (model, searched)]
    assert terms[0] == terms[1]
    difference = np.abs(model.predict_proba(shop(1)) - searched.predict_proba(shop(1))).mean()
    assert difference < (0.1 if "solver" in options else 0.003)


def test_a_model_with_no_terms_still_serves(tmp_path):
    log = {"x": ["a", "b"] * 200, "label": [0, 0, 1, 1, 0, 0, 0, 0] * 50}
    clicklogit.train(log).save(tmp_path / "m.clk")
    model = clicklogit.load(tmp_path / "m.clk")
    assert not model.recipe.terms and model.predict_one({}) == pytest.approx(0.25)
    pd.DataFrame(log).to_csv(tmp_path / "day.csv")
    for found in (model.predict_proba(log), clicklogit.predict(model, tmp_path / "day.csv")):
        np.testing.assert_allclose(found[:, 1], [0.25] * 400)


def test_no_rows_give_no_probabilities(searched):
    assert searched.predict_proba([]).shape == searched.predict_proba(shop()[:0]).shape == (0, 2)


def visits(n_rows, seed, item_effect):
    rng = np.random.default_rng(seed)
    site, item = rng.integers(0, 4, n_rows), rng.integers(0, 2000, n_rows)
    effects = item_effect * np.random.default_rng(9).normal(size=2000)
    return {
        "site": np.char.add("s", site.astype(str)),
        "item": np.char.add("i", item.astype(str)),
        "label": rng.random(n_rows) < expit(site - 2 + effects[item]),
    }


@pytest.mark.parametrize("solver", ["ftrl", "sgd"])
@pytest.mark.parametrize("weight", [1, 100])
def test_a_stream_says_what_it_loses_to_a_width_that_it_has_outgrown(solver, weight):
    log, later = (visits(50_000, seed, 1) | {"w": np.full(50_000, weight)} for seed in (0, 1))
    options = {"solver": solver, "weight": "w", "C": 1 / weight}
    with pytest.warns(UserWarning, match="outgrown its width") as caught:
        narrow = clicklogit.train(log, bits=12, **options)
    wide = clicklogit.train(log, bits=20, **options)
    losses = [clicklogit.evaluate(model, later)["log_loss"] for model in (narrow, wide)]
    estimate = float(re.search(r"roughly ([\d.]+)%", str(caught[0].message))[1]) / 100
    assert 1 / 3 < estimate / (losses[0] / losses[1] - 1) < 3


def test_a_stream_warns_of_a_width_so_narrow_that_its_weights_show_nothing():
    with pytest.warns(UserWarning, match="most values share a weight"):
        clicklogit.train(visits(50_000, 0, 1), solver="ftrl", bits=4)


def test_a_stream_of_three_classes_warns_of_its_width():
    log = visits(50_000, 0, 1)
    log["label"] = log["label"] * (1 + np.arange(50_000) % 2)
    with pytest.warns(UserWarning, match="add roughly"):
        clicklogit.train(log, solver="ftrl", bits=12)


@pytest.mark.filterwarnings("error")
def test_a_stream_is_silent_about_collisions_that_cost_nothing():
    log = visits(50_000, 0, 0)
    model = clicklogit.train(log, solver="ftrl", bits=12, learning_rate=0.05)
    assert len(model.recipe.keys) > 2**12 / 3


@pytest.mark.parametrize(
    ("no", "yes"),
    [("no_click", "click"), ("Not Clicked", "Clicked"), ("view", "buy"), ("unpaid", "paid")],
)
def test_of_two_named_labels_the_click_is_last(no, yes):
    assert clicklogit.train({"label": [no, yes], "x": ["a", "b"]}).classes == (no, yes)


def test_classes_do_not_depend_on_how_the_rows_are_cut(tmp_path):
    for k, labels in enumerate([[0, 1], [-1, 1]]):
        pd.DataFrame({"label": labels * 40, "x": "a"}).to_csv(tmp_path / f"{k}.csv", index=False)
    assert clicklogit.train(tmp_path).classes == (-1, 0, 1)
    with pytest.raises(ValueError, match=r"1\.csv, line 2.*'-1' is not one of the classes"):
        clicklogit.train(tmp_path, solver="ftrl")


def test_a_list_of_timedeltas_scores_as_the_days_that_the_model_was_trained_on():
    days = np.arange(400) % 20
    log = {"age": [f"{n} days" for n in days], "label": (days + np.arange(400) % 7 > 12)}
    model = clicklogit.train(log, C=1)
    spans = [pd.Timedelta(days=2), None, pd.Timedelta(days=17).to_pytimedelta()]
    expected = model.predict_proba({"age": ["2 days", None, "17 days"]})
    assert expected[0, 1] < 0.2 < 0.8 < expected[2, 1]
    np.testing.assert_allclose(model.predict_proba({"age": spans}), expected)
