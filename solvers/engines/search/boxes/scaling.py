"""Powers of two that bring every symbol to a size of about 1, where the rule's grid is finest.

Everything is done on logarithms, so coefficients may lie far outside the range of doubles.
"""

import math
from collections.abc import Sequence

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.forms import Form
from solvers.kernel.rational import Q

_SWEEPS = 20  # of balancing; only orders of magnitude matter
_COARSENESS = 4  # variables of about one size keep the cube, which often suits their function
_SAMPLES = 64


def choose_scales(forms: Sequence[Form], dimension: int) -> tuple[Q, ...]:
    logs, signs = np.zeros((2, len(forms), len(forms)))
    for k, form in enumerate(forms):
        logs[k, list(form)] = [_log(value) for value in form.values()]
        signs[k, list(form)] = [1 if value > 0 else -1 for value in form.values()]
    powers = np.zeros(len(forms))
    powers[:dimension] = _balanced(logs, np.abs(signs), dimension)
    values = np.zeros((len(forms), _SAMPLES))
    values[:dimension] = np.random.default_rng(0).choice([-1, 1], (dimension, _SAMPLES))
    for k in range(dimension, len(forms)):
        if len(cited := np.flatnonzero(signs[k])):
            terms = logs[k, cited] + powers[cited]
            top = math.ceil(terms.max())
            switch = signs[k, cited] * np.exp2(terms - top) @ values[cited]
            # Never below the largest term, so that no weight exceeds 1.
            growth = math.ceil(math.log2(max(1, np.abs(switch).max())))
            powers[k], values[k] = top + growth, np.abs(switch) / 2**growth
    return tuple(Q(2) ** int(power) for power in powers)


def _log(value: Q) -> float:
    return math.log2(abs(int(value.numerator))) - math.log2(int(value.denominator))


def _balanced(logs: Floats, used: Floats, dimension: int) -> Floats:
    """Powers for the variables under which the terms of each form are about equally large."""
    rows, columns = np.zeros((2, len(logs)))
    in_row, in_column = np.maximum(used.sum(axis=1), 1), np.maximum(used.sum(axis=0), 1)
    row_sums, column_sums = logs.sum(axis=1), logs.sum(axis=0)
    for _ in range(_SWEEPS):
        rows = (row_sums + used @ columns) / in_row
        columns = (rows @ used - column_sums) / in_column
    spread = columns[:dimension] - np.median(columns[:dimension])
    powers: Floats = np.round(spread / _COARSENESS) * _COARSENESS
    return powers
