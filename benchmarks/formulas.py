"""Reduced formulas, against CaDiCaL on the formula itself."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
from pysat.solvers import Solver

import sat2stat
from benchmarks.page import Unavailable, shown
from benchmarks.race import certified_verdict
from benchmarks.timing import timed, timed_command
from reductions.sources.formulas import random_ksat

# SATLIB's files, in a folder for each family.
SATLIB = Path(os.environ.get("SATLIB") or Path(__file__).parents[2] / "shared/data/cnf")
INDUSTRIAL = ("bf", "bmc", "logistics", "blocksworld")
AIMS = {"plt": (5, 15), "nnt": (5, 15), "anft": (20, 20)}  # tested, and certified
MANY_CLAUSES = {"plt": 10**6, "anft": 10**5}
PYSAT = """import sys
from pysat.formula import CNF
from pysat.solvers import Solver
Solver(name="cadical195", bootstrap_with=CNF(from_file=sys.argv[1]).clauses).solve()"""


def measure(page):
    paths = [path for family in INDUSTRIAL for path in sorted(SATLIB.glob(f"{family}/*.cnf*"))]
    if not paths:
        raise Unavailable("set SATLIB to a folder with SATLIB's " + ", ".join(INDUSTRIAL))
    industrial, rows = [*map(sat2stat.read_dimacs, paths)], []
    for reduction, aims in AIMS.items():
        plain, proved = zip(*(ratios(cnf, reduction, 5) for cnf in industrial), strict=True)
        on_random = median(ratios(cnf, reduction, 1)[1] for cnf in unsatisfiable(200, 5))
        rows.append([f"`{reduction}`", median(plain), median(proved), max(proved), on_random])
        page.aim(f"Industrial formulas through `{reduction}`", median(plain), "x", most=aims[0])
        page.aim(f"`{reduction}`, certified", median(proved), "x", most=aims[1])
        page.aim(f"Random 3-SAT through `{reduction}`", on_random, "x", most=2.5)
    page.aim("The worst industrial file through `plt`", rows[0][3], "x", most=15)
    page.say(f"""The time to reduce and test, over CaDiCaL's on the formula. The first three columns
        are for {len(paths)} industrial files of SATLIB, each the least of five runs, with the
        timings taking turns. "Certified" includes making and checking the proof. The last column
        is for five unsatisfiable random 3-SAT formulas with 200 variables.""")
    page.table(["Reduction", "Median", "Certified", "Worst, certified", "Random, certified"], rows)
    page.say("The whole `validate` command on an easy, unsatisfiable formula:")
    header = ["Reduction", "Clauses", "Seconds", "Over PySAT reading and solving it", "MB"]
    page.table(header, [large_formula(page, *size) for size in MANY_CLAUSES.items()])
    page.losses.append(f"""On an industrial formula, a SAT solver is {shown(rows[0][2])} times as
        fast as a certified test through `plt`, and {shown(rows[2][2])} times through `anft`.""")


def cadical(cnf):
    with Solver(name="cadical195", bootstrap_with=cnf.clauses) as solver:
        return solver.solve()


@cache
def unsatisfiable(variables, count):
    """The first unsatisfiable formulas of random 3-SAT at ratio 4.26, by seed."""
    formulas = (random_ksat(variables, seed) for seed in itertools.count())
    return list(itertools.islice((cnf for cnf in formulas if not cadical(cnf)), count))


def ratios(cnf, reduction, rounds):
    def is_satisfiable(verdict_of):
        verdict = verdict_of(sat2stat.reduce(cnf, reduction).problem)
        return {"not-stationary": True, "stationary": False}[verdict]

    ways = (lambda problem: sat2stat.test(problem).verdict, certified_verdict)
    runs = [
        [timed(cadical, cnf), *(timed(is_satisfiable, way) for way in ways)] for _ in range(rounds)
    ]
    assert len({answer for turn in runs for _, answer in turn}) == 1, "a wrong verdict"
    floor, plain, proved = (min(way)[0] for way in zip(*runs, strict=True))
    return plain / floor, proved / floor


def large_formula(page, reduction, clauses):
    """Random 3-SAT far below the threshold, with a small contradiction added."""
    generator = np.random.default_rng(0)
    literals = generator.integers(1, clauses // 2, (clauses, 3))
    literals *= generator.choice([-1, 1], literals.shape)
    core = [[1, 2], [1, -2], [-1, 2], [-1, -2]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.cnf")
        sat2stat.write_dimacs(sat2stat.Cnf([*literals.tolist(), *core]), path)
        floor, _ = timed(subprocess.check_call, [sys.executable, "-c", PYSAT, path])
        seconds, output, megabytes = timed_command("validate", path, "--to", reduction, "--json")
    row = json.loads(output)
    assert (row["agree"], row["certificate"]) == (True, "valid")
    page.aim(f"The memory for {clauses:,} clauses", megabytes, " MB", most=2000)
    if reduction == "plt":
        page.aim(f"Validating {clauses:,} clauses", seconds / floor, "x", most=4)
    return f"`{reduction}`", f"{clauses:,}", seconds, seconds / floor, megabytes
