"""How this folder was made, from synthetic rows. Its files must never be made again once released:
they stand for the models that users have saved.
"""

import csv
from pathlib import Path

import numpy as np

from clicklogit import ClickModel, FeatureEncoder
from clicklogit._core.matrix import as_matrix
from clicklogit._core.rows import checked_rows
from clicklogit._solvers.settings import Settings
from clicklogit._solvers.stream import Stream
from clicklogit._solvers.train import fit

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
n = 40
sites = ["", "623049e6", "a longer välue", "02", "-2", "1" + "0" * 20, "0.1", "2019-11-24", "true"]
table = {
    "site": rng.choice(sites, n).tolist(),
    "visits": [str(int(x) - 5) for x in rng.lognormal(2, 3, n)],
    "bid": [f"{x:.2f}" for x in rng.normal(5, 2, n)],
    "at": [str(np.datetime64("2020-02-27T00:00") + x) for x in rng.integers(0, 9999, n)],
}
options = {"bits": 12, "roles": {"visits": "count"}, "crosses": ["site:at", "bid:site:visits"]}
columns = dict(table)
for name, classes, settings, min_count in [
    ("batch", (0, 1), Settings(C=10.0), 2),
    ("ftrl", (0, 1), Settings(solver="ftrl", learning_rate=0.5, l1_ratio=0.1), 1),
    ("sgd", ("buy", "click", "leave"), Settings(solver="sgd", learning_rate=0.5), 1),
]:
    encoder = FeatureEncoder(**options, min_count=min_count).fit(table)
    labels = rng.integers(0, len(classes), n)
    rows = checked_rows(as_matrix(encoder.transform(table)), labels, len(classes))
    if name == "batch":
        weights, state = fit(rows, settings).model, None
    else:
        stream = Stream(encoder.recipe_.width, len(classes), settings)
        stream.update(rows)
        weights, state = stream.model(), stream.snapshot()
    model = ClickModel(
        encoder.recipe_, weights, classes, "click", format="csv", settings=settings, stream=state
    )
    model.save(HERE / f"{name}.clk")
    columns[name] = model.predict_proba(table)[:, 1].tolist()

with open(HERE / "predictions.csv", "w", encoding="utf-8", newline="") as file:
    csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
