"""Fading, the correction of rare values and large logs, through `train`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import clicklogit
from clicklogit._train import select


def ids(prefix, numbers):
    return np.char.add(prefix, numbers.astype(str))


def loss_on(model, rows):
    return log_loss(rows.label, model.predict_proba(rows))


def drifting(n_rows=11_000, turn=8000, n_classes=2):
    """A row every five minutes. At row `turn`, every ad's effect changes sign."""
    rng = np.random.default_rng(0)
    ad, sign = rng.integers(0, 20, n_rows), np.where(np.arange(n_rows) < turn, 1, -1)
    scores = rng.normal(0, 0.7, (20, n_classes))[ad] * sign[:, None]
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    at = pd.date_range("2024-03-01", periods=n_rows, freq="5min")
    return pd.DataFrame({"at": at, "ad": ids("a", ad), "label": labels})


@pytest.mark.parametrize(
    ("half_life", "options"),
    [
        ("1d", {"time": "at"}),
        (288, {"time": "at"}),
        (288, {}),
        ("1d", {"time": "at", "weight": "w"}),
    ],
)
def test_a_half_life_is_a_weight_for_each_row(half_life, options):
    log = drifting(2000, 1500).assign(w=1.0 + np.arange(2000) % 3 * ("weight" in options))
    fading = 0.5 ** (np.arange(2000)[::-1] / 288)
    weights = log.w * fading * (log.w @ fading) / (log.w @ fading**2)
    X = pd.get_dummies(log.ad)
    reference = LogisticRegression(C=0.1, tol=1e-10).fit(X, log.label, weights)
    columns = ["ad", "label", *options.values()]
    rows = log[columns].sample(frac=1, random_state=0) if options else log[columns]
    ignore = ["at"] if options else []
    model = clicklogit.train(rows, half_life=half_life, C=0.1, tol=1e-12, ignore=ignore, **options)
    assert model.predict_proba(log) == pytest.approx(reference.predict_proba(X), abs=1e-4)


def test_a_length_of_time_needs_a_time():
    with pytest.raises(ValueError, match="name one with `time=`, or give the half-life as a num"):
        clicklogit.train(drifting(500).drop(columns="at"), half_life="3d")


def test_a_stray_date_in_the_future_does_not_age_the_other_rows():
    log = drifting(2000, 1500)
    stray = log.assign(at=log["at"].mask(log.index == 1999, pd.Timestamp("2099-01-01")))
    options = {"half_life": "1d", "C": 1, "time": "at", "ignore": "at"}
    expected, got = (clicklogit.train(rows, **options).predict_proba(log) for rows in (log, stray))
    assert got == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(
    ("n_classes", "columns", "options"),
    [(2, ["at", "ad"], {}), (2, ["ad"], {}), (2, ["ad"], {"l1_ratio": 1}), (4, ["at", "ad"], {})],
)
def test_old_rows_fade_where_effects_change(n_classes, columns, options):
    log = drifting(turn=7000, n_classes=n_classes)[[*columns, "label"]]
    past, future = log[:10_000], log[10_000:]
    model = clicklogit.train(past, **options)
    assert model.config.half_life.in_seconds == ("at" in columns)
    best = clicklogit.train(past[7000:][["ad", "label"]], C=1)
    assert loss_on(model, future) < 1.04 * loss_on(best, future)
    assert loss_on(clicklogit.train(past, half_life="inf"), future) > 1.07 * loss_on(best, future)


def test_no_row_fades_where_nothing_changes():
    assert str(clicklogit.train(drifting(turn=0)).config.half_life) == "inf"


def test_held_out_rows_count_alike_and_a_refit_keeps_the_half_life():
    log = drifting(10_000, 7000)
    model = clicklogit.train(log)
    refit = clicklogit.train(log, terms_from=model)
    assert refit.config.half_life == model.config.half_life
    assert refit.predict_proba(log) == pytest.approx(model.predict_proba(log), abs=0.01)
    plain = clicklogit.train(log, terms_from=model, half_life="3d", tol=1e-9)
    early = clicklogit.train(log[:8000], terms_from=plain, C=plain.settings.C, tol=1e-9)
    assert not plain.summary.get("corrected")
    assert plain.summary["held_out"]["log_loss"] == pytest.approx(loss_on(early, log[8000:]), 1e-4)


def test_a_refit_does_not_fade_rows_that_are_merely_sorted():
    log = drifting(10_000, 7000).drop(columns="at")
    model = clicklogit.train(log)
    with pytest.warns(UserWarning, match="old rows do not fade in this refit"):
        refit = clicklogit.train(log.sort_values("ad"), terms_from=model)
    unfaded = clicklogit.train(log, terms_from=model, half_life="inf")
    assert refit.predict_proba(log) == pytest.approx(unfaded.predict_proba(log), abs=0.01)


def long_tail(seed, n_rows=12_000, n_classes=2):
    """A tenth of the rows are of an item that is never seen again, and those favour class 1."""
    rng = np.random.default_rng(seed)
    is_rare, site = rng.random(n_rows) < 0.1, rng.integers(0, 5, n_rows)
    item = np.where(is_rare, rng.integers(1000, 10**9, n_rows), rng.integers(0, 2000, n_rows))
    scores = rng.gumbel(size=(n_rows, n_classes))
    scores[:, 1] += np.where(is_rare, 0.5, np.sin(item * 1.0) - 2) + 0.1 * site
    return pd.DataFrame({"item": ids("i", item), "site": ids("s", site), "label": scores.argmax(1)})


@pytest.mark.parametrize(
    ("n_classes", "options"), [(2, {}), (3, {}), (2, {"bits": 22}), (2, {"weight": "w"})]
)
def test_an_unseen_value_gets_the_rate_of_rare_ones(n_classes, options):
    log, fresh = (long_tail(seed, n_classes=n_classes) for seed in range(2))
    log = log.assign(w=1 + log.index % 4) if "weight" in options else log
    model = clicklogit.train(log, **options)
    plain = clicklogit.train(log, terms_from=model, C=model.settings.C)
    assert model.summary["corrected"] and "corrected" not in plain.summary
    unseen = fresh[~fresh.item.isin(log.item)]
    rate = (unseen.label == 1).mean()
    assert model.predict_proba(unseen)[:, 1].mean() == pytest.approx(rate, abs=0.06)
    assert plain.predict_proba(unseen)[:, 1].mean() < rate - 0.15
    assert loss_on(model, fresh) < 0.99 * loss_on(plain, fresh)


def test_a_saved_correction_serves_a_refit(tmp_path):
    clicklogit.train(long_tail(0)).save(tmp_path / "model.clk")
    log, fresh = long_tail(1), long_tail(2)
    searched = clicklogit.train(log)
    for options in ({}, {"validate": fresh}):
        refit = clicklogit.train(log, terms_from=tmp_path / "model.clk", **options)
        assert loss_on(refit, fresh) == pytest.approx(loss_on(searched, fresh), rel=0.004)
    row = fresh.iloc[0].to_dict()
    assert refit.predict_one(row) == pytest.approx(refit.predict_proba(fresh[:1])[0, 1])


@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"min_count": 3}])
@pytest.mark.parametrize("validates", [False, True])
def test_a_correction_fills_no_gap_in_a_sparse_table_and_does_no_harm(options, validates):
    log, fresh = long_tail(0), long_tail(1)
    model = clicklogit.train(log, validate=fresh if validates else None, **options)
    plain = clicklogit.train(log, terms_from=model, C=model.settings.C)
    assert len(model.recipe.keys) == pytest.approx(len(plain.recipe.keys), rel=0.05)
    assert loss_on(model, fresh) < 1.003 * loss_on(plain, fresh)


def test_values_that_live_for_a_day_do_not_upset_tomorrows_rate():
    rng = np.random.default_rng(0)
    story = np.arange(27_000) // 100 + rng.integers(0, 20, 27_000)
    at = pd.date_range("2024-03-01", periods=27_000, freq="29s")
    clicks = rng.random(27_000) < expit(np.sin(story**2 * 1.0) - 2)
    log = pd.DataFrame({"at": at, "story": ids("s", story), "label": clicks})
    model = clicklogit.train(log[:24_000], roles={"story": "category"})
    assert "story" not in model.summary.get("correction", {"terms": {}})["terms"]
    assert model.predict_proba(log[26_000:])[:, 1].mean() == pytest.approx(clicks.mean(), rel=0.2)


def test_a_large_log_finds_a_cross_that_its_first_sample_cannot(monkeypatch):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 40, (2, 32_000))
    clicks = rng.random(32_000) < expit(rng.normal(0, 0.3, (40, 40))[a, b] + np.sin(a) - 1)
    log = pd.DataFrame({"a": ids("a", a), "b": ids("b", b), "label": clicks})
    monkeypatch.setattr(select, "sample_size", lambda *_: 4000)
    assert clicklogit.train(log).recipe.crosses == (("a", "b"),)
    assert not clicklogit.train(log[:5000]).recipe.crosses
