"""What is held out, and what the printed figures mean."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import clicklogit

N = 3000


def news(seed=0):
    """A log in time order, whose articles each live for a tenth of it."""
    rng = np.random.default_rng(seed)
    article, user = np.arange(N) // 30 + rng.integers(0, 10, N), rng.integers(0, 150, N)
    return pd.DataFrame(
        {
            "at": pd.date_range("2024-03-01", periods=N, freq="7min"),
            "user": np.char.add("u", user.astype(str)),
            "article": np.char.add("a", article.astype(str)),
            "price": rng.lognormal(size=N),
            "label": (rng.random(N) < expit(2 * np.sin(article * 77) - 1)).astype(int),
        }
    )


def trained(log, **options):
    return clicklogit.train(log, search=False, **options)


@pytest.mark.parametrize("order", [None, "user", "label", "price"])
def test_the_latest_fifth_is_held_out_in_any_order(order):
    log = news()
    model = trained(log.sort_values(order) if order else log, ignore="price", tol=1e-8)
    assert model.summary["rule"] == "the latest fifth by at"
    held, late = model.summary["held_out"], log[2400:]
    assert held["rows"] == 600
    assert held["base_log_loss"] == pytest.approx(log_loss(late.label, [late.label.mean()] * 600))
    early = clicklogit.train(log[:2400], terms_from=model, C=model.settings.C, tol=1e-8)
    p = early.predict_proba(late)[:, 1]
    assert held["log_loss"] == pytest.approx(log_loss(late.label, p), abs=1e-4)
    assert held["auc"] == pytest.approx(roc_auc_score(late.label, p), abs=1e-3)


@pytest.mark.parametrize(
    ("order", "rule"),
    [
        (None, "the last fifth"),
        ("label", "a random fifth, since the rows are sorted or grouped by the label"),
        ("user", "the last fifth, in order of user, which may be time or a mere sort"),
        ("price", "the last fifth, in order of price, which may be time or a mere sort"),
    ],
)
def test_without_a_time(order, rule):
    log = news().drop(columns="at").sample(frac=1, random_state=0)
    summary = trained(log.sort_values(order) if order else log).summary
    assert (summary["rule"], summary["held_out"]["rows"]) == (rule, 600)
    assert summary["held_out"]["auc"] > 0.7


@pytest.mark.parametrize("name", ["signup_date", "d"])
def test_a_users_own_date_is_not_the_rows_time(name):
    log = news().drop(columns="at")
    log[name] = pd.Timestamp("2015-01-01") + pd.to_timedelta(log.user.str[1:].astype(int) * 19, "D")
    assert trained(log).summary["rule"] == "the last fifth"


def test_a_named_time_may_be_a_number_and_need_not_be_a_feature():
    log = news().drop(columns="at").assign(Day=np.arange(N) // 300).sample(frac=1, random_state=0)
    model = trained(log, time="day", ignore="day")
    late = log[log.Day >= 8]
    assert "Day" not in model.recipe.names and model.summary["rule"] == "the latest fifth by Day"
    base = log_loss(late.label, [late.label.mean()] * 600)
    assert model.summary["held_out"]["base_log_loss"] == pytest.approx(base)
    with pytest.raises(ValueError, match=r"row 0: column 'user' holds 'u\d+', but `time=` needs"):
        trained(log, time="user")


def test_a_fall_in_the_click_rate_shows():
    log = news().drop(columns=["at", "article"])
    log.loc[2400:, "label"] *= np.arange(600) % 4 == 0
    assert trained(log).summary["held_out"]["calibration"] > 3


def test_sampled_negatives_give_the_figures_of_the_full_traffic():
    rng = np.random.default_rng(0)
    site = rng.integers(0, 9, 60_000)
    click = rng.random(60_000) < expit(site / 3 - 4)
    traffic = pd.DataFrame({"site": np.char.add("s", site.astype(str)), "label": click})
    log = traffic[click | (rng.random(60_000) < 0.2)]
    full, sampled = trained(traffic).summary, trained(log, negative_sample_rate=0.2).summary
    for name in ("log_loss", "base_log_loss", "auc", "calibration"):
        assert sampled["held_out"][name] == pytest.approx(full["held_out"][name], rel=0.07)


@pytest.mark.parametrize("options", [{}, {"search": False}, {"C": 1}, {"solver": "ftrl"}])
def test_validation_rows_are_judged_and_not_trained_on(tmp_path, options):
    for k in range(2):
        news(k).to_csv(tmp_path / f"day_{k}.csv", index=False)
    model = clicklogit.train(tmp_path / "day_*", validate=tmp_path / "day_1.csv", **options)
    assert model.summary["rows"] == N
    loss = log_loss(news(1).label, model.predict_proba(news(1)))
    assert model.summary["held_out"]["log_loss"] == pytest.approx(loss)


def test_the_search_does_not_flatter_noise():
    results = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        log = {f"c{k}": rng.integers(0, 3 + 4 * k, 1500) for k in range(12)}
        model = clicklogit.train(log | {"label": rng.integers(0, 2, 1500)})
        results.append(model.summary["held_out"])
    assert np.mean([each["normalized_entropy"] for each in results]) > 0.999
    assert np.mean([each["auc"] for each in results]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"C": 1}, {"solver": "ftrl"}])
def test_a_column_that_gives_away_the_label_is_named(options):
    log = news()
    with pytest.warns(UserWarning, match="column 'paid' alone gives away the label") as caught:
        clicklogit.train(log.assign(paid=log.price.where(log.label == 1)), **options)
    assert len(caught) == 1


@pytest.mark.parametrize("n_files", [1, 4])
def test_a_stream_sorted_by_label_is_refused(n_files):
    log = pd.concat([news(seed).sort_values("label") for seed in range(n_files)])
    with pytest.raises(ValueError, match="sorted by their label"):
        clicklogit.train(log, solver="ftrl")
