"""The shares of rows whose values training never saw."""

import numpy as np
import pandas as pd
import pytest

import clicklogit
from clicklogit import evaluate
from tests.evaluate.logs import PAST, TESTS, TODAY, fit, in_batches, keep_terms


@pytest.mark.parametrize("kind", ["exact", "stream", "classes", "weights"])
def test_unseen_values_are_counted(kind):
    today = TODAY.assign(
        site=TODAY.site.replace({"news": "News", "mail": None}),
        price=TODAY.price.where(TODAY.index % 10 > 0),
    )
    result = evaluate(fit(kind), in_batches(today))
    expected = {name: (~today[name].isin(PAST[name])).mean() for name in ("site", "ad")}
    assert min(expected.values()) > 0.1
    assert result["unseen"] == pytest.approx(expected | {"price": 0.1, "time": 0})
    assert ("unseen_note" in result) == (kind == "stream")


def test_a_row_with_one_new_item_is_unseen():
    unseen = evaluate(fit("lists"), TODAY)["unseen"]
    known = set(PAST.tags.explode())
    assert unseen["tags"] == pytest.approx(np.mean([not known >= set(t) for t in TODAY.tags]))
    assert unseen["title"] == pytest.approx((~TODAY.title.isin(PAST.title)).mean())


def test_unseen_says_what_a_model_cannot_tell():
    result = evaluate(fit(min_count=50, roles={"price": "linear"}), TODAY)
    rare = TODAY.ad.map(PAST.ad.value_counts()).fillna(0) < 50
    assert result["unseen"]["ad"] == pytest.approx(rare.mean())
    assert result["unseen"]["price"] is None and "under 50 training rows" in result["unseen_note"]

    result = evaluate(fit("l1"), PAST)
    assert result["unseen"]["ad"] > 0 and "L1" in result["unseen_note"]

    today = TODAY.assign(site=TODAY.site.replace({"news": "News"}))
    result = evaluate(keep_terms(fit("exact"), "site", "site:ad"), in_batches(today))
    known = (today.site + today.ad).isin(PAST.site + PAST.ad)
    new_ads = (~today.ad.isin(PAST.ad)).mean()
    assert result["unseen"]["ad"] == pytest.approx(new_ads) and (~known).mean() > new_ads + 0.1
    assert "For 'ad', used only in crosses" in result["unseen_note"]


@pytest.mark.parametrize("name", ["batch", "ftrl", "sgd"])
def test_a_version_1_model_tells_new_values_from_those_it_was_trained_on(name):
    model = clicklogit.load(TESTS / "version1" / f"{name}.clk")
    past = pd.read_csv(TESTS / "version1" / "predictions.csv", dtype=str, keep_default_na=False)
    past["click"] = np.resize(model.classes, len(past))
    today = past.assign(site=past.site.where(past.index % 4 > 0, "a new site"))
    shares = evaluate(model, today)["unseen"]
    if name == "sgd":  # which has a weight for all that it saw
        assert shares == {"site": 0.25, "visits": 0, "bid": 0, "at": 0}
    elif name == "batch":  # which has none for a value that came once
        is_rare = today.site.map(past.site.value_counts()).fillna(0) < 2
        assert shares["site"] == pytest.approx(is_rare.mean())
    else:  # whose L1 took the weights of some known values
        assert 0.25 <= shares["site"] < 0.5
