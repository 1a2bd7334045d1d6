"""A daily refit and an hourly refresh, from a folder of logs to an ONNX model that is served.

    python examples/daily_job.py FOLDER refit      once a day has ended
    python examples/daily_job.py FOLDER refresh    every hour
    python examples/daily_job.py [FOLDER]          both, on synthetic logs

FOLDER/logs has a folder for each day, such as 2024-03-01, which gets a Parquet file every hour.
FOLDER/model.onnx is replaced only by a model that has passed its checks. It needs
pip install onnx onnxruntime.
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
OPTIONS = {"label": "click", "ignore": "request"}
# For each type of input: its type in Arrow, and what stands for a missing cell.
INPUTS = {
    "tensor(string)": (pa.string(), ""),
    "tensor(int64)": (pa.int64(), -(2**63)),
    "tensor(double)": (pa.float64(), np.nan),
    "tensor(float)": (pa.float32(), np.nan),
}


def refit(folder):
    """Fit new weights, and a new history, to the latest days."""
    *earlier, newest = sorted((folder / "logs").iterdir())[-WINDOW - 1 :]
    live = folder / "model.clk"
    # Search for terms the first time. To search again, remove model.clk.
    trial = clicklogit.train(earlier, **({"terms_from": live} if live.exists() else OPTIONS))

    # A model of the earlier days must predict the newest, or one of them is broken.
    metrics = clicklogit.evaluate(trial, newest)
    entropy, calibration = metrics["normalized_entropy"], metrics["calibration"]
    if not (entropy and entropy < 1 and 0.8 < calibration < 1.25):
        sys.exit(f"{newest.name} is unlike the days before it, so {live} stays as it was")
    print(f"{newest.name}: normalized entropy {entropy:.3f}, calibration {calibration:.3f}")
    publish(clicklogit.train([*earlier, newest][-WINDOW:], terms_from=trial), folder)


def refresh(folder):
    """Add the latest rows to the history. Those that it already has do not count twice."""
    latest = sorted((folder / "logs").iterdir())[-2:]
    publish(clicklogit.observe(folder / "model.clk", latest), folder)


def publish(model, folder):
    """Save the model, and serve it if its ONNX graph agrees with it."""
    draft = folder / "draft.onnx"
    # A model holds no ids, so they come from the logs: all those that it may have met.
    days = sorted((folder / "logs").iterdir())[-3 * WINDOW :]
    clicklogit.export(model, draft, data=days)
    rows = pyarrow.parquet.read_table(max(days[-1].iterdir()))
    an_hour_later = pa.array(rows["time"].to_numpy() + np.timedelta64(1, "h"))
    rows = rows.drop_columns("time").append_column("time", an_hour_later)
    expected = model.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(score_with_onnx(draft, rows), expected, rtol=0, atol=1e-5)
    model.save(folder / "model.clk")  # refused if another job has replaced it meanwhile
    draft.replace(folder / "model.onnx")
    print(f"Serving a model whose history has {model.history}")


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


def demonstrate(folder):
    """Write eight days of logs and refit; then write three more hours, and refresh after each."""
    if (folder / "logs").exists():
        sys.exit(f"{folder} has logs already; name a job, refit or refresh, or another folder")
    feed = clicklogit.datasets.news_feed(60_000, days=9)
    hours = feed["time"].to_numpy().astype("datetime64[h]")
    for number, hour in enumerate(np.unique(hours)[: 8 * 24 + 3], 1):
        day, name = str(hour).split("T")
        path = folder / "logs" / day / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(feed.filter(hours == hour), path)
        if number == 8 * 24:
            refit(folder)
        elif number > 8 * 24:
            refresh(folder)


if __name__ == "__main__":
    job = {"refit": refit, "refresh": refresh}[sys.argv[2]] if len(sys.argv) > 2 else demonstrate
    job(Path(sys.argv[1] if len(sys.argv) > 1 else "out/daily"))
