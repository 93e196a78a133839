"""Has some d != 0 with Ad = 0 half of its 1-norm or more in k entries?

Exactly then basis pursuit, which minimises the 1-norm of x subject to Ax = b, fails to single out
some vector with at most k nonzeros.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any, TypeAlias

from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from reductions.sources.matrix_files import matrices_in
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files.files import PathLike

Recovery: TypeAlias = tuple[Matrix, int]
NullVector: TypeAlias = tuple[Vector, tuple[int, ...]]
"""The vector, and the places of its k entries, from 0."""


def width_of(A: Matrix) -> int:
    return len(A[0]) if A else 0


def with_largest(d: Sequence[Fraction], k: int) -> NullVector:
    return tuple(d), tuple(sorted(sorted(range(len(d)), key=lambda i: -abs(d[i]))[:k]))


def _holds_half(d: Vector, places: Sequence[int]) -> bool:
    return 2 * sum(abs(d[i]) for i in places) >= sum(map(abs, d))


def _columns(A: Matrix, kept: Sequence[int]) -> Matrix:
    return tuple(tuple(row[j] for j in kept) for row in A)


def _smaller(instance: Recovery) -> Iterator[Recovery]:
    A, k = instance
    yield from ((_columns(A, kept), k) for kept in m.all_but_one(width_of(A)) if kept)
    yield from ((tuple(A[i] for i in kept), k) for kept in m.all_but_one(len(A)) if kept)
    yield from ((A, less) for less in range(min(k, width_of(A) + 1)))
    yield from ((simpler, k) for simpler in m.simpler_entries(A))


@dataclass(frozen=True)
class NullSpace(m.MatrixSource):
    name, question = "null-space", "Basis pursuit fails on some k-sparse vector"
    parameter = "the number of nonzeros to recover"
    solution_noun, no_and_yes = "null vector", ("recovers", "fails")
    smaller = staticmethod(_smaller)

    def checked(self, given: Any) -> Recovery:
        A, k = m.as_pair(given, "(matrix, k)")
        with located("k"):
            if (count := rational(k)) < 0 or count.denominator != 1:
                raise InputError(f"expected a whole number, 0 or more, found {brief(str(k))}")
        return m.as_matrix(A), int(count)

    def read(self, path: PathLike, k: Any = None) -> Recovery:
        with located(path):
            A = m.as_matrix(m.only_matrix(matrices_in(path, aspect=None)))
        return self.checked((A, k))

    def table(self, instance: Recovery) -> Matrix:
        return instance[0]

    def solve(self, instance: Recovery) -> Decision:
        """The sum of the k largest is convex, so try the vertices of the null space's unit ball.

        Each is the one null vector of some rank + 1 columns.
        """
        A, k = instance
        width = width_of(A)
        for kept in combinations(range(width), m.in_flint(A).rank() + 1):
            d = m.spread(m.null_basis(_columns(A, kept), len(kept))[0], kept, width)
            if _holds_half(*(found := with_largest(d, k))):
                return Decision(True, found)
        return Decision(False)

    def solution(self, instance: Recovery, decoded: Any) -> NullVector:
        d, places = m.as_pair(decoded, "(vector, places of its k entries)")
        return m.as_vector(d, width_of(instance[0])), m.as_indices(places, width_of(instance[0]))

    def flaw(self, instance: Recovery, solution: Any) -> str | None:
        (A, k), (d, places) = instance, self.solution(instance, solution)
        if not any(d) or any(m.product(A, d)):
            return "has Ad != 0" if any(d) else "is zero"
        if len(places) > k:
            return f"names more than {k} entries"
        return None if _holds_half(d, places) else "has less than half its 1-norm in those entries"

    def solution_text(self, solution: NullVector) -> str:
        d, places = solution
        return f"d = {m.spelled(d)}\nentries, from 1: {m.spelled(i + 1 for i in places)}"

    def draw(self, rng: random.Random, size: int) -> Any:
        height = max(0, size - rng.choice([0, 1, 1, 1, 2, size // 2]))
        return m.random_entries(rng, height, size), rng.choice([0, 1, 1, 1, 1, 2, 2, size + 2])


NULL_SPACE = NullSpace()
