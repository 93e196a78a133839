"""Evaluate a table of nodes exactly, a wave at a time.

A wave is a run of nodes none of which uses another of the run, so one pass over arrays serves
them all. Values are integers over one common scale, which grows when a wave needs it to.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import gcd, gcds, integers, reduce_runs, small_lcm, sums, times
from solvers.kernel.lists import compact
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows

_MOST_WAVES = 64  # each may rescale all values, so a deep model is quicker node by node


class Evaluation(NamedTuple):
    last: Q
    """The value of the table's last row."""
    signs: NDArray[np.int8]
    """The sign of every row."""


def evaluate(table: NodeTable, point: Form) -> Evaluation | None:
    """None if the table is too deep, or has too many different denominators, to gain by waves."""
    if (cuts := _waves(table)) is None:
        return None
    start, rows, own = Rows.of([point]), table.rows, table.symbols
    given, size = start.symbols, max(own[-1], start.symbols.max(initial=0)) + 2
    if size > len(rows.symbols):  # most symbols are unused, so number the others without gaps
        used, places = compact(np.concatenate([rows.symbols, own, given]))
        cited, own, given = np.split(places, np.cumsum([len(rows.symbols), len(own)]))
        rows, size = rows.with_symbols(cited), len(used)
    values = np.zeros(size, start.numerators.dtype)  # the last place serves the symbol -1
    values[given] = start.numerators
    scale, signs = start.denominators, np.empty(len(rows), np.int8)
    for first, stop in cuts:
        starts = table.starts[first : stop + 1]
        wave = rows.between(starts[0], starts[-1])
        if (multiple := small_lcm(wave.denominators)) is None:
            return None
        levels = sums(times(wave.numerators, values[wave.symbols]), wave.starts)
        levels, common = times(levels, multiple // wave.denominators), integers([multiple])
        spare = gcd(gcds(levels, np.array([0, len(levels)])), common)
        levels, common = integers(levels // spare), integers(common // spare)
        values, scale = times(values, common), times(scale, common)
        signs[starts[0] : starts[-1]] = np.sign(levels)
        largest = reduce_runs(np.maximum, levels, starts - starts[0], 0)
        values = values.astype(object) if levels.dtype == object else values
        values[own[first:stop]] = np.where(np.diff(starts) == 1, np.abs(largest), largest)
    return Evaluation(Q(levels.item(-1), scale.item(0)), signs)


def _waves(table: NodeTable) -> list[tuple[int, int]] | None:
    entries = table.rows.starts[table.starts]
    reach = np.maximum.accumulate(reduce_runs(np.maximum, table.rows.symbols, entries, -1))
    cuts: list[tuple[int, int]] = []
    first = 0
    while first < len(table):
        if len(cuts) == _MOST_WAVES:
            return None
        cuts.append((first, int(reach.searchsorted(table.symbols[first]))))
        first = cuts[-1][1]
    return cuts
