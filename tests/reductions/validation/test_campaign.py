"""The campaign across the phase transition, cut down to a few formulas."""

import csv
from pathlib import Path

import pytest
from typer.testing import CliRunner

from reductions.validation import campaign
from sat2stat import Cnf
from sat2stat.cli import app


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
