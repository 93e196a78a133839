"""Grids of options, families of one's own, and the command that makes a suite again."""

import json
import shlex
import shutil
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.bench.results import read_results
from sat2stat.cli import app
from sat2stat.manifest import read_manifest
from sat2stat.suites.options import parsed, spelled
from tests.support import ROOT

STORED = ROOT / "tests/data/stored"
MINE = """\
import sat2stat

def tilted(size, seed, tilt=2, is_negated=False):
    x = sat2stat.variables(size)
    return (abs(x).sum() + tilt * (seed % 2) * x[0]) * (-1 if is_negated else 1)

def claimed(size, seed):
    return -abs(sat2stat.variables(size)).sum(), "stationary"

def broken(size, seed):
    return 1 / 0

def clashing(size, seed, eps=1): ...
def needy(size, seed, tilt): ...
def empty(size, seed): ...
"""


@pytest.fixture(autouse=True)
def _script(_in_empty_folder):
    Path("mine.py").write_text(MINE)


def cli(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def assert_is_remade(folder):
    for made in json.loads(Path(folder, "manifest.json").read_text())["commands"]:
        assert made["sat2stat"] == sat2stat.__version__
        assert cli(made["command"].removeprefix("sat2stat ")).exit_code == 0
    first, second = (
        {path.name: path.read_bytes() for path in Path(suite).rglob("*.json")}
        for suite in (folder, "suite")
    )
    assert first == second


def test_the_grid_is_whole_even_where_two_points_give_one_problem():
    cli("generate --scramble no,yes ksat --sizes 4 --ratio 3,3.01 --width 2,3 --seeds 1 -o first")
    assert [
        (e.options["ratio"], e.options["width"], "scramble" in e.options)
        for e in read_manifest("first")
    ] == list(product([3, 3.01], [2, 3], [False, True]))
    assert_is_remade("first")


def test_calls_from_python_are_recorded_as_commands():
    sat2stat.generate(
        "ksat", "first", sizes=4, seeds=[5, 2], width=2, ratio=np.arange(1, 3), dense=True
    )
    sat2stat.generate("xor", "first", sizes=4, seeds=[7], to=["plt", "gap"], timeout=None)
    sat2stat.generate("mine.py:tilted", "first", sizes=2, tilt=[Fraction(-1, 3), 1.5], eps=[0, 1])
    assert len(read_manifest("first")) == 4 + 2 + 8
    assert_is_remade("first")


def test_hardness_is_recorded_as_the_size_that_it_found(monkeypatch):
    from sat2stat.suites import hardness

    monkeypatch.setattr(hardness, "_trial", lambda f, n, *_: hardness.Trial(f, n, "t", n, False))
    assert {e.size for e in sat2stat.generate("mine.py:tilted", "first", hardness=4)} == {3}
    assert_is_remade("first")


def test_an_own_family_with_options_is_certified():
    cli("generate mine.py:tilted --sizes 2 --seeds 1 --first-seed 1 --tilt -2,1/2 "
        "--is-negated=False -o suite")  # fmt: skip
    assert [(e.family, e.options, e.answer, e.known_by) for e in read_manifest("suite")] == [
        ("tilted", {"tilt": -2, "is_negated": False}, "not-stationary", "certificate"),
        ("tilted", {"tilt": "1/2", "is_negated": False}, "stationary", "certificate"),
    ]


def test_the_users_answer_is_theirs_and_holds_for_one_question():
    entries = sat2stat.generate("mine.py:claimed", "suite", sizes=1, seeds=1, eps=[0, 1])
    assert [(e.answer, e.known_by) for e in entries] == [
        ("stationary", "user"),
        ("not-stationary", "certificate"),
    ]


def test_a_changed_family_is_not_mixed_in_but_its_answer_is_corrected():
    x = sat2stat.variables(1)
    sat2stat.generate(lambda *_: (abs(x).sum(), False), "suite", sizes=1, seeds=1)
    (entry,) = sat2stat.generate(lambda *_: abs(x).sum(), "suite", sizes=1, seeds=1)
    assert (entry.answer, entry.known_by) == ("stationary", "certificate")
    with pytest.raises(sat2stat.InputError, match="has changed"):
        sat2stat.generate(lambda *_: x.sum(), "suite", sizes=1, seeds=1)
    assert read_manifest("suite") == [entry]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("hadamard", {"scramble": True}, "scramble: only for formula"),
        ("hadamard", {"to": "plt"}, "to: only for formula"),
        (["ksat", "hadamard"], {"margin": 0.1}, "has the option margin"),
        (["ksat", "hadamard"], {"to": "plt,partition"}, "partition starts from none"),
        ("pigeonhole", {"seeds": 5}, "seeds: only for random"),
        ("ksat", {"floats": "binary"}, "floats: only for problem"),
        ("ksat", {"ratio": []}, "the list is empty"),
        ("ksat", {"ratio": [3, "x"]}, "expected numbers"),
        ("ksat", {"width": 2.5}, "expected integers"),
        ("mine.py:tilted", {"tlit": 1}, "has the option tlit"),
        ("mine.py:broken", {}, "mine.py, line 11: ZeroDivisionError"),
        ("mine.py:clashing", {}, "rename the keyword"),
        ("mine.py:needy", {}, "tilt has no default"),
        ("mine.py:empty", {}, "expected an expression"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(sat2stat.InputError, match=message):
        sat2stat.generate(source, "suite", **options)


def test_an_option_goes_to_the_sources_that_take_it_and_the_others_are_named():
    Path("f.cnf").write_text("p cnf 1 1\n1 0\n")
    with pytest.warns(UserWarning) as caught:
        entries = sat2stat.generate(["ksat", "hadamard", "f.cnf"], "suite", sizes=4, ratio=2, eps=1)
    assert [str(warning.message) for warning in caught] == [
        "ksat is made without eps",
        "hadamard is made without ratio",
        "f.cnf is made without eps and ratio",
    ]
    assert [(e.options.get("ratio"), e.eps) for e in entries[::2]] == [
        (2, "0"),
        (None, "1"),
        (None, "0"),
    ]


@pytest.mark.parametrize("values", [[1, 1.0, True, None], ["a", "b"], ["1", "no", "a,b", ""], [""]])
def test_values_survive_the_command_line(values):
    assert repr(parsed(spelled(values))) == repr(values)


def test_a_suite_of_version_1_resumes():
    sat2stat.generate("ksat", "suite", sizes=4)
    before, path = read_manifest("suite"), Path("suite/manifest.json")
    instances = [item | {"options": {}} for item in json.loads(path.read_text())["instances"]]
    path.write_text(json.dumps({"format": "sat2stat-suite", "version": 1, "instances": instances}))
    assert sat2stat.generate("ksat", "suite", sizes=4) == before


def test_stored_suite_with_commands():
    shutil.copytree(STORED / "suite-2", "first")
    assert sat2stat.generate("ksat", "first", sizes=4, seeds=1) == read_manifest(STORED / "suite-2")


@pytest.mark.filterwarnings("ignore:.*holds runs")
def test_older_results_gain_seeds_and_answers_when_they_are_resumed():
    shutil.copy(STORED / "results-2.jsonl", "runs.jsonl")
    before = read_results("runs.jsonl")[1]
    sat2stat.run_campaign(STORED / "suite", ["enumerate"], "runs.jsonl", jobs=1)
    after = read_results("runs.jsonl")[1]
    assert [run.seconds for run in after[:-2]] == [run.seconds for run in before]
    assert {(run.seed, run.answer) for run in after} == {(0, "stationary"), (1, "not-stationary")}


def test_an_edited_family_is_refused_at_a_new_size_too():
    sat2stat.generate("mine.py:tilted", "suite", sizes=2, seeds=[1], tilt=Fraction(1, 3), eps=1)
    assert len(before := sat2stat.generate("mine.py:tilted", "suite", sizes=3, seeds=1)) == 2
    Path("mine.py").write_text(MINE.replace("abs(x).sum() +", "2 * abs(x).sum() +"))
    with pytest.raises(sat2stat.InputError, match=r"tilted of size 2, seed 1: .* has changed"):
        sat2stat.generate("mine.py:tilted", "suite", sizes=4)
    assert read_manifest("suite") == before


def test_an_error_in_compiled_code_names_the_users_line():
    Path("f.py").write_text("import numpy\ndef f(n, s): numpy.random.default_rng(s).integers(5, 1)")
    with pytest.raises(sat2stat.InputError, match=r"f\.py, line 2: ValueError"):
        sat2stat.generate("f.py:f", "suite", sizes=1, seeds=1)
