"""Every example in the manual runs, and prints what the page shows."""

import doctest
import importlib
import inspect
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stationarity.exact.check.certificate_file import read_part
from stationarity.problems.problem_file import problem_from_document
from tests.support import ENVIRONMENT, PACKAGES, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def without_times(text):
    return re.sub(r" +\d+\.\d+( s\)|$)", "", text.strip(), flags=re.MULTILINE)


def typed(command):
    """Run a line of a console block. Only a line that needs a shell gets one."""
    if re.fullmatch(r"sat2stat [-\w .,:/=]*", command):
        return run(*shlex.split(command)[1:])
    script = f'sat2stat() {{ "{sys.executable}" -m sat2stat "$@"; }}; {command}'
    return subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=ENVIRONMENT, check=False
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, names = page.read_text(), {"__name__": "__main__"}
    Path("examples").symlink_to(ROOT / "examples")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "json" and page.parent.name == "rules":
            read_part(json.loads(block))
        elif language == "json":
            problem_from_document(json.loads(block))
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                done = typed(command)
                assert done.returncode == 0, done.stderr
                assert not shown or without_times(done.stdout) == without_times(shown)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "instances/README.md"], ids=lambda p: p.name
)
def test_links_lead_to_a_file_and_its_heading(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES_WITH_EXAMPLES = sorted(
    module_name(path)
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
    if ">>> " in path.read_text()
)


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    module, runner, report = importlib.import_module(name), doctest.DocTestRunner(), []
    found = [test for test in doctest.DocTestFinder().find(module) if test.examples]
    for test in found:
        (tmp_path / test.name).mkdir()
        monkeypatch.chdir(tmp_path / test.name)
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
    written = re.findall(r"^ *>>> ", inspect.getsource(module), re.MULTILINE)
    assert runner.tries == len(written), "an example stands where doctest does not look"
