"""The route `tables`, against a SAT solver and against every vertex of the cube."""

import itertools
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
from pysat.solvers import Solver

import sat2stat
from reductions.sources.formulas import random_ksat
from tests.support import certified


def test_it_recovers_the_formula_behind_a_difference_of_convex_functions():
    verdicts = set()
    for seed in range(4):
        formula = random_ksat(12, seed)
        problem = sat2stat.reduce(formula, "dc").problem
        result = certified(problem, engine="search:tables")
        with Solver(name="minisat22", bootstrap_with=formula.clauses) as solver:
            assert (result.verdict == "not-stationary") == solver.solve()
        verdicts.add(result.verdict)
    assert len(verdicts) == 2


def test_it_is_right_at_and_beside_the_threshold():
    rng, counts, d = random.Random(0), Counter(), sat2stat.variables(5)
    vertices = np.array(list(itertools.product((-1, 1), repeat=5)))
    for _ in range(40):
        rows = np.zeros((rng.randint(1, 7), 5), int)
        for row in rows:
            for column in rng.sample(range(5), rng.randint(1, 3)):
                row[column] = rng.choice([-2, -1, 1, 1, 3])
        threshold = int(abs(vertices @ rows.T).sum(axis=1).max())
        norm = rng.choice([abs(d).max(), np.concatenate([d, -d]).max()])
        for margin in (Fraction(-1, 3), 0, 5):
            problem = ((threshold + margin) * norm - abs(rows @ d).sum()).at()
            result = sat2stat.test(problem, engine="search:tables", certificate=True)
            counts[result.verdict] += 1
            if result.verdict != "unknown":
                assert (result.verdict == "stationary") == (margin >= 0)
                assert sat2stat.check_certificate(problem, result.certificate)
    assert counts["stationary"] > 40
    assert counts["not-stationary"] > 10


def test_the_referee_accepts_its_proof():
    clauses = [[1, 2, 3], [-1, 4], [-2, 4], [-3, 5], [-4, 5], [-5]]
    problem = sat2stat.reduce(clauses, "dc").problem
    proof = certified(problem, engine="search:tables").certificate
    assert proof.claim.verdict == "stationary"
    assert sat2stat.write_referee_folder(problem, proof, "folder")
    command = [sys.executable, "check.py", "problem.json", "certificate.json"]
    subprocess.run(command, cwd="folder", check=True)
