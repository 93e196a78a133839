"""Campaigns, cut down to a few formulas: what they count, and when they resume."""

import csv
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from reductions.validation import campaign, checkpoint
from sat2stat import Cnf, InputError
from sat2stat.cli import app
from tests.support import DATA, ROOT


def test_every_reduction_follows_pysat_across_the_transition(monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(campaign, "two_variable_formulas", lambda: [Cnf([[1], [-1]])])
    monkeypatch.setattr(campaign, "RATIOS", [1.0, 20.0])
    words = ["campaign", "-o", "out", "--per-ratio", "1", "--variables", "3", "--jobs", "1"]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert (done.exit_code, "22 validations, 0 failed" in done.stdout) == (0, True)
    header, few, many = csv.reader(Path("out/transition.csv").read_text().splitlines())
    assert header == ["ratio", "PySAT", *campaign.FRECHET]
    assert (set(few[1:]), set(many[1:])) == ({"0.0"}, {"1.0"})
    assert Path("out/transition.png").exists()


def test_the_transition_resumes_to_the_same_table(monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(campaign, "two_variable_formulas", list)
    monkeypatch.setattr(campaign, "RATIOS", [20.0, 1.0])
    seen, validate = [], campaign._validate

    def interrupted_once(folder, case):
        seen.append(case[0])
        if len(seen) == 2:
            raise KeyboardInterrupt
        return validate(folder, case)

    monkeypatch.setattr(campaign, "_validate", interrupted_once)
    words = ["campaign", "-o", "out", "--per-ratio", "1", "--variables", "3", "--jobs", "1"]
    assert CliRunner().invoke(app, words).exit_code == 130
    assert "(1 SAT, 1 UNSAT)\n14 validations, 0 failed" in CliRunner().invoke(app, words).stdout
    assert seen == [20, 1, 1]
    assert Path("out/transition.csv").read_text().splitlines()[1] == "20.0" + ",1.0" * 8


STOPPING = """
from pathlib import Path
import shutil
honest = build
def build(formula):
    import helper
    with open("calls", "a") as calls:
        calls.write(".")
    if len(Path("calls").read_text()) == 3:
        shutil.copy("out/campaign.json", "killed.json")
        raise KeyboardInterrupt
    return honest(formula)
"""


def hunt(*options):
    words = ["campaign", "--to", "mine.py:build", "-o", "out", "--jobs", "1", "--per-ratio", "1"]
    return CliRunner().invoke(app, [*words, *options], catch_exceptions=False)


@pytest.fixture
def interrupted(monkeypatch):
    formulas = [Cnf([[1]]), Cnf([[1], [-1]]), Cnf([[1, 2]]), Cnf([[-1]])]
    monkeypatch.setattr(campaign, "probes", lambda per_ratio, variables=4: formulas[:variables])
    Path("mine.py").write_text((ROOT / "examples" / "my_reduction.py").read_text() + STOPPING)
    Path("helper.py").write_text("")
    assert hunt().exit_code == 130


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_hunt_resumes_with_its_counts(interrupted, is_killed):
    if is_killed:  # the file as it was before any tidying up
        shutil.copy("killed.json", "out/campaign.json")
    done = hunt()
    skipped = 7 - len(Path("calls").read_text())
    assert skipped in ((1, 2) if is_killed else (2,))
    assert f"resuming after {skipped} of 4" in done.stdout
    assert "in 4 instances (3 SAT, 1 UNSAT)" in done.stdout
    assert not Path("out/campaign.json").exists()


@pytest.mark.parametrize("file", ["mine.py", "helper.py"])
def test_changed_code_starts_afresh(interrupted, file):
    Path(file).write_text(Path(file).read_text() + "changed = True\n")
    assert "differs in: code" in hunt().stdout
    assert len(Path("calls").read_text()) == 7


@pytest.mark.parametrize("option", [["--three-sat"], ["--timeout", "9"], ["--variables", "3"]])
def test_another_option_starts_afresh_and_loses_nothing(interrupted, option):
    said = hunt(*option).stdout
    assert "starting afresh" in said and "resuming" not in said
    assert "resuming after 2 of 4" in hunt().stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 2', "upgrade"), ("[2,", "[-2,", "counts"), ("[2,", "[9,", "fit")],
)
def test_a_damaged_or_newer_file_is_refused(interrupted, old, new, message):
    path = Path("out/campaign.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        hunt()


def test_a_stored_campaign_resumes():
    path = Path(shutil.copy(DATA / "stored" / "campaign.json", "campaign.json"))
    (stored,) = checkpoint.read_campaigns(path)
    resumed = checkpoint.Checkpoint(Path(), stored["settings"], print)
    tried, undecided, yes, no = resumed.resume("plt", 4, 10**4)
    assert (undecided, yes + no, min(yes, no) > 0) == (0, tried, True)
