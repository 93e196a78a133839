"""The vectors that stand for literals, plain or scrambled, and the witnesses that they give."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reductions.sources.cnf import Assignment, Cnf, HoldsClauses, assignment_of
from solvers.exact.linalg import rank, solve
from solvers.kernel import limits
from solvers.kernel.forms import Form, dot, negated, sparse
from solvers.kernel.integers import times
from solvers.kernel.lists import Lists
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.rows import Rows

_MINUS_ONE = -ONE
_OFF_DIAGONAL = 3


@dataclass(frozen=True)
class Layout(HoldsClauses):
    """A formula's clauses in some order, with d = M d' for its variables.

    `mixing` holds the rows of M; None is the identity. `scales` holds a positive factor for
    each literal of each clause; None is all ones.
    """

    variables: int
    lists: Lists
    mixing: Sequence[Form] | None = None
    scales: Sequence[Sequence[int]] | None = None

    def vector(self, literal: int) -> Form:
        """The form y.d of a literal, in the problem's coordinates."""
        if self.mixing is None:
            return {abs(literal) - 1: ONE if literal > 0 else -ONE}
        row = self.mixing[abs(literal) - 1]
        return row if literal > 0 else negated(row)

    def literal_vectors(self) -> Rows:
        """The scaled vector of every literal, in the order of the clauses."""
        limits.require_within(self.nonzeros(), limits.NONZEROS, "nonzeros would be created")
        indices, factors = np.abs(self.lists.items) - 1, np.sign(self.lists.items)
        if self.scales is not None:
            factors *= Lists.of(self.scales).items
        if self.mixing is None:
            return Rows.units(indices).with_numerators(factors)
        rows = Rows.of(self.mixing).take(indices)
        return rows.with_numerators(times(rows.numerators, factors.repeat(rows.lengths)))

    def nonzeros(self) -> int:
        if self.mixing is None:
            return len(self.lists.items)
        lengths = np.fromiter(map(len, self.mixing), np.int64, len(self.mixing))
        return int(lengths[np.abs(self.lists.items) - 1].sum())

    def to_formula(self, values: Sequence[Q]) -> Sequence[Q]:
        """d from d'."""
        if self.mixing is None:
            return values
        point = sparse(values)
        return [dot(row, point) for row in self.mixing]

    def to_problem(self, values: Sequence[Q]) -> Sequence[Q]:
        """d' from d."""
        if self.mixing is None:
            return values
        point = solve(self.mixing, values)
        assert point is not None
        return [point.get(index, ZERO) for index in range(self.variables)]


def lay_out(cnf: Cnf, seed: int | None, *, dense: bool = False) -> Layout:
    """Without a seed, the formula as it is. With one, shuffled, scaled and mixed."""
    if seed is None:
        return Layout(cnf.variables, cnf.lists)
    per_row = cnf.variables if dense else _OFF_DIAGONAL + 1
    rows = max(cnf.variables, cnf.literals)
    limits.require_within(per_row * rows, limits.NONZEROS, "nonzeros would be created")
    generator = random.Random(f"scramble {seed}")
    clauses = [generator.sample(clause, len(clause)) for clause in cnf.lists]
    generator.shuffle(clauses)
    scales = [[generator.randint(1, 3) for _ in clause] for clause in clauses]
    draw_mixing = _dense_mixing if dense else _unimodular_mixing
    mixing = draw_mixing(cnf.variables, generator)
    return Layout(cnf.variables, Lists.of(clauses), mixing, scales)


def _unimodular_mixing(size: int, generator: random.Random) -> list[Form]:
    """A triangular matrix of signs, with its rows and columns shuffled."""
    columns = generator.sample(range(size), size)
    signs = (ONE, -ONE)
    rows = []
    for diagonal in range(size):
        places = [diagonal, *generator.sample(range(diagonal), min(diagonal, _OFF_DIAGONAL))]
        rows.append({columns[place]: generator.choice(signs) for place in places})
    generator.shuffle(rows)
    return rows


def _dense_mixing(size: int, generator: random.Random) -> list[Form]:
    """An invertible matrix with entries from -3 to 3."""
    entries = [Q(value) for value in range(-3, 4)]
    while True:
        rows = [sparse(generator.choice(entries) for _ in range(size)) for _ in range(size)]
        if rank(rows) == size:
            return rows


@dataclass(frozen=True)
class Signs:
    """The witness maps of a reduction in which a variable is true where d is positive.

    A witness is `before`, a zero for each literal if it `skips_literals`, then d, then `after`.
    """

    before: Sequence[Q] = ()
    after: Sequence[Q] = ()
    skips_literals: bool = False

    def encode(self, layout: Layout, assignment: Assignment) -> Sequence[Q]:
        signs = layout.to_problem([ONE if literal > 0 else _MINUS_ONE for literal in assignment])
        zeros = [ZERO] * (self.skips_literals * len(layout.lists.items))
        return (*self.before, *zeros, *signs, *self.after)

    def decode(self, layout: Layout, witness: Sequence[Q]) -> Assignment:
        start = len(self.before) + self.skips_literals * len(layout.lists.items)
        d = layout.to_formula(witness[start : start + layout.variables])
        return assignment_of(np.fromiter(map(ZERO.__lt__, d), bool, len(d)))


SIGNS = Signs()
