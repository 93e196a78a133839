"""Steps that the kinds of problem share when they build their models in arrays."""

import numpy as np

from solvers.kernel.integers import Indices, integers, largest
from solvers.kernel.lines import equal_rows
from solvers.kernel.lists import Lists, compact
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rows import Rows


def added(*tables: Rows) -> Rows:
    """The sum, row by row."""
    total, *rest = [table for table in tables if len(table.symbols)] or tables[:1]
    return sum(rest, total)


def plus_own_node(rows: Rows, first_symbol: int) -> Rows:
    """z + abs(z) for each row z, where the absolute values are numbered from `first_symbol`."""
    starts = rows.starts + np.arange(len(rows) + 1)
    last = starts[1:] - 1
    earlier = np.arange(len(rows.symbols)) + rows.owners
    symbols = np.empty(starts[-1], np.int64)
    numerators = np.empty(starts[-1], np.result_type(rows.numerators, rows.denominators))
    symbols[earlier], symbols[last] = rows.symbols, first_symbol + np.arange(len(rows))
    numerators[earlier], numerators[last] = rows.numerators, rows.denominators
    return Rows(starts, symbols, numerators, rows.denominators)


def group_sums(groups: Lists, rows: Rows, numerator: int = 1, denominator: int = 1) -> Rows:
    """For each group the sum of its rows, times a factor."""
    above = np.full(len(groups.items), numerator)
    return Rows(groups.starts, groups.items, above, np.full(len(groups), denominator)) @ rows


def distinct_rows(rows: Rows) -> tuple[Rows, Indices]:
    """The different rows in the order in which they first come, and each row's place among them."""
    rows = rows.scaled(integers([1]), integers([1])) if (rows.denominators > 1).any() else rows
    first = _first_by_key(rows) if _has_small_keys(rows) else _first_by_hash(rows)
    kept = np.flatnonzero(first == np.arange(len(rows)))
    places = np.empty(len(rows), np.int64)
    places[kept] = np.arange(len(kept))
    return rows.take(kept), places[first]


def _has_small_keys(rows: Rows) -> bool:
    """Whether each row is one integer term, which one int64 can spell."""
    if rows.numerators.dtype == object or (rows.lengths != 1).any():
        return False
    size = (2 * largest(rows.numerators) + 1) * (largest(rows.symbols) + 1)
    return largest(rows.denominators) == 1 and size < 2**62


def _first_by_key(rows: Rows) -> Indices:
    keys, places = compact(rows.symbols * (2 * largest(rows.numerators) + 1) + rows.numerators)
    first = np.full(len(keys), len(rows))
    np.minimum.at(first, places, np.arange(len(rows)))
    return first[places]


def _first_by_hash(rows: Rows) -> Indices:
    first, hashes = equal_rows(rows)
    kept = np.flatnonzero(first == np.arange(len(rows)))
    ordered = np.sort(hashes[kept])
    if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        # A collision of hashes may hide a match, and certificates cite the numbers given here.
        doubtful = kept[np.isin(hashes[kept], shared)]
        seen: dict[object, int] = {}
        for row, form in zip(doubtful.tolist(), rows.take(doubtful), strict=True):
            first[row] = seen.setdefault(tuple(form.items()), row)
    return first


def maximum_model(dimension: int, sizes: Indices, nodes: Rows, arms: Rows) -> Model:
    """The maximum of some arms, over nodes that take `sizes` of the rows of `nodes` each."""
    parts, last_sizes = [nodes, arms], [len(arms)]
    if len(arms) > 1:
        parts.append(Rows.units(np.array([dimension + len(sizes)])))
        last_sizes.append(1)
    table = NodeTable.numbered(dimension, np.append(sizes, last_sizes), Rows.stack(*parts))
    return Model.from_table(dimension, table)
