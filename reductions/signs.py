"""The witness maps of the built-in reductions, in which a variable is true where d is positive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reductions.cnf import Assignment
from reductions.scramble import Layout
from solvers.kernel.rational import ONE, Q, rational


def _nothing(_: Layout) -> Sequence[Q]:
    return ()


@dataclass(frozen=True)
class Signs:
    """A witness is `before(layout)`, then d, then `after`."""

    before: Callable[[Layout], Sequence[Q]] = _nothing
    after: Sequence[Q] = ()

    def encode(self, layout: Layout, assignment: Assignment) -> Sequence[Q]:
        signs = layout.to_problem([ONE if literal > 0 else -ONE for literal in assignment])
        return (*self.before(layout), *signs, *self.after)

    def decode(self, layout: Layout, witness: Sequence[object]) -> Assignment:
        start = len(self.before(layout))
        d = layout.to_formula([*map(rational, witness[start : start + layout.variables])])
        return tuple(variable if value > 0 else -variable for variable, value in enumerate(d, 1))


SIGNS = Signs()
