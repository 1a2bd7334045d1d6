"""One model against another, and the gate."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

from clicklogit import evaluate, train
from clicklogit.cli import main
from tests.evaluate.logs import (
    FEATURES,
    TODAY,
    expand_impressions,
    fit,
    in_batches,
    make_log,
    row_losses,
)


@pytest.mark.parametrize("group", [None, "request"])
def test_the_interval_is_the_sandwich_estimate(model, group):
    other = fit(features=["ad"], label="action" if model.label == "action" else "click")
    rows = expand_impressions(model, TODAY)
    difference = row_losses(model, rows) - row_losses(other, rows)
    mean = np.average(difference, weights=rows.w)
    residuals = (rows.w * (difference - mean)).groupby(rows[group] if group else rows.index).sum()
    error = residuals.std() * len(residuals) ** 0.5 / rows.w.sum()
    result = evaluate(model, in_batches(TODAY), against=other, group=group, by="site")
    assert result["against"]["log_loss_difference"] == pytest.approx(mean)
    expected = scipy.stats.t.interval(0.95, len(residuals) - 1, mean, error)
    assert result["against"]["interval"] == pytest.approx(expected)
    news = rows.site == "news"
    assert result["by"]["news"]["log_loss_difference"] == pytest.approx(
        np.average(difference[news], weights=rows.w[news])
    )


def test_a_comparison_is_a_paired_t_test_that_copies_within_groups_do_not_narrow(tmp_path):
    model, other = fit(features=["site"]), fit("offset")
    other.save(tmp_path / "other.clk")
    rows = expand_impressions(model, TODAY).drop(columns="tags")
    expected = scipy.stats.ttest_rel(row_losses(model, rows), row_losses(other, rows))
    pd.concat([rows.assign(request=rows.index)] * 5).to_csv(tmp_path / "five.csv", index=False)
    result = evaluate(model, tmp_path / "five.csv", against=tmp_path / "other.clk", group="request")
    assert result["against"]["interval"] == pytest.approx(tuple(expected.confidence_interval()))
    assert evaluate(model, TODAY, against=model)["against"]["interval"] == [0, 0]
    assert evaluate(model, TODAY[:1], against=other)["against"]["interval"] is None


def test_classes_in_another_order_are_matched():
    turned = fit("classes", classes=["view", "buy", "cart"])
    result = evaluate(fit("classes"), TODAY, against=turned)
    assert result["against"]["log_loss_difference"] == pytest.approx(0, abs=1e-4)


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """A folder with three days' files, and models whose names say how they were trained."""
    folder = tmp_path_factory.mktemp("days")
    frames = [make_log(4000, seed)[["click", *FEATURES]] for seed in (11, 12, 13)]
    for number, frame in enumerate(frames, 1):
        frame.to_csv(folder / f"day_{number}.csv", index=False)
    frames[1].sample(frac=1, random_state=0).to_csv(folder / "shuffled_2.csv", index=False)
    for name, rows, options in [
        ("batch_1", frames[0], {"C": 1}),
        ("weak_1", frames[0][["click", "ad"]], {"C": 1}),
        ("batch_2", frames[1], {"C": 1}),
        ("stream_2", frames[1], {"solver": "ftrl"}),
    ]:
        train(rows, label="click", **options).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("new", "old", "data", "verdict", "trained_on", "status"),
    [
        ("batch_1", "weak_1", "day_3.csv", "better", [], 0),
        ("weak_1", "batch_1", "day_3.csv", "worse", [], 3),
        ("batch_1", "batch_1", "day_3.csv", "unclear", [], 0),
        ("stream_2", "weak_1", "day_3.csv", "better", [], 0),
        ("batch_2", "weak_1", "day_2.csv", "trained_on", ["model"], 3),
        ("stream_2", "weak_1", "day_2.csv", "trained_on", ["model"], 3),
        ("batch_2", "weak_1", "shuffled_2.csv", "trained_on", ["model"], 3),
        ("batch_2", "weak_1", "day_1.csv", "trained_on", ["against"], 3),
        ("batch_2", "stream_2", "shuffled_2.csv", "trained_on", ["model", "against"], 3),
        ("batch_2", "weak_1", "day_[23].csv", "trained_on", ["model"], 3),
    ],
)
def test_the_gate(days, new, old, data, verdict, trained_on, status, capsys):
    against = evaluate(days / new, days / data, against=days / old)["against"]
    assert (against["verdict"], against["trained_on"]) == (verdict, trained_on)
    command = ["evaluate", str(days / new), str(days / data), "--against", str(days / old)]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert ("trained on some of these rows" in printed) == bool(trained_on)
    assert ("This model is" in printed) != bool(trained_on)
    assert main([*command, "--gate"]) == status


@pytest.mark.parametrize("options", [{"C": 1}, {"solver": "ftrl"}])
def test_new_rows_with_the_same_few_values_are_not_taken_for_training_rows(options):
    past, today = (make_log(4000, seed)[["click", "site"]] for seed in (11, 12))
    model = train(past, label="click", **options)
    assert evaluate(model, today, against=model)["against"]["trained_on"] == []
    assert evaluate(model, past, against=model)["against"]["trained_on"] == ["model", "against"]
