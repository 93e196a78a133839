import itertools
import time
from functools import cache

from pysat.solvers import Solver

from reductions.sources.formulas import random_ksat


def timed(function, *arguments, **options):
    started = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - started, value


def once(benchmark, function):
    return benchmark.pedantic(function, rounds=1, iterations=1)


def cadical(cnf):
    with Solver(name="cadical195", bootstrap_with=cnf.clauses) as solver:
        return solver.solve()


@cache
def unsatisfiable(variables, count):
    """The first unsatisfiable formulas of random 3-SAT at ratio 4.26, by seed."""
    formulas = (random_ksat(variables, seed) for seed in itertools.count())
    return list(itertools.islice((cnf for cnf in formulas if not cadical(cnf)), count))
