"""Has some d != 0 with Ad = 0 half of its 1-norm or more in k entries?

Exactly then basis pursuit, which minimises the 1-norm of x subject to Ax = b, fails to single out
some vector with at most k nonzeros.

Take the 1-norm of d less twice the sum of its k largest abs(d_i), subject to Ad = 0.
This is at most 0 exactly when k entries hold half of the norm. So the origin is a sharp minimum
exactly when no null vector but 0 is like that.

The largest sum of up to j among the first i entries is T(i, j) = max(T(i-1, j), T(i-1, j-1) +
abs(d_i)). Unlike sorting, this takes only maxima and sums, so T is convex by its very form.
"""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any, TypeAlias

from reductions.reduction import Reduction
from reductions.sources import Decision, require_count
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from reductions.sources.matrix_files import matrices_in
from solvers.kernel import limits
from solvers.kernel.errors import located
from solvers.kernel.forms import Form, combination, plus
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.files.files import PathLike
from stationarity.problems import Program
from stationarity.problems.linearisation import Constraint
from stationarity.problems.notions import Notion

Recovery: TypeAlias = tuple[Matrix, int]
NullVector: TypeAlias = tuple[Vector, tuple[int, ...]]
"""The vector, and the places of its k entries, from 0."""


def _width(A: Matrix) -> int:
    return len(A[0]) if A else 0


def _with_largest(d: Sequence[Fraction], k: int) -> NullVector:
    return tuple(d), tuple(sorted(sorted(range(len(d)), key=lambda i: -abs(d[i]))[:k]))


def _holds_half(d: Vector, places: Sequence[int]) -> bool:
    return 2 * sum(abs(d[i]) for i in places) >= sum(map(abs, d))


def _columns(A: Matrix, kept: Sequence[int]) -> Matrix:
    return tuple(tuple(row[j] for j in kept) for row in A)


class NullSpace(m.MatrixSource):
    name, question = "null-space", "Basis pursuit fails on some k-sparse vector"
    parameter = "the number of nonzeros to recover"
    solution_noun, no_and_yes = "null vector", ("recovers", "fails")

    def checked(self, given: Any) -> Recovery:
        A, k = given
        require_count(k, "nonzeros")
        return m.as_matrix(A), k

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
        width = _width(A)
        for kept in combinations(range(width), m.in_flint(A).rank() + 1):
            d = m.spread(m.null_basis(_columns(A, kept), len(kept))[0], kept, width)
            if _holds_half(*(found := _with_largest(d, k))):
                return Decision(True, found)
        return Decision(False)

    def solution(self, instance: Recovery, decoded: Any) -> NullVector:
        d, places = m.as_pair(decoded, "(vector, places of its k entries)")
        return m.as_vector(d, _width(instance[0])), m.as_indices(places, _width(instance[0]))

    def flaw(self, instance: Recovery, solution: NullVector) -> str | None:
        (A, k), (d, places) = instance, solution
        if not any(d) or any(m.product(A, d)):
            return "has Ad != 0" if any(d) else "is zero"
        if len(places) > k:
            return f"names more than {k} entries"
        return None if _holds_half(d, places) else "has less than half its 1-norm in those entries"

    def solution_text(self, solution: NullVector) -> str:
        d, places = solution
        return f"d = {m.spelled(d)}\nentries, from 1: {m.spelled(i + 1 for i in places)}"

    def smaller(self, instance: Recovery) -> Iterator[Recovery]:
        A, k = instance
        yield from ((_columns(A, kept), k) for kept in m.all_but_one(_width(A)) if kept)
        yield from ((tuple(A[i] for i in kept), k) for kept in m.all_but_one(len(A)) if kept)
        yield from ((A, less) for less in range(min(k, _width(A) + 1)))
        yield from ((simpler, k) for simpler in m.simpler_entries(A))

    def draw(self, rng: random.Random, size: int) -> Any:
        height = max(0, size - rng.choice([0, 1, 1, 1, 2, size // 2]))
        return m.random_entries(rng, height, size), rng.choice([0, 1, 1, 1, 1, 2, 2, size + 2])


SOURCE = NullSpace()


def _sum_of_largest(builder: ModelBuilder, terms: list[Form], k: int) -> Form:
    """Of terms that are at least 0, for k up to their number."""
    best: list[Form] = [{}]
    for i, term in enumerate(terms):
        best.append({})
        # A j so small that the remaining terms cannot bring it to k is not needed.
        for j in range(min(i + 1, k), max(0, k - len(terms) + i), -1):
            taken = plus(best[j - 1], ONE, term)
            best[j] = taken if j > i else builder.maximum([best[j], taken])
    return best[k]


def build_null_space(instance: Recovery) -> Program:
    A, width = instance[0], _width(instance[0])
    k = min(instance[1], width)
    limits.require_within(4 * k * (width - k), limits.NONZEROS, "nonzeros would be created")
    builder = ModelBuilder(width)
    sizes = [builder.abs({j: ONE}) for j in range(width)]
    output = plus(
        combination((ONE, s) for s in sizes), -2 * ONE, _sum_of_largest(builder, sizes, k)
    )
    equations = [Constraint("eq", row, None) for row in m.forms_of(A) if row]
    return Program._of(builder.model(output), {}, equations, None)


NULL_SPACE = Reduction(
    build_null_space,
    name="null-space",
    source=SOURCE,
    notion=Notion.SHARP,
    encode=lambda _, solution: solution[0],
    decode=lambda instance, d: _with_largest(d, instance[1]),
    proves="A sharp minimum exactly if basis pursuit recovers every k-sparse vector",
    size="n variables, n + k(n - k) kinks, an equation for each row",
    credit="Tillmann and Pfetsch (hardness)",
)
