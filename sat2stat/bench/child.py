"""Runs a Python tester on one problem, and prints its answer as any other tester would.

Usage: python -m sat2stat.bench.child TESTER PROBLEM NOTION EPS
"""

import atexit
import importlib
import inspect
import pickle
import re
import resource
import sys
import time
from contextlib import redirect_stdout
from fractions import Fraction
from pathlib import Path
from typing import Any

from solvers.engines import ENGINES, load_engine
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief, rational
from solvers.runtime.supervisor import FINISHED, STARTED, cpu_seconds
from stationarity.files.user_code import Script, blamed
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


def _printed(answer: Any) -> str:
    verdict = getattr(answer, "verdict", Verdict.UNKNOWN if answer is None else answer)
    direction = getattr(answer, "direction", None)
    try:
        if not isinstance(verdict, str):
            is_pair = len(items := list(answer)) == 2 and str(items[0]) in list(Verdict)
            verdict, direction = items if is_pair else (Verdict.NOT_STATIONARY, items)
        values = "" if direction is None else "\nv " + " ".join(map(str, map(rational, direction)))
        return f"s {Verdict(verdict).upper()}{values}"
    except (TypeError, ValueError, InputError):
        raise InputError(
            f"it returned {brief(answer)}; return 'stationary', 'not-stationary', 'unknown', "
            "a direction of finite numbers, or ('not-stationary', direction)"
        ) from None


def main(reference: str, path: str, notion: str, eps: str) -> None:
    atexit.register(_note_cpu, Path(FINISHED).resolve())  # it runs after the tester's own
    with redirect_stdout(sys.stderr), blamed():
        function = _load(reference)
        _note_cpu(Path(STARTED))
        started = time.perf_counter()
        answer: Any = Verdict.UNKNOWN
        if "notion" in inspect.signature(function).parameters:
            answer = function(load_problem(path), notion=notion, eps=Fraction(eps))
        elif (notion, eps) == ("frechet", "0"):
            answer = function(load_problem(path))
        seconds = time.perf_counter() - started
    print(f"c seconds {seconds}", _printed(answer), sep="\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:  # a run's detail is one short line
        sys.exit(" ".join(re.sub(r"^/.*?([^/]+, line )", r"\1", str(error)).split()))
