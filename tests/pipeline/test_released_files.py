"""Model files that releases have saved still open, score as they did, and resume."""

import json
from pathlib import Path

import numpy as np
import pytest

import clicklogit

VERSION_2 = Path(__file__).parent.parent / "version2"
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
