"""A model as floating-point arrays, for other people's code. No verdict of ours rests on them."""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import approximate

_LARGEST_DENSE = 10**6  # entries of Z and L together


class Matrices(NamedTuple):
    """The function a.d + b.abs(z), where z = Z d + L abs(z)."""

    a: Floats
    b: Floats
    Z: Any
    L: Any


def matrices_of(model: Model, sparse: bool | None) -> Matrices:
    """The model has no constants."""
    from scipy.sparse import csr_array

    forms = list(abs_normal(model).forms())
    size, switches = model.dimension, len(forms) - 1
    values = np.array([approximate(value) for form in forms for value in form.values()], float)
    if not (np.isfinite(values) & (values != 0)).all():
        raise InputError("a coefficient is too large or too small for a double")
    columns = np.array([symbol for form in forms for symbol in form], np.int64)
    starts = np.cumsum([0, *map(len, forms)])
    table = csr_array((values, columns, starts), (switches + 1, size + switches)).sorted_indices()
    output, Z, L = table[switches:].toarray()[0], table[:switches, :size], table[:switches, size:]
    cells = switches * (size + switches)
    if not (cells > _LARGEST_DENSE if sparse is None else sparse):
        limits.require_within(cells, limits.DENSE_CELLS, "dense entries")
        Z, L = Z.toarray(), L.toarray()
    return Matrices(output[:size], output[size:], Z, L)
