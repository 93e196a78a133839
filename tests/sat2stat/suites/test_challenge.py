"""The shipped challenge suite, and suites within suites."""

from pathlib import Path

import sat2stat
from sat2stat.manifest import read_manifest, without_inner_suites
from stationarity.files.files import files_in
from tests.support import ROOT, run

SHIPPED = ROOT / "instances/challenge"


def contents(folder):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder): path.read_text() for path in paths}


def test_challenge_is_whole_and_is_rebuilt():
    entries = sat2stat.generate("challenge", "challenge", timeout=0)
    assert contents("challenge/problems") == contents(SHIPPED / "problems")
    assert entries == read_manifest(SHIPPED)
    assert {entry.known_by for entry in entries} == {"construction"}
    assert {entry.answer for entry in entries} == {"stationary", "not-stationary"}
    assert sum(len(entry.content(SHIPPED)) for entry in entries) < 2 * 10**6


def test_a_folder_called_challenge_is_still_a_source():
    Path("challenge").mkdir()
    Path("challenge/one.cnf").write_text("p cnf 1 1\n1 0\n")
    (entry,) = sat2stat.generate("challenge", "suite", timeout=0)
    assert entry.options["source"] == "one.cnf"


def test_an_inner_suite_counts_only_if_named():
    sat2stat.generate("pigeonhole", "all/outer", sizes=[2])
    sat2stat.generate("pigeonhole", "all/outer/inner", sizes=[3, 4])
    assert len(sat2stat.generate("all/outer", "copy", timeout=0)) == 1
    assert len(sat2stat.generate("all/outer/inner", "copy", timeout=0)) == 3
    assert run("test", "all/outer").stdout.count("stationary") == 1
    found = files_in("all", [".json"])
    assert without_inner_suites(found, ["all"]) == found
    assert without_inner_suites(found, ["all/outer", "all/outer/inner"]) == found
