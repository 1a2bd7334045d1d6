"""An option means the same in every mode, or is refused; and a refit starts from the model's."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

import clicklogit
from clicklogit import evaluate, load, train


def traffic(seed, n=6000):
    rng = np.random.default_rng(seed)
    site, seconds = rng.integers(0, 6, n), rng.integers(0, 20 * 86_400, n)
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s"),
            "site": np.char.add("s", site.astype(str)),
            "worth": rng.integers(1, 4, n),
            "bias": rng.normal(0, 0.2, n),
            "tapped": np.where(rng.random(n) < expit(site / 2 - 3), "won", "lost"),
        }
    )


KEPT = {
    "label": "tapped",
    "classes": ["won", "lost"],
    "weight": "worth",
    "offset": "bias",
    "class_weight": {"won": 2},
    "negative_sample_rate": 0.5,
    "fit_intercept": False,
    "l1_ratio": 0.5,
}


@pytest.mark.parametrize(
    "options", [{"min_count": 3, "tol": 1e-6, "seed": 4, "time": "at"}, {"solver": "ftrl"}]
)
def test_a_refit_keeps_the_options_unless_told_otherwise(options, tmp_path):
    train(traffic(0), C=0.3, **KEPT, **options).save(tmp_path / "terms.clk")
    mode = {"solver": "ftrl"} if "solver" in options else {}
    refit = train(traffic(1), terms_from=tmp_path / "terms.clk", **mode)
    spelled_out = train(traffic(1), C=0.3, **KEPT, **options)
    assert refit.config == spelled_out.config
    rows = traffic(2, 200)
    np.testing.assert_allclose(
        refit.predict_proba(rows), spelled_out.predict_proba(rows), atol=0.01
    )
    plain = train(traffic(1), terms_from=refit, weight="", class_weight={}, negative_sample_rate=1)
    assert (plain.weight, plain.class_weights, plain.offset) == (None, None, "bias")
    assert plain.settings.negative_sample_rate == 1


def test_a_refit_of_a_sampled_log_predicts_the_full_traffic():
    def sampled(seed):
        rows = traffic(seed, 30_000)[["site", "tapped"]]
        return rows[(rows.tapped == "won") | (rows.index % 5 == 0)]

    options = {"label": "tapped", "classes": ["lost", "won"], "negative_sample_rate": 0.2}
    terms = train(sampled(0), **options)
    for mode in ({}, {"solver": "ftrl"}):
        refit = train(sampled(1), terms_from=terms, **mode)
        assert evaluate(refit, traffic(2, 30_000))["calibration"] == pytest.approx(1, abs=0.06)


def test_a_refit_holds_out_by_a_time_that_has_no_term():
    terms = train(traffic(0), label="tapped", classes=["lost", "won"], ignore=["worth", "bias"])
    assert "at" not in terms.recipe.names
    assert train(traffic(1), terms_from=terms).summary["rule"] == terms.summary["rule"]
    assert "by at" in terms.summary["rule"]
    assert "by at" not in train(traffic(1).drop(columns="at"), terms_from=terms).summary["rule"]


@pytest.mark.parametrize("search", [True, False])
def test_a_refit_under_l1_is_as_good_as_a_fit_from_nothing(search):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.3, (3, 100))

    def rows(n):
        codes = rng.integers(0, 100, (3, n))
        score = np.take_along_axis(effects, codes, 1).sum(axis=0) + rng.logistic(size=n)
        columns = {f"c{k}": np.char.add("v", codes[k].astype(str)) for k in range(3)}
        return columns | {"label": score > 1}

    log, later = rows(15_000), rows(15_000)
    refit = train(log, terms_from=train(log, search=search), l1_ratio=1)
    expected = evaluate(train(log, search=search, l1_ratio=1), later)["log_loss"]
    assert evaluate(refit, later)["log_loss"] == pytest.approx(expected, rel=0.003)


SMALL = {"site": ["a", "b", "b"] * 20, "day": list(range(60)), "label": [0, 1, 0] * 20}


@pytest.mark.parametrize(
    ("mode", "option"),
    [
        *(({"solver": "sgd"}, {name: 2}) for name in ("max_iter", "tol", "seed", "min_count")),
        ({"solver": "ftrl"}, {"time": "day"}),
        ({"solver": "ftrl"}, {"half_life": "3d"}),
        ({"solver": "ftrl"}, {"batch_size": 2}),
        ({}, {"batch_size": 2}),
        ({"solver": "newton"}, {"learning_rate": 0.1}),
    ],
)
def test_an_option_that_the_mode_cannot_use_is_refused(mode, option):
    with pytest.raises(ValueError, match=f"^`{next(iter(option))}=` "):
        train(SMALL, **mode, **option)


@pytest.mark.parametrize("given", ["3 days", "0", -1, "1e", True, float("nan")])
def test_a_wrong_half_life(given):
    with pytest.raises(ValueError, match="`half_life=` must be a time such as 3d"):
        train(SMALL, half_life=given)


def test_columns_may_be_named_by_number():
    log = pd.DataFrame({0: SMALL["label"], 1: SMALL["site"], 2: 2.0})
    assert train(log, label=0, weight=2, C=1).recipe.names == ("1",)


def test_a_fit_that_stops_short_warns():
    with pytest.warns(ConvergenceWarning, match="stopped after 1 epochs") as caught:
        train(traffic(0), label="tapped", classes=["lost", "won"], C=100, max_iter=1)
    assert len(caught) == 1


def test_the_signature_shows_every_option_that_a_model_keeps():
    parameters = inspect.signature(train).parameters
    assert set(train(SMALL, C=1).config.to_options()) <= set(parameters)
    assert not any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def test_every_function_that_takes_a_model_takes_its_path(tmp_path):
    path, out = tmp_path / "m.clk", io.BytesIO()
    model = train(SMALL, C=1)
    model.save(path)
    np.testing.assert_array_equal(clicklogit.predict(path, SMALL), model.predict_proba(SMALL))
    clicklogit.write_predictions(str(path), SMALL, out)
    assert out.getvalue().count(b"\n") == 61
    assert evaluate(path, SMALL) == evaluate(model, SMALL)
    assert str(clicklogit.inspect(path)) == str(clicklogit.inspect(model))
    clicklogit.export(path, tmp_path / "copy.clk")
    assert load(tmp_path / "copy.clk").config == model.config
    with pytest.raises(ValueError, match="also an input"):
        clicklogit.write_predictions(path, SMALL, path)


def days_with_a_late_column(folder):
    rng = np.random.default_rng(0)
    days = []
    for _ in range(3):
        slot = rng.integers(0, 2, 400)
        rows = pd.DataFrame(
            {"site": rng.choice(["a", "b"], 400), "slot": np.array(["x", "y"])[slot]}
        )
        days.append(rows.assign(label=(rng.random(400) < 0.2 + 0.5 * slot) * 1))
    days[0] = days[0].drop(columns="slot")
    for day, rows in enumerate(days):
        rows.to_csv(folder / f"day_{day}.csv", index=False)
    return pd.concat(days)


def test_a_column_that_appears_late_is_missing_before(tmp_path):
    whole = days_with_a_late_column(tmp_path)
    for options in ({}, {"roles": {"slot": "category"}, "crosses": "site:slot"}):
        model, expected = (train(data, C=1, tol=1e-9, **options) for data in (tmp_path, whole))
        np.testing.assert_allclose(model.predict_proba(whole), expected.predict_proba(whole), 1e-3)
    assert train(tmp_path, C=1, ignore="slot").recipe.names == ("site",)
    with pytest.raises(ValueError, match="missing column 'slut'"):
        train(tmp_path, C=1, ignore="slut")


def test_a_stream_does_not_lose_a_late_column_in_silence(tmp_path):
    days_with_a_late_column(tmp_path)
    with pytest.raises(ValueError, match=r"day_1.csv has the column 'slot'.*`ignore=`"):
        train(tmp_path, solver="ftrl")
    assert train(tmp_path, solver="ftrl", ignore="slot").summary["rows"] == 1200
