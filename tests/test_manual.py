"""The manual's programs, the examples and the docstrings run, and do what the manual says."""

import ast
import contextlib
import doctest
import importlib
import inspect
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import run_examples
from oracle import clicks
from sklearn.datasets import dump_svmlight_file

import clicklogit
from clicklogit.cli import main

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "CHANGELOG.md", *run_examples.PAGES]
# What a page's prose says of its output. The figures may differ from one machine to the next.
CLAIMS = {
    "README.md": [r"  device:section$", r"  user$", r"  article\[age\]$"],
    "tutorial.md": [
        r"  device:section$",
        r"  user$",
        r"  position\[linear\]$",
        r"  article\[age\]$",
        r"  \(user:article\)\[seen\]$",
        r"^This model is (better|not clearly)",
    ],
    "training.md": [r"0\.1: predicts (0\.9|1\.0|1\.1) times", r"left out 1 total line"],
    "judging.md": [r"^This model is better", r"^better$"],
    "daily.md": [r"^exit status 3$", r"error: the click rate", r"error: .* already learned"],
    "errors.md": [r"error: log.csv, line 3: .*--encoding"],
}

needs_a_shell = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def starting_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with contextlib.chdir(folder):
        run_examples.write_starting_files()
    return folder


def run_and_check(page):
    """Run a page, check its claims, and return what it printed and its Python variables."""
    variables = {}
    text = run_examples.run_page(page, variables)
    outputs = re.findall(r"```output\n(.*?)```", text, re.DOTALL)
    assert all(outputs)
    printed = "".join(outputs)
    for claim in CLAIMS.get(page.name, []):
        assert re.search(claim, printed, re.MULTILINE), claim
    return printed, variables


@needs_a_shell
def test_the_readme():
    printed, _ = run_and_check(run_examples.README)
    assert 0 < float(printed.splitlines()[-1]) < 1


@needs_a_shell
def test_the_tutorial():
    text = run_examples.TUTORIAL.read_text("utf-8")
    assert all(line in text for line in run_examples.SETUP.splitlines())
    printed, _ = run_and_check(run_examples.TUTORIAL)
    *_, before_observing, after_observing = re.findall(r"^  AUC +([\d.]+)", printed, re.MULTILINE)
    assert float(after_observing) > float(before_observing)
    for name in ("report.html", "scores.csv", "model.sql", "model.onnx"):
        assert Path(name).stat().st_size > 10_000


@needs_a_shell
def test_the_scorers_of_the_shipping_guide_agree(starting_files):
    shutil.copytree(starting_files, ".", dirs_exist_ok=True)
    _, variables = run_and_check(DOCS / "shipping.md")
    expected = pd.read_csv("scores.csv")["probability"].tolist()[:3]
    assert "time" in variables["feed"]
    assert variables["served"] == pytest.approx(expected, abs=1e-5)
    from_sql = sorted(row[-1] for row in variables["scored"])
    assert from_sql == pytest.approx(sorted(expected), abs=1e-6)


OTHER_PAGES = [
    page
    for page in PAGES
    if run_examples.has_examples(page)
    and page.name not in ("README.md", "tutorial.md", "shipping.md")
]


@needs_a_shell
@pytest.mark.parametrize("page", OTHER_PAGES, ids=lambda page: page.name)
def test_a_page(page, starting_files):
    shutil.copytree(starting_files, ".", dirs_exist_ok=True)
    run_and_check(page)


@needs_a_shell
@pytest.mark.parametrize("code", ["clicklogit inspect absent.clk", "false\ntrue"])
def test_a_program_that_fails_is_noticed(code):
    Path("page.md").write_text(f"```sh\n{code}\n```\n")
    with pytest.raises(RuntimeError, match="exit status 1"):
        run_examples.run_page(Path("page.md"), {})


def test_every_flag_and_argument_is_listed(capsys):
    listed = "".join((DOCS / name).read_text("utf-8") for name in ("parameters.md", "command.md"))
    with pytest.raises(SystemExit):
        main(["--help"])
    for command in re.findall(r"^    (\w+)  ", capsys.readouterr().out, re.MULTILINE):
        with pytest.raises(SystemExit):
            main([command, "--help"])
    flags = set(re.findall(r"--\w[\w-]*", capsys.readouterr().out))
    assert {"--gate", "--C"} <= flags
    names = flags | set(inspect.signature(clicklogit.train).parameters) - {"data"}
    names |= set(clicklogit.LogisticRegression().get_params())
    assert [name for name in names if not re.search(rf"[` ]{name}[` =]", listed)] == []


def test_every_public_name_is_in_the_python_reference():
    pages = "".join(page.read_text("utf-8") for page in (DOCS / "python").glob("*.rst"))
    documented = re.findall(r"^\.\. auto\w+:: (?:clicklogit\.)?(\w+)", pages, re.MULTILINE)
    assert set(dir(clicklogit)) <= set(documented)


def test_the_quoted_messages_are_in_the_source():
    texts = [
        node.value
        for file in Path(clicklogit.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    source = "\n".join(texts)
    quoted = re.findall(r"^\| `([^`]+)` \|", (DOCS / "errors.md").read_text("utf-8"), re.MULTILINE)
    assert len(quoted) > 20
    assert [words for words in quoted if words not in source] == []


def test_the_readmes_picture_can_be_drawn(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["plot_quality.py", "quality.png"])
    script = runpy.run_path(str(DOCS / "plot_quality.py"), run_name="__main__")
    names, losses, _ = script["read_results"]()
    assert "flights" in names
    assert all(0 < loss < 1 for loss in [*losses["clicklogit"], *losses["LightGBM"]])
    assert Path("quality.png").stat().st_size > 10_000


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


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
        "_sklearn.click_classifier",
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
