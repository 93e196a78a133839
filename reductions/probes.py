"""Formulas on which a faulty reduction is likely to fail, and ways to make such a one smaller."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat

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
