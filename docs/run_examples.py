"""Run the programs in the manual's pages, and write what they print back into the pages.

    python docs/run_examples.py [PAGE ...]        (every page by default; or `make docs-output`)

A program is a block of `sh` or `python`. If a block of `output` comes right after it, that block
is rewritten. A page's programs run in order, in one folder. The README and the tutorial start
in an empty folder, and the other pages in one that has the tutorial's first log and model. The
tutorial's picture of the report is taken with Chromium.
"""

import contextlib
import glob
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from clicklogit.cli import main as run_command

DOCS = Path(__file__).resolve().parent
README, TUTORIAL = DOCS.parent / "README.md", DOCS / "tutorial.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]

SETUP = """\
python -m clicklogit.datasets 200000 feed --feed
clicklogit train feed/2024-03-0[1-7].csv --label click --model model.clk
"""
PROGRAM = re.compile(
    r"^```(?P<language>sh|python)\n(?P<code>.*?)^```\n(\n```output\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
# Blocks that build, install or benchmark the project are not examples of its use.
NOT_AN_EXAMPLE = re.compile(r"^(make|pip|python -m benchmarks)\b", re.MULTILINE)
PLAIN_COMMAND = re.compile(r"clicklogit [^|&;<>$\\#]*")
ERROR = "clicklogit: error:"


def run_shell(code):
    """Return what the lines print, and their exit status. They stop at the first failure."""
    lines = code.replace("\\\n", "").splitlines()
    if all(PLAIN_COMMAND.fullmatch(line) for line in lines):
        return run_in_process(lines)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    process = subprocess.run(
        ["sh", "-ec", code],
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return process.stdout, process.returncode


def run_in_process(lines):
    """Most commands take less time than Python takes to start."""
    terminal = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(terminal), contextlib.redirect_stderr(terminal):
        for line in lines:
            words = shlex.split(line)[1:]
            status = run_command([n for word in words for n in sorted(glob.glob(word)) or [word]])
            if status:
                break
    return terminal.buffer.getvalue().decode(), status


def run_python(code, variables):
    with contextlib.redirect_stdout(io.StringIO()) as terminal:
        exec(code, variables)
    return terminal.getvalue()


def run_page(page, variables):
    """Run a page's programs in the current folder. Return its text with their present output."""

    def run(program):
        code, old_output = program["code"], program["output"]
        if NOT_AN_EXAMPLE.search(code):
            return program[0]
        if program["language"] == "python":
            output = run_python(code, variables)
        else:
            output, status = run_shell(code)
            shows_an_error = ERROR in (old_output or "")
            if status != (1 if shows_an_error else 0):
                raise RuntimeError(f"{page.name}: exit status {status} from\n{code}\n{output}")
        if old_output is None:
            return program[0]
        return program.string[program.start() : program.start("output")] + output + "```\n"

    return PROGRAM.sub(run, page.read_text("utf-8"))


def write_starting_files():
    output, status = run_shell(SETUP)
    if status:
        raise RuntimeError(output)


def has_examples(page):
    programs = PROGRAM.finditer(page.read_text("utf-8"))
    return any(not NOT_AN_EXAMPLE.search(program["code"]) for program in programs)


def photograph_report():
    flags = ["--headless", "--hide-scrollbars", "--window-size=1000,770"]
    picture, report = DOCS / "img" / "report.png", Path("report.html").resolve()
    subprocess.run(
        ["chromium", *flags, f"--screenshot={picture}", report.as_uri()],
        check=True,
        capture_output=True,
    )


def main(pages):
    with tempfile.TemporaryDirectory() as start:
        with contextlib.chdir(start):
            write_starting_files()
        for page in filter(has_examples, pages):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                if page not in (README, TUTORIAL):
                    shutil.copytree(start, folder, dirs_exist_ok=True)
                page.write_text(run_page(page, {}), "utf-8")
                if page == TUTORIAL:
                    photograph_report()
            print("Ran", page.name)


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]] or PAGES)
