"""What the sources whose instances are matrices share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from random import Random
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq, fmpq_mat

from reductions.sources import Source
from reductions.sources.matrix_files import market_text, matrices_in, require_small
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, dense, sparse
from solvers.kernel.rational import brief, fraction, rational, spell
from stationarity.files import arrays
from stationarity.files.files import PathLike

Vector: TypeAlias = tuple[Fraction, ...]
Matrix: TypeAlias = tuple[Vector, ...]
"""Exact rows."""

_EXAMPLES, _DRAWS, _QUICK_SIZE = 1000, 30, 8


def as_matrix(given: Any, name: str = "matrix", *, square: bool = False) -> Matrix:
    """From a list of rows, or an array of NumPy, SciPy or pandas. A float is its binary value."""
    if len(shape := getattr(given, "shape", (0, 0))) != 2:
        raise InputError(f"{name}: expected rows and columns, found an array of shape {shape}")
    require_small(*shape)
    given = given.to_numpy(object) if hasattr(given, "to_numpy") else given
    if getattr(given, "dtype", None) == np.dtype(bool):
        given = given.astype(int)
    read = arrays.matrix(given, name)
    width = read.width or shape[1]
    require_small(len(read), width)
    convert = cache(fraction)
    if square and len(read) != width:
        raise InputError(f"the {name} is not square: it is {len(read)} by {width}")
    # Without rows the width would be lost; the equation 0 = 0 keeps it.
    rows = read.rows or [{}] * (width > 0)
    return tuple(tuple(map(convert, dense(row, width))) for row in rows)


def as_vector(given: object, length: int) -> Vector:
    return tuple(map(fraction, arrays.vector(given, "vector", length)))


def as_indices(given: Any, size: int) -> tuple[int, ...]:
    listed = arrays.as_list(list(given) if isinstance(given, set | frozenset) else given, "indices")
    return tuple(sorted({arrays.index(entry, size) for entry in listed}))


def as_pair(given: Any, wanted: str) -> tuple[Any, Any]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"expected the pair {wanted}, found {brief(given)}")
    return given[0], given[1]


def only_matrix(found: dict[str, Any]) -> Any:
    if len(found) != 1:
        raise InputError(f"expected one array, found {', '.join(found) or 'none'}")
    return next(iter(found.values()))


def forms_of(rows: Matrix) -> list[Form]:
    return [sparse(map(rational, row)) for row in rows]


def spelled(values: Iterable[Fraction | int]) -> str:
    return " ".join(spell(rational(value)) for value in values)


def inner(u: Sequence[Fraction], v: Sequence[Fraction]) -> Fraction:
    return sum((a * b for a, b in zip(u, v, strict=True) if a and b), Fraction(0))


def product(rows: Matrix, x: Sequence[Fraction]) -> Vector:
    return tuple(inner(row, x) for row in rows)


def principal(rows: Matrix, kept: Sequence[int]) -> Matrix:
    return tuple(tuple(rows[i][j] for j in kept) for i in kept)


def spread(values: Iterable[Fraction], places: Iterable[int], length: int) -> Vector:
    """The vector with these values at these places, and zeros elsewhere."""
    at = dict(zip(places, values, strict=True))
    return tuple(at.get(i, Fraction(0)) for i in range(length))


def in_flint(rows: Sequence[Sequence[Fraction]]) -> Any:
    return fmpq_mat([[fmpq(x.numerator, x.denominator) for x in row] for row in rows])


def determinant(rows: Sequence[Sequence[Fraction]]) -> Fraction:
    value = in_flint(rows).det()
    return Fraction(int(value.p), int(value.q))


def null_basis(rows: Sequence[Sequence[Fraction]], width: int) -> list[Vector]:
    """Integer vectors."""
    basis, nullity = in_flint(rows or [[Fraction(0)] * width]).numer_denom()[0].nullspace()
    return [tuple(Fraction(int(basis[i, j])) for i in range(width)) for j in range(nullity)]


def eliminated(rows: Sequence[Sequence[Fraction]], pivot: int, kept: Sequence[int]) -> Matrix:
    """The Schur complement of a diagonal entry, on some of the other indices."""
    top = rows[pivot]
    factors = [(rows[i], rows[i][pivot] / top[pivot]) for i in kept]
    return tuple(tuple(row[j] - f * top[j] if f else row[j] for j in kept) for row, f in factors)


def is_positive_definite(rows: Matrix) -> bool:
    """Of a symmetric matrix."""
    while rows and rows[0][0] > 0:
        rows = eliminated(rows, 0, range(1, len(rows)))
    return not rows


def random_entries(rng: Random, height: int, width: int) -> Any:
    """Small numbers, so that ties are common; at times a zero row, or two equal rows."""
    values = rng.choice([(-1, 0, 1), (-1, 1), (-1, 0, 0, 0, 1, 2), range(-3, 4), range(-9, 10)])
    entries = np.array(rng.choices(values, k=height * width), object).reshape(height, width)
    if height and rng.random() < 0.15:
        entries[rng.randrange(height)] = rng.choice([0, entries[0]])
    return entries * rng.choice([1, 1, 1, Fraction(1, 3), Fraction(1, 10)])


def all_but_one(size: int) -> Iterator[list[int]]:
    return ([i for i in range(size) if i != gone] for gone in range(size))


def simpler_entries(rows: Matrix, *, symmetric: bool = False) -> Iterator[Matrix]:
    """Copies with one entry nearer to zero."""
    for i, row in enumerate(rows):
        for j, entry in enumerate(row):
            places = {(i, j), (j, i)} if symmetric else {(i, j)}
            for value in dict.fromkeys([0, int(entry / 2), int(entry), (entry > 0) - (entry < 0)]):
                if value != entry and (i <= j or not symmetric):
                    yield tuple(
                        tuple(Fraction(value) if (r, c) in places else x for c, x in enumerate(old))
                        for r, old in enumerate(rows)
                    )


@dataclass(frozen=True)
class MatrixSource(Source):
    """By default an instance is one square matrix."""

    instance_noun, oracle_name = "matrix", "exact enumeration"
    suffixes = ".mtx", ".npy", ".npz", ".csv", ".tsv", ".txt"
    size_names = "rows", "columns"
    is_symmetric = False

    def checked(self, given: Any) -> Any:
        return as_matrix(given, square=True)

    @abstractmethod
    def draw(self, rng: Random, size: int) -> Any:
        """A random instance with `size` columns, as `checked` takes it."""

    def table(self, instance: Any) -> Matrix:
        """The matrix in the instance's file."""
        return instance  # type: ignore[no-any-return]

    def read(self, path: PathLike, k: Any = None) -> Any:
        with located(path):
            return self.checked(only_matrix(matrices_in(path, aspect=1)))

    def text(self, instance: Any) -> str:
        return market_text(self.table(instance))

    def size(self, instance: Any) -> tuple[int, int]:
        rows = self.table(instance)
        return len(rows), len(rows[0]) if rows else 0

    def smaller(self, instance: Any) -> Iterator[Any]:
        yield from (principal(instance, kept) for kept in all_but_one(len(instance)))
        yield from simpler_entries(instance, symmetric=self.is_symmetric)

    def examples(self) -> list[Any]:
        rng, found = Random(self.name), dict[Any, None]()
        while len(found) < _EXAMPLES:
            size = rng.choices(range(6), weights=(1, 3, 12, 16, 12, 4))[0]
            found[self.checked(self.draw(rng, size))] = None
        return list(found)

    def random(self, size: int, seed: int) -> Any:
        """Where the oracle is quick, draws again until the answer is yes just for an odd seed."""
        rng = Random(f"{self.name} {size} {seed}")
        for _ in range(_DRAWS):
            instance = self.checked(self.draw(rng, size))
            if size > _QUICK_SIZE or self.solve(instance).is_yes == bool(seed % 2):
                break
        return instance
