"""Every example in the manual runs, and prints what the page shows."""

import doctest
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stationarity.problems.problem_file import problem_from_document
from tests.support import ENVIRONMENT, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ("sat2stat", "reductions", "stationarity", "solvers")


def without_times(text):
    return re.sub(r" +\d+\.\d+( s\)|$)", "", text.strip(), flags=re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, names = page.read_text(), {"__name__": "__main__"}
    Path("examples").symlink_to(ROOT / "examples")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "json":
            problem_from_document(json.loads(block))
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                script = f'sat2stat() {{ "{sys.executable}" -m sat2stat "$@"; }}; {command}'
                done = subprocess.run(
                    ["bash", "-c", script],
                    capture_output=True,
                    text=True,
                    env=ENVIRONMENT,
                    check=False,
                )
                assert done.returncode == 0, done.stderr
                assert not shown or without_times(done.stdout) == without_times(shown)


def test_docstrings():
    paths = [
        path
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        if ">>>" in path.read_text()
    ]
    assert paths
    for path in paths:
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        assert not doctest.testmod(module).failed
