"""The stiff part of a surface's curvature: each kink that holds a point acts as a spring."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import Floats
from stationarity.functions.node import Node
from stationarity.near.algebra.curvature_terms import Seed, loss_rows, stacked
from stationarity.near.algebra.entries import Entries, Matrix, Outer, TooLarge, evenly, scaled
from stationarity.near.algebra.layout import layout_of
from stationarity.near.algebra.ridge import DENSE_SIDE, Ridge
from stationarity.near.algebra.sweeps import Sweep, is_worth_factors
from stationarity.near.surface import State

_MOST_SPRINGS = 4000  # of a network; their system takes a second to factor
_SLACK = 1e-9  # of the stiffest spring


Held = dict[Node, tuple[Entries, Floats]]
"""For each kink, what must stay zero, and how stiffly it is held."""


class Springs(NamedTuple):
    """What holds a point: one row for each kink, tie and constraint that it lies on."""

    rows: Matrix
    """The derivatives of what must stay zero. The constraints come last."""
    stiffness: Floats
    selectors: dict[Node, Matrix]
    """For each kink, what must stay zero, as entries of its argument or differences of two."""
    outers: list[Outer]
    """The rest of the rows, at variables that nothing else in them uses."""

    def unit_factors(self) -> Floats:
        """What scales each row to length 1; 0 for an empty one."""
        squares = (self.rows**2).sum(axis=1)
        for owners, _, left, right in self.outers:
            squares[owners] += (left**2).sum(axis=1) * (right**2).sum(axis=1)
        return np.asarray(np.divide(1, np.sqrt(squares), np.zeros(len(squares)), where=squares > 0))

    def scaled_rows(self, factors: Floats) -> tuple[Matrix, list[Outer]]:
        outers = [o._replace(right=scaled(factors[o.owners], o.right)) for o in self.outers]
        return scaled(factors, self.rows), outers

    def ridge(self, factors: Floats) -> Ridge:
        return Ridge(*self.scaled_rows(factors))


def springs(state: State, *, lean: bool = False) -> Springs:
    """These stay cheap where the Hessian is not.

    `lean` allows outer products, and leaves out the weakest springs where there are too many.
    """
    held = _all_held(state)
    if not lean or layout_of(state.surface.terrain.function).basis is not None:
        return _springs(state, held, factors=False)
    if _is_large_network(state):
        return _all_if_tall(state, held) or _lean(state, _stiffest(held, _MOST_SPRINGS))
    return _lean(state, held)


def stiff_part(state: State) -> Springs:
    """For a preconditioner: the springs, and in a network the curvature of each sample's loss.

    Outer products are by the parameters of the `Layout`, and so are the rows that come with them.
    """
    if not _is_large_network(state) or state.pressures.any():
        return springs(state, lean=True)
    held = _all_held(state)
    return _all_if_tall(state, held) or _lean(
        state, _stiffest(held | dict(loss_rows(state)), _MOST_SPRINGS)
    )


def _all_if_tall(state: State, held: Held) -> Springs | None:
    """Many springs on few parameters are factored by columns, so none need be left out."""
    count = sum(np.count_nonzero(stiffness) for _, stiffness in held.values())
    size = layout_of(state.surface.terrain.function).parameters.size
    if count > _MOST_SPRINGS and size <= DENSE_SIDE:
        with suppress(TooLarge):
            return _springs(state, held, factors=False)
    return None


def _lean(state: State, held: Held) -> Springs:
    found = _springs(state, held, factors=True)
    used = [np.unique(found.rows.indices), *(outer.places.ravel() for outer in found.outers)]
    is_shared = np.bincount(np.concatenate(used)).max(initial=0) > 1
    return _springs(state, held, factors=False) if is_shared else found


def _is_large_network(state: State) -> bool:
    nodes = state.surface.terrain.function.nodes
    return any(node.name == "matmul" and is_worth_factors(node) for node in nodes)


def _stiffest(held: Held, most: int) -> Held:
    ranked = np.sort(np.concatenate([np.zeros(1), *(own for _, own in held.values())]))[::-1]
    least = max(_SLACK * ranked[0], ranked[min(most, len(ranked) - 1)])
    kept, spare = {}, most - np.count_nonzero(ranked > least)
    for kink, (rows, stiffness) in held.items():
        is_kept = stiffness > least
        tied = np.flatnonzero(stiffness == least)[: spare if least > 0 else 0]
        is_kept[tied], spare = True, spare - len(tied)
        own = rows.only(is_kept[rows.owners])
        kept[kink] = own._replace(owners=np.cumsum(is_kept)[own.owners] - 1), stiffness[is_kept]
    return kept


def _springs(state: State, held: Held, *, factors: bool) -> Springs:
    terrain = state.surface.terrain
    seeds = [Seed(kink.arguments[0], rows, len(own)) for kink, (rows, own) in held.items()]
    sweep = Sweep(state, sum(seed.number for seed in seeds), factors=factors)
    pressed = np.flatnonzero(state.pressures)
    own = sparse.csr_array(sweep.gradients(stacked(seeds)))
    if (basis := layout_of(terrain.function).basis) is not None and not sweep.outers:
        own = own @ basis
    rows = sparse.vstack([own, terrain.rows[pressed]], "csr") if len(pressed) else own
    return Springs(
        rows,
        np.concatenate([*(own for _, own in held.values()), 1 / state.surface.give[pressed]]),
        {
            kink: seed.rows.matrix(seed.number, seed.node.size)
            for kink, seed in zip(held, seeds, strict=True)
        },
        sweep.outers,
    )


def _all_held(state: State) -> Held:
    return {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}


def _held(state: State, kink: Node) -> tuple[Entries, Floats]:
    bend = state.bends[kink]
    stiffness = np.abs(state.weight(kink).flat[bend.entries]) * bend.diagonal
    if bend.groups is None or bend.b is None:
        return evenly(bend.entries[:, None], 1.0), stiffness
    if not bend.is_level:
        at_tip = np.bincount(bend.groups, np.abs(bend.b))[bend.groups] == 0
        return evenly(bend.entries[at_tip, None], 1.0), stiffness[at_tip]
    tied = np.flatnonzero(bend.groups[1:] == bend.groups[:-1])
    neighbours = np.column_stack([bend.entries[tied], bend.entries[tied + 1]])
    return evenly(neighbours, [1.0, -1.0]), stiffness[tied] / 2
