"""What a route is: one technique for deciding whether a block has descent.

A route says whether it applies to a block. Its search is a generator, which yields after each
step the work that the step took, and so can be paused there. It returns what it found. Work is
counted, never timed, so that the same input always takes the same way.
"""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeAlias

from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Part, Proof
from solvers.runtime.workers import Pool


@dataclass(frozen=True)
class GaveUp:
    """The route cannot decide this block, and leaves it to the others."""


Outcome: TypeAlias = Descent | NoDescent | GaveUp
Search: TypeAlias = Generator[float, None, Outcome]
"""Yields work, in units of about a microsecond on a typical machine."""


@dataclass(frozen=True)
class Attempt:
    """One route's try at one block: a normalised model that does not split further."""

    block: Model
    deadline: Deadline
    prove: bool
    counters: Counter[str]
    """Whatever the route likes to count; `-v` prints it."""
    pool: Pool

    def proved(self, part: Part) -> NoDescent:
        return NoDescent(Proof((), (part,)) if self.prove else None)

    def refuted(self, ledger: Ledger, empty: int) -> NoDescent:
        """No descent, by the empty clause `empty` of a ledger."""
        return self.proved(ledger.refutation(empty)) if self.prove else NoDescent()


@dataclass(frozen=True)
class Route:
    name: str
    applies: Callable[[Model, Deadline], bool]
    search: Callable[[Attempt], Search]
    share: Callable[[Model], float] = lambda _: 1
    """How much of the work on a block it gets, beside a route whose share is 1."""


def is_dense(block: Model) -> bool:
    """Whether long forms in the variables are common. In combinatorial functions they are not."""
    rows = block.table.rows
    lengths = rows.lengths[rows.tally(rows.symbols >= block.dimension) == 0]
    return 8 * int((lengths > 4).sum()) >= len(lengths)


def in_one_step(decide: Callable[[Attempt], Outcome]) -> Callable[[Attempt], Search]:
    """The search of a route that is too quick to need a pause."""

    def search(attempt: Attempt) -> Search:
        yield from ()
        return decide(attempt)

    return search
