"""SAT as a source problem: PySAT as its oracle, formulas that find faults, and their shrinking."""

import itertools
import operator
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from reductions.sources import Decision, Source
from reductions.sources.cnf import (
    Assignment,
    Cnf,
    assignment_of,
    is_contradictory,
    literal_array,
    truth_of,
)
from reductions.sources.dimacs import as_cnf, dimacs_text, read_dimacs
from reductions.sources.formulas import random_ksat
from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.files.files import PathLike

SOLVER = "glucose4"
"""Not the solver inside `search`, so that one solver's fault cannot confirm itself."""

RATIOS = [2.5 + step / 4 for step in range(21)]
PER_RATIO, VARIABLES = 100, 15
_AWKWARD_PER_RATIO = 10
_LONGEST = 12  # literals in an awkward clause
_SPREAD = 40  # the largest variable of a formula with unused ones
_ORDINARY_FIRST = 300  # so that a crash on an empty sum does not hide a wrong answer


def two_variable_formulas() -> Iterator[Cnf]:
    """All 512 sets of the nine clauses over two variables that are no tautology."""
    clauses = [[x for x in pair if x] for pair in itertools.product((0, 1, -1), (0, 2, -2))]
    for chosen in itertools.product((False, True), repeat=len(clauses)):
        yield Cnf(itertools.compress(clauses, chosen), 2)


def short_formulas() -> Iterator[Cnf]:
    """All 463 lists of up to two clauses of up to two literals over two variables."""
    clauses = [c for n in range(3) for c in itertools.product((1, -1, 2, -2), repeat=n)]
    return (Cnf(chosen, 2) for n in range(3) for chosen in itertools.product(clauses, repeat=n))


def awkward(seed: int) -> Cnf:
    """Repeated and opposite literals; empty, unit, long and repeated clauses; unused variables."""
    rng = random.Random(f"awkward {seed}")
    count = rng.choice([1, 2, 3, 4, 6, _LONGEST])
    names = rng.sample(range(1, rng.choice([count, count, _SPREAD]) + 1), count)
    literals = [name * rng.choice((1, -1)) for name in names]
    if rng.random() < 0.5:  # one clause whose answer hangs on a single literal
        clause = literals + rng.choices(literals, k=rng.choice([0, 0, 1, 3]))
        rng.shuffle(clause)
        spared = rng.choice([0, *literals, *literals])
        clauses = [clause, *([-x] for x in literals if x != spared)]
        clauses += [[spared]] if spared and rng.random() < 0.3 else []
    else:
        literals += [-x for x in literals]
        widths = rng.choices([1, 1, 2, 2, 3, 3, 4, 6], k=rng.randint(1, 2 * count + 2))
        clauses = [rng.choices(literals, k=width) for width in widths]
    if rng.random() < 0.2:
        clauses.append(rng.choice(clauses))
    if rng.random() < 0.05:
        clauses.append([])
    rng.shuffle(clauses)
    return Cnf(clauses, max(names) + rng.choice([0, 0, 2]))


def probes(per_ratio: int = PER_RATIO, variables: int = VARIABLES) -> list[Cnf]:
    """Tiny, awkward and random formulas in turn, so that every kind is met early."""
    sizes = random.Random("sizes")
    kinds: list[Iterable[Cnf]] = [
        two_variable_formulas(),
        short_formulas(),
        map(awkward, range(_AWKWARD_PER_RATIO * per_ratio)),
        (
            random_ksat(sizes.randint(3, variables), seed, ratio)
            for seed, ratio in enumerate(RATIOS * per_ratio)
        ),
    ]
    mixed = [f for turn in itertools.zip_longest(*kinds) for f in turn if f is not None]
    ordinary = [f for f in mixed if f.clauses and all(f.clauses)][:_ORDINARY_FIRST]
    return list(dict.fromkeys(ordinary + mixed))


def smaller_formulas(formula: Cnf) -> Iterator[Cnf]:
    """Formulas with fewer clauses, literals or variables, the boldest cuts first."""
    clauses, count = formula.clauses, formula.variables
    step = len(clauses)
    while step:
        for start in range(0, len(clauses), step):
            yield Cnf(clauses[:start] + clauses[start + step :], count)
        step //= 2
    used = sorted({abs(x) for clause in clauses for x in clause})
    if max(len(used), 1) < count:
        yield _renamed(clauses, {v: new for new, v in enumerate(used, 1)}, max(len(used), 1))
    for true in (sign * v for v in used for sign in (1, -1)):
        yield Cnf(([x for x in c if x != -true] for c in clauses if true not in c), count)
    for i, clause in enumerate(clauses):
        for j in range(len(clause)):
            yield Cnf((*clauses[:i], clause[:j] + clause[j + 1 :], *clauses[i + 1 :]), count)
    for kept, merged in itertools.combinations(used, 2):
        yield _renamed(clauses, {merged: kept}, count)
        yield _renamed(clauses, {merged: -kept}, count)
    for unused in {min(set(range(1, count + 2)) - set(used)), count} - {*used, count + 1}:
        if count > 1:
            yield _renamed(clauses, {v: v - 1 for v in used if v > unused}, count - 1)


def _renamed(clauses: Sequence[Sequence[int]], names: dict[int, int], count: int) -> Cnf:
    both = names | {-old: -new for old, new in names.items()}
    return Cnf(([both.get(x, x) for x in clause] for clause in clauses), count)


@dataclass(frozen=True)
class Sat(Source):
    name, question = "sat", "An assignment satisfies every clause"
    instance_noun, solution_noun, oracle_name = "formula", "assignment", "PySAT"
    no_and_yes = "UNSAT", "SAT"
    size_names = "vars", "clauses"
    suffixes = ".cnf", ".dimacs"
    comment = "c"
    smaller = staticmethod(smaller_formulas)

    def solve(self, instance: Cnf) -> Decision:
        with self.ask(instance, None) as decision:
            return decision()

    @contextmanager
    def ask(self, instance: Cnf, timeout: float | None) -> Iterator[Callable[[], Decision]]:
        """Solves in the background, so that its time limit runs beside that of the first test."""
        deadline, started = Deadline(timeout), time.perf_counter()
        # Memory that another thread allocates is not reused by this one, so the clauses go in here.
        solver = SatSolver(SOLVER)
        with suppress(OutOfTime):
            solver.add_all(instance.lists, deadline)

        def solve() -> Decision:
            is_yes, model = None, None
            with solver, suppress(OutOfTime):
                deadline.check()  # if time is up, some clauses may be missing
                model = solver.solve(deadline)
                is_yes = model is not None
            return Decision(is_yes, model, round(time.perf_counter() - started, 6))

        with ThreadPoolExecutor(max_workers=1) as thread:
            try:
                yield thread.submit(solve).result
            finally:
                deadline.expire()

    def flaw(self, instance: Cnf, solution: Iterable[int]) -> str | None:
        violated = instance.first_violated(solution)
        return None if violated is None else f"violates clause {violated + 1}"

    def read(self, path: PathLike, k: None = None) -> Cnf:
        return read_dimacs(path)

    def text(self, instance: Cnf) -> str:
        return dimacs_text(instance)

    def checked(self, given: Any) -> Cnf:
        return as_cnf(given)

    def warnings(self, instance: Cnf) -> tuple[str, ...]:
        return instance.warnings

    def size(self, instance: Cnf) -> tuple[int, int]:
        return instance.variables, len(instance.lists)

    def solution(self, instance: Cnf, decoded: Any) -> Assignment:
        with suppress(TypeError):
            entries = list(decoded)
            if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
                literals = np.flatnonzero(entries) + 1
            elif all(isinstance(entry, float) and entry.is_integer() for entry in entries):
                literals = literal_array(entries)
            else:
                literals = literal_array(map(operator.index, entries))
            if not is_contradictory(literals):
                return assignment_of(truth_of(literals, instance.variables))
        raise InputError(f"expected consistent DIMACS literals, or bools, found {brief(decoded)}")

    def solution_text(self, solution: Assignment) -> str:
        return "s SATISFIABLE\n" + " ".join(map(str, ("v", *solution, 0)))

    def examples(self) -> list[Cnf]:
        return probes()


SAT = Sat()
