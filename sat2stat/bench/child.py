"""Runs a Python tester on one problem, and prints its answer as any other tester would.

Usage: python -m sat2stat.bench.child TESTER PROBLEM NOTION EPS
"""

import atexit
import importlib
import inspect
import pickle
import resource
import sys
import time
from contextlib import redirect_stdout
from fractions import Fraction
from pathlib import Path
from typing import Any

from solvers.engines import ENGINES, load_engine
from solvers.kernel.rational import rational
from solvers.runtime.supervisor import FINISHED, STARTED, cpu_seconds
from stationarity.files.user_code import Script
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import load_problem

PICKLED = "tester.pickle"


def _load(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place and reference != PICKLED:
        return importlib.import_module("sat2stat.bench.builtin").load(name)
    # What `sat2stat.test` would load on first use is not timed, as for the built-in testers.
    importlib.import_module("stationarity.exact.decide")
    for engine in ENGINES:
        load_engine(engine)
    if not place:  # the caller's own function, which the campaign wrote here
        return pickle.loads(Path(PICKLED).read_bytes())
    if not place.endswith(".py"):
        return getattr(importlib.import_module(place), name)
    sys.path.insert(0, folder := str(Path(place).parent))
    return getattr(Script(place, folder, Path(place).read_bytes()).run(), name)


def _note_cpu(path: Path) -> None:
    path.write_text(str(cpu_seconds(resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)))


def main(reference: str, path: str, notion: str, eps: str) -> None:
    atexit.register(_note_cpu, Path(FINISHED).resolve())  # it runs after the tester's own
    with redirect_stdout(sys.stderr):
        function = _load(reference)
        _note_cpu(Path(STARTED))
        started = time.perf_counter()
        answer: Any = Verdict.UNKNOWN
        if "notion" in inspect.signature(function).parameters:
            answer = function(load_problem(path), notion=notion, eps=Fraction(eps))
        elif (notion, eps) == ("frechet", "0"):
            answer = function(load_problem(path))
        seconds = time.perf_counter() - started
    direction = getattr(answer, "direction", None)
    verdict = getattr(answer, "verdict", Verdict.UNKNOWN if answer is None else answer)
    if not isinstance(verdict, str):
        verdict, direction = Verdict.NOT_STATIONARY, list(answer)
    print("c seconds", seconds)
    print("s", Verdict(verdict).upper())
    if direction is not None:
        print("v", *map(rational, direction))


if __name__ == "__main__":
    main(*sys.argv[1:])
