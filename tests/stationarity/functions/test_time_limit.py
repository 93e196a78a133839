"""The time limit of `certify` covers the user's code."""

import json
import time
from contextlib import suppress
from pathlib import Path

import sat2stat
from tests.support import run


def waiting(x):
    with suppress(Exception):  # what it returns after that is not its value
        time.sleep(60)
    return abs(x).sum()


def test_a_function_that_waits_is_unknown():
    result = sat2stat.certify(waiting, [0.0], timeout=0.05)
    assert result.verdict == "unknown" and "while f was traced" in str(result)
    assert result.point.tolist() == [0.0]


def test_the_command_stops_an_endless_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.py").write_text("def f(x):\n    while True:\n        abs(x)\n")
    Path("x.json").write_text("[1.0]")
    done = run("certify", "f.py:f", "x.json", "--timeout", "0.05", "--json")
    assert done.returncode == 3 and json.loads(done.stdout)["verdict"] == "unknown"
