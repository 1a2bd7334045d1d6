"""A daily job: from logs in a folder for each day to an ONNX model that is being served.

    python examples/daily_job.py [FOLDER]        (needs pip install onnx onnxruntime)

FOLDER/logs has folders such as day=2024-03-01, and is made up if it is absent. The job replaces
FOLDER/model.onnx only with a model that has passed its checks.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet

import clicklogit

WINDOW = 7  # days to train on
OPTIONS = {"label": "click", "ignore": ["day", "request"]}
# For each type of input: its type in Arrow, and what stands for a missing cell.
INPUTS = {
    "tensor(string)": (pa.string(), ""),
    "tensor(int64)": (pa.int64(), -(2**63)),
    "tensor(double)": (pa.float64(), np.nan),
    "tensor(float)": (pa.float32(), np.nan),
}


def make_up_logs(logs, n_days=8, n=2000):
    rng = np.random.default_rng(0)
    for day in range(n_days):
        site, slot, price = rng.integers(20, size=n), rng.integers(1, 6, n), rng.lognormal(size=n)
        odds = np.exp(np.sin(site) - 0.4 * slot) / price**0.5
        rows = {
            "request": day * n + np.arange(n),
            "site": [f"site{k}.example" for k in site],
            "slot": slot,
            "price": pa.array(price.round(2), mask=rng.random(n) < 0.05),
            "click": rng.random(n) < odds / (1 + odds),
        }
        folder = logs / f"day=2024-03-{day + 1:02}"
        folder.mkdir(parents=True)
        pyarrow.parquet.write_table(pa.table(rows), folder / "part-0.parquet")


def score_with_onnx(path, rows):
    """What a server does, in any language. It needs no clicklogit."""
    session = onnxruntime.InferenceSession(path)
    times = json.loads(session.get_modelmeta().custom_metadata_map["times"])
    feed = {}
    for column in session.get_inputs():
        cells = rows[column.name]
        if column.name in times:
            zone = getattr(cells.type, "tz", None)
            cells = cells.cast(pa.timestamp("us", zone), safe=False)
        arrow_type, missing = INPUTS[column.type]
        feed[column.name] = cells.cast(arrow_type).fill_null(missing).to_numpy()
    return session.run(["probability"], feed)[0]


def main(folder):
    logs, draft, live = folder / "logs", folder / "draft.onnx", folder / "model.onnx"
    if not logs.exists():
        make_up_logs(logs)
    *earlier, newest = sorted(logs.glob("day=*"))[-WINDOW - 1 :]

    # A model of the earlier days must predict the newest, or one of them is broken.
    metrics = clicklogit.evaluate(clicklogit.train(earlier, **OPTIONS), newest)
    entropy, calibration = metrics["normalized_entropy"], metrics["calibration"]
    if not (entropy and entropy < 1 and 0.8 < calibration < 1.25):
        sys.exit(f"{newest.name} is unlike the days before it, so {live} stays as it was")
    print(f"{newest.name}: normalized entropy {entropy:.3f}, calibration {calibration:.3f}")

    days = [*earlier, newest][-WINDOW:]
    model = clicklogit.train(days, **OPTIONS)
    clicklogit.export(model, draft, data=days)
    rows = pyarrow.parquet.read_table(newest)
    expected = model.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(score_with_onnx(draft, rows), expected, rtol=0, atol=1e-5)
    model.save(folder / "model.clk")
    draft.replace(live)

    request = pa.table({"site": ["site2.example", "new"], "slot": [1, 4], "price": [0.5, None]})
    print(f"{live} gives", *score_with_onnx(live, request).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/daily"))
