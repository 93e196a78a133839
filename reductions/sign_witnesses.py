"""The witness maps of the built-in reductions, in which a variable is true where d is positive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reductions.assignments import Assignment, assignment_of
from reductions.catalogue.layout import Layout
from reductions.witness_numbers import exact_vector
from solvers.kernel.rational import ONE, ZERO, Q

_MINUS_ONE = -ONE


def _nothing(_: Layout) -> Sequence[Q]:
    return ()


@dataclass(frozen=True)
class Signs:
    """A witness is `before(layout)`, then d, then `after`."""

    before: Callable[[Layout], Sequence[Q]] = _nothing
    after: Sequence[Q] = ()

    def encode(self, layout: Layout, assignment: Assignment) -> Sequence[Q]:
        signs = layout.to_problem([ONE if literal > 0 else _MINUS_ONE for literal in assignment])
        return (*self.before(layout), *signs, *self.after)

    def decode(self, layout: Layout, witness: Sequence[object]) -> Assignment:
        start = len(self.before(layout))
        own = tuple(witness[start : start + layout.variables])
        d = layout.to_formula(exact_vector(own, "witness", layout.variables))
        return assignment_of(np.fromiter(map(ZERO.__lt__, d), bool, len(d)))


SIGNS = Signs()
