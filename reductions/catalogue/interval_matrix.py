"""Is there a singular matrix S with abs(S - A) <= R, for a centre A and a radius R?

max over i of abs(Ad)_i - (R abs(d))_i is sharp exactly if there is none.
If Sd = 0 for an S in the interval, then abs(Ad) = abs((A - S)d) <= R abs(d). Conversely, if that
holds, let y_i = (Ad)_i / (R abs(d))_i, which lies in [-1, 1]. Then S_ij = A_ij - y_i R_ij sign(d_j)
is in the interval, and Sd = 0. This is Oettli and Prager's inequality.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from reductions.reduction import Reduction
from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix
from reductions.sources.matrix_files import matrices_in
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import plus, substituted
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.files.files import PathLike
from stationarity.problems import Graph
from stationarity.problems.notions import Notion

Interval: TypeAlias = tuple[Matrix, Matrix]


def _is_strongly_regular(A: Matrix, R: Matrix) -> bool:
    """Whether abs(inverse of A) R shrinks a positive vector, which no singular S allows."""
    size, inverse = len(A), m.in_flint(A).inv()
    magnitudes = type(inverse)(size, size, [*map(abs, inverse.entries())])
    gap = inverse * m.in_flint(A) - magnitudes * m.in_flint(R)
    ones = m.in_flint([[Fraction(1)]] * size)
    return gap.det() != 0 and all(entry > 0 for entry in gap.solve(ones).entries())


def _corners(A: Matrix, R: Matrix) -> Iterator[Matrix]:
    """The matrices A_ij + y_i R_ij z_j, for signs y and z."""
    signs = [(1, -1) if any(column) else (1,) for column in zip(*R, strict=True)]
    for z in itertools.product((1,), *signs[1:]):
        choices = [
            dict.fromkeys(
                tuple(a + y * r * s for a, r, s in zip(*rows, z, strict=True)) for y in (1, -1)
            )
            for rows in zip(A, R, strict=True)
        ]
        yield from itertools.product(*choices)


def _singular_between(start: Matrix, end: Matrix) -> Matrix:
    """Change one row at a time. The determinant is linear in it, and changes sign on the way."""
    for i in range(len(start)):
        before, after = (m.determinant(end[:count] + start[count:]) for count in (i, i + 1))
        if before * after <= 0:
            share = before / (before - after)
            row = tuple(a + share * (b - a) for a, b in zip(start[i], end[i], strict=True))
            return (*end[:i], row, *start[i + 1 :])
    raise AssertionError("the determinants have one sign")


class IntervalMatrix(m.MatrixSource):
    name, question = "interval-matrix", "The interval holds a singular matrix"
    instance_noun, solution_noun, no_and_yes = "interval", "matrix", ("regular", "singular")

    def checked(self, given: Any) -> Interval:
        centre, radius = m.as_pair(given, "(centre, radius)")
        A = m.as_matrix(centre, "centre", square=True)
        R = m.as_matrix(radius, "radius", square=True)
        if len(A) != len(R):
            raise InputError(f"the centre has {len(A)} rows, but the radius has {len(R)}")
        for i, row in enumerate(R):
            if (least := min(row)) < 0:
                place = f"row {i + 1}, column {row.index(least) + 1}"
                raise InputError(f"the radius is negative in its {place}")
        return A, R

    def read(self, path: PathLike, k: Any = None) -> Interval:
        with located(path):
            found = matrices_in(path, aspect=2)
            for centre in ("centre", "center"):
                if found.keys() == {centre, "radius"}:
                    return self.checked((found[centre], found["radius"]))
            if len(found) != 1:
                raise InputError(f"expected the arrays centre and radius, found {', '.join(found)}")
            rows = m.as_matrix(m.only_matrix(found))
            if (size := len(rows)) and len(rows[0]) != 2 * size:
                raise InputError(
                    "expected a square centre and its radius side by side, in n rows and 2n "
                    f"columns, but the matrix is {size} by {len(rows[0])}"
                )
            return self.checked(([row[:size] for row in rows], [row[size:] for row in rows]))

    def table(self, instance: Interval) -> Matrix:
        return tuple(a + r for a, r in zip(*instance, strict=True))

    def size(self, instance: Interval) -> tuple[int, int]:
        return len(instance[0]), len(instance[0])

    def solve(self, instance: Interval) -> Decision:
        """The determinant of a regular interval has one sign, and `_corners` are enough to try."""
        A, R = instance
        if not (central := m.determinant(A)):
            return Decision(True, A)
        if A and not _is_strongly_regular(A, R):
            for corner in _corners(A, R):
                if m.determinant(corner) * central <= 0:
                    return Decision(True, _singular_between(A, corner))
        return Decision(False)

    def solution(self, instance: Interval, decoded: Any) -> Matrix:
        if len(S := m.as_matrix(decoded, square=True)) != len(instance[0]):
            raise InputError(f"expected {len(instance[0])} rows, found {len(S)}")
        return S

    def flaw(self, instance: Interval, S: Matrix) -> str | None:
        A, R = instance
        for i, j in itertools.product(range(len(A)), repeat=2):
            if abs(S[i][j] - A[i][j]) > R[i][j]:
                return f"leaves the interval in row {i + 1}, column {j + 1}"
        return "is not singular" if m.determinant(S) else None

    def solution_text(self, solution: Matrix) -> str:
        return "\n".join(map(m.spelled, solution))

    def smaller(self, interval: Interval) -> Iterator[Interval]:
        A, R = interval
        yield from ((m.principal(A, kept), m.principal(R, kept)) for kept in m.all_but_one(len(A)))
        yield from ((A, simpler) for simpler in m.simpler_entries(R))
        yield from ((simpler, R) for simpler in m.simpler_entries(A))

    def draw(self, rng: random.Random, size: int) -> Any:
        A = m.random_entries(rng, size, size) + rng.randint(0, 4) * np.eye(size, dtype=object)
        return A, abs(m.random_entries(rng, size, size)) * Fraction(1, rng.choice([1, 1, 2, 4]))


SOURCE = IntervalMatrix()


def build_interval_matrix(interval: Interval) -> Graph:
    A, R = map(m.forms_of, interval)
    builder = ModelBuilder(len(A))
    sizes = {j: builder.abs({j: ONE}) for j in range(len(A))}
    terms = [plus(builder.abs(a), -ONE, substituted(r, sizes)) for a, r in zip(A, R, strict=True)]
    return Graph.from_model(builder.model(builder.maximum(terms or [{}])))


def _decode(interval: Interval, d: Sequence[Fraction]) -> list[list[Fraction]]:
    rows = []
    for centre, radius in zip(*interval, strict=True):
        signed = [r if entry > 0 else -r for r, entry in zip(radius, d, strict=True)]
        y = m.inner(centre, d) / (m.inner(signed, d) or 1)
        rows.append([a - y * r for a, r in zip(centre, signed, strict=True)])
    return rows


INTERVAL_MATRIX = Reduction(
    build_interval_matrix,
    name="interval-matrix",
    source=SOURCE,
    notion=Notion.SHARP,
    encode=lambda _, S: m.null_basis(S, len(S))[0],
    decode=_decode,
    proves="A sharp minimum exactly if every matrix in the interval is regular",
    size="n variables, 2n + 1 kinks",
    credit="Oettli and Prager; Poljak and Rohn (hardness)",
)
