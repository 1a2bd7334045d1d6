"""The README's code, the examples and the docstrings run as written."""

import doctest
import importlib
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracle import clicks
from sklearn.datasets import dump_svmlight_file

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.skipif(os.name == "nt" or not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_readme_runs():
    commands = next(code for code in code_of("README.md", "sh") if "clicklogit.datasets" in code)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", commands], check=True, env=os.environ | {"PATH": path})
    assert Path("probabilities.csv").read_text().startswith("probability\n0.")
    names = {}
    for code in code_of("README.md", "python"):
        exec(code, names)
    assert names["model"].converged_
    assert 0 < names["probability"] < 1


@pytest.mark.parametrize("page", ["docs/api.md", "docs/switching.md", "docs/model-format.md"])
def test_a_pages_code_runs(page):
    names = {}
    for code in code_of(page, "python"):
        exec(code, names)
    assert "model" in names


def anchors_of(page):
    """As GitHub makes them from the headings."""
    text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_to_its_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_first_program(example):
    assert float(re.search(r"accuracy +([\d.]+)", example("first_program.py"))[1]) > 0.7


def test_fitting_a_named_file(example):
    X, y = clicks()
    dump_svmlight_file(X, y, "rows.svm")
    rows = zip(X.indices[::4], y, strict=True)
    Path("rows.csv").write_text("site,click\n" + "".join(f"s{a},{b}\n" for a, b in rows))
    for arguments in (["rows.svm"], ["rows.csv", "click"]):
        assert example("fit_a_file.py", *arguments).count("converged: True") == 3


def test_rare_clicks(example):
    printed = example("rare_clicks.py", "plots.png")
    plain, balanced, sampled = map(float, re.findall(r"observed ([\d.]+)", printed))
    assert 0.9 < plain < 1.1
    assert 0.9 < sampled < 1.15
    assert balanced > 5
    assert Path("plots.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    "name",
    [
        "_sklearn.logistic",
        "_sklearn.cross_validated",
        "_sklearn.path",
        "_sklearn.encoder",
        "_model.click_model",
        "dask",
        "metrics",
        "reference",
    ],
)
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module(f"clicklogit.{name}"))
    assert result.attempted
    assert not result.failed
