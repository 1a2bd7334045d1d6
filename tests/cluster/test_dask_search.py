"""A cluster reads the rows' order, fades them and corrects rare values as one machine does."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import clicklogit


@pytest.mark.parametrize("kind", ["drifting", "copied"])
def test_a_cluster_makes_the_same_choices(client, tmp_path, kind):
    rng, n_rows = np.random.default_rng(0), 9000
    ad, is_rare = rng.integers(0, 20, n_rows), rng.random(n_rows) < 0.1
    item = np.where(is_rare, rng.integers(2000, 10**9, n_rows), rng.integers(0, 1500, n_rows))
    turned = (np.arange(n_rows) > 5000) & (kind == "drifting")
    scores = np.where(turned, -1, 1) * np.sin(ad) + np.where(is_rare, 1, np.sin(item) - 2)
    log = pd.DataFrame({"ad": ad, "item": item}).astype(str).radd("v")
    log["label"] = 1 * (rng.random(n_rows) < expit(scores))
    if kind == "copied":
        log = pd.concat([log, *[log[log.label == 1]] * 2]).sample(frac=1, random_state=0)
    for k, rows in enumerate(np.array_split(np.arange(len(log)), 3)):
        log.iloc[rows].to_csv(tmp_path / f"day_{k}.csv", index=False)

    local = clicklogit.train(tmp_path / "day_*", tol=1e-8)
    model = clicklogit.train(tmp_path / "day_*", tol=1e-8, scheduler=client)
    assert model.summary["rule"] == local.summary["rule"]
    assert model.config.half_life == local.config.half_life
    assert model.summary["corrected"]
    if kind == "drifting":
        assert model.config.half_life.length < n_rows
    else:
        assert "copies" in model.summary["rule"]
    assert model.predict_proba(log) == pytest.approx(local.predict_proba(log), abs=2e-3)
