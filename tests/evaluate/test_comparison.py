"""One model against another, and the gate."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

from clicklogit import evaluate
from tests.evaluate.logs import TODAY, expand_impressions, fit, in_batches, row_losses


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
