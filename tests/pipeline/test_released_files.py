"""Model files that releases have saved still open, score as they did, and resume."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import clicklogit
from clicklogit import load, train

pytestmark = pytest.mark.filterwarnings("ignore:the stream has outgrown", "ignore:column 'hour'")

VERSION_2 = Path(__file__).parent.parent / "version2"
VERSION_1 = VERSION_2.with_name("version1")
RESUMED = {
    "ftrl": [0.320297260603, 0.80787512425, 0.503690874574],
    "sgd": [0.152045840284, 0.941510340626, 0.620699779083],
}
KINDS = json.loads((VERSION_2 / "kinds.json").read_text())


def rows_for(name, part, folder):
    if not name.startswith("libsvm"):
        return KINDS[part]
    path = folder / f"{part}.svm"
    path.write_text(KINDS["libsvm"][part])
    return path


@pytest.mark.parametrize("name", KINDS["probabilities"])
def test_every_kind_of_version_2_model_scores_as_it_did(name, tmp_path):
    rows, expected = rows_for(name, "rows", tmp_path), KINDS["probabilities"][name]
    assert np.std(expected, axis=0).min() > 0.01
    model = clicklogit.load(VERSION_2 / f"{name}.clk")
    model.save(tmp_path / "again.clk")
    for each in (model, clicklogit.load(tmp_path / "again.clk")):
        np.testing.assert_allclose(clicklogit.predict(each, rows), expected, rtol=1e-9)
        if isinstance(rows, list):
            np.testing.assert_allclose(each.predict_proba(rows), expected, rtol=1e-9)


@pytest.mark.parametrize("name", KINDS["resumed"])
def test_every_kind_of_version_2_stream_resumes_as_it_did(name, tmp_path):
    resumed = clicklogit.train(rows_for(name, "later", tmp_path), resume=VERSION_2 / f"{name}.clk")
    probabilities = clicklogit.predict(resumed, rows_for(name, "rows", tmp_path))
    np.testing.assert_allclose(probabilities, KINDS["resumed"][name], rtol=1e-6)


@pytest.mark.parametrize("name", ["batch", "ftrl", "sgd"])
def test_version_1_files_still_predict_the_same(name, tmp_path):
    with open(VERSION_1 / "predictions.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    wanted = [float(row[name]) for row in rows]
    assert np.std(wanted) > 0.05
    old = load(VERSION_1 / f"{name}.clk")
    old.save(tmp_path / "new.clk")
    for model in (old, load(tmp_path / "new.clk")):
        for table in (rows, {name: [row[name] for row in rows] for name in rows[0]}):
            np.testing.assert_allclose(model.predict_proba(table)[:, 1], wanted, rtol=1e-12)


@pytest.mark.parametrize("name", ["ftrl", "sgd"])
def test_version_1_files_still_resume(name):
    old = load(VERSION_1 / f"{name}.clk")
    # These files were not made by `train`, which also saves the counts of its rows.
    old = replace(old, summary={"rows": 40, "class_totals": [1] * len(old.classes)})
    with open(VERSION_1 / "predictions.csv", encoding="utf-8", newline="") as file:
        rows = [row | {"click": old.classes[k % 2]} for k, row in enumerate(csv.DictReader(file))]
    resumed = train(rows, resume=old)
    # What the release that wrote them gives.
    np.testing.assert_allclose(resumed.predict_proba(rows[:3])[:, 1], RESUMED[name], rtol=1e-9)


@pytest.mark.parametrize("name", ["exact", "hashed", "stream", "resumed"])
def test_version_2_files_still_predict_the_same_and_resume(name):
    folder = VERSION_2
    saved = json.loads((folder / "predictions.json").read_text())
    if name == "resumed":
        later = [row | {"label": k % 2} for k, row in enumerate(saved["rows"][:20])]
        model = train(later, resume=folder / "stream.clk")
    else:
        model = load(folder / f"{name}.clk")
    assert np.std(saved[name]) > 0.01
    np.testing.assert_allclose(model.predict_proba(saved["rows"])[:, 1], saved[name], rtol=1e-9)


def test_a_version_2_stream_still_knows_the_rows_that_it_learned():
    """They are drawn as `make.py` drew them."""
    source = (VERSION_2 / "make.py").read_text("utf-8")
    names = {"__file__": str(VERSION_2 / "make.py")}
    exec(source[: source.index("saved = ")], names)
    labels = [names["rng"].integers(0, n_classes, 120) for n_classes in (2, 3, 2)][-1]
    with pytest.raises(ValueError, match="already learned"):
        train(names["table"] | {"label": labels}, resume=VERSION_2 / "stream.clk")


def test_a_refit_of_a_version_2_model_keeps_its_options():
    refit = train(KINDS["later"], terms_from=VERSION_2 / "report.clk")
    assert (refit.label, refit.impressions, refit.weight) == ("clicks", "shown", "worth")
    assert (
        train(KINDS["later"], terms_from=VERSION_2 / "sampled.clk").settings.negative_sample_rate
        == 0.25
    )
