"""The manual's snippets of Python run on an Inlay warehouse, and print what it shows."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from processes import TIMEOUT

REPOSITORY = Path(__file__).parents[1]


def blocks(heading):
    """The fenced blocks between a heading of the page and the next heading, by their language."""
    page = (REPOSITORY / "docs" / "other-engines.md").read_text(encoding="utf-8")
    [section] = re.findall(rf"^##+ {re.escape(heading)}\n(.*?)^##", page, re.MULTILINE | re.DOTALL)
    return dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.MULTILINE | re.DOTALL))


# `duck` installs DuckDB's extensions from their packages, so INSTALL has nothing to download.
@pytest.mark.usefixtures("duck")
@pytest.mark.parametrize("engine", ["PyIceberg", "DuckDB"])
def test_a_snippet_prints_what_the_page_shows(engine, local, monkeypatch):
    folder = local.folder.parent
    shutil.copytree(REPOSITORY / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    local.run(blocks("Opening Inlay's tables")["sql"])

    snippet = blocks(engine)
    process = subprocess.run(
        [sys.executable, "-c", snippet["python"]],
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT,
    )

    assert process.returncode == 0, process.stderr
    assert process.stdout == snippet["text"]


def run_in(folder, script):
    shutil.copytree(REPOSITORY / "examples", folder / "examples")
    command = [sys.executable, "-c", script]
    process = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=TIMEOUT, cwd=folder
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def first_block(page, language):
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1]


def test_the_readmes_python_is_the_example_and_prints_what_its_comment_says(tmp_path):
    script, comment = first_block("README.md", "python").split("  # ")
    assert script + "\n" == (REPOSITORY / "examples" / "upsert.py").read_text(encoding="utf-8")
    assert run_in(tmp_path, script) == comment


def test_the_page_on_python_prints_what_it_shows(tmp_path):
    page = "docs/python.md"
    assert run_in(tmp_path, first_block(page, "python")) == first_block(page, "text")
