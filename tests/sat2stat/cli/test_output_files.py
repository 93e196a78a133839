"""No command harms a file that it was not asked to write."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli import app
from solvers.kernel.errors import Sat2StatError
from stationarity.files import output
from tests.support import COMMAND, ENVIRONMENT

SAT = "p cnf 2 2\n1 2 0\n-1 0\n"


@pytest.fixture(autouse=True)
def _formula(_in_empty_folder):
    Path("in.cnf").write_text(SAT)


def cli(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_standard_streams_that_are_files():
    def reduce(*arguments, **streams):
        command = [*COMMAND, "reduce", "--to", "plt", *arguments]
        return subprocess.run(command, env=ENVIRONMENT, check=False, **streams).returncode

    Path("log").write_text("before\n")
    with open("log", "a") as log:
        assert reduce("in.cnf", "-o", "/dev/stdout", stdout=log) == 0
    assert Path("log").read_text().startswith('before\n{\n "kind": "plt"')
    with open("in.cnf") as formula:
        assert reduce("-", "-o", "in.cnf", stdin=formula) == 2
    assert Path("in.cnf").read_text() == SAT


def test_a_link_to_a_descriptor_appends():
    Path("log").write_text("one\n")
    with open("log", "a") as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "link")
        output.write_text("link", "two\n")
    assert Path("log").read_text() == "one\ntwo\n"


def test_modes_and_links():
    Path("out").write_text("old")
    Path("out").chmod(0o600)
    os.link("out", "backup")
    os.symlink("out", "link")
    output.write_text("link", "new")
    assert (Path("out").read_text(), Path("out").stat().st_mode & 0o777) == ("new", 0o600)
    assert (Path("backup").read_text(), Path("link").is_symlink()) == ("old", True)
    for make, name in ((os.link, "hard"), (os.symlink, "soft")):
        make("in.cnf", name)
        with pytest.raises(sat2stat.InputError, match="also an input"):
            cli(f"reduce in.cnf --to plt -o {name}")


def test_a_property_written_by_hand_is_kept():
    cli("reduce in.cnf --to plt -o p.json")
    for _ in range(2):
        assert cli("export p.json -o net.onnx").exit_code == 0
    mine = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n(assert (>= Y_0 3.0))\n"
    Path("net.vnnlib").write_text(mine)
    with pytest.raises(sat2stat.InputError, match=r"net\.vnnlib: would be overwritten"):
        cli("export p.json -o net.onnx")
    assert Path("net.vnnlib").read_text() == mine


@contextmanager
def files_up_to(size):
    limits, was_quiet = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        sys.dont_write_bytecode = was_quiet


def test_a_failed_export_keeps_the_pair():
    paths = sat2stat.export(sat2stat.reduce([[1]]).problem, "net.onnx")
    before, large = list(map(Path.read_bytes, paths)), sat2stat.reduce([range(1, 13)]).problem
    with files_up_to(1500), pytest.raises(Sat2StatError, match=r"^net\.onnx: cannot be written"):
        sat2stat.export(large, "net.onnx")
    assert list(map(Path.read_bytes, paths)) == before
