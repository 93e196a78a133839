"""Damped Newton steps that keep to the kinks, down to the nearest stationary point.

With its kinks held, the objective is smooth, so Newton's method converges quickly where gradient
steps would zigzag across them. Each step minimises a damped quadratic model that keeps relu exact
at convex kinks, and so chooses which kinks to hold and which to release. A step is kept only if it
lowers the objective within the radius; otherwise the damping rises. Small networks factor the
Hessian, and large ones use conjugate gradients. The points are only candidates: the witness checker
proves the one that is reported.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from solvers.backends.box_qp import box_qp
from solvers.kernel.deadline import Deadline
from stationarity.networks.landscape import Kinks, Landscape, Pass
from stationarity.networks.residual import Candidate, measure
from stationarity.networks.rounding import FRACTIONAL, neighbourhoods
from stationarity.objectives.network import Floats

DENSE_PARAMETERS = 800  # up to here, factoring the Hessian at every step is affordable
_DENSE_WORK = 2e10  # the most multiplications that one Hessian may take
_JACOBIAN_CELLS = 2**22  # it is built in slices of this size, to bound the memory

# Dampings and epsilons are in units of the total sample weight, as the objective is.
_FIRST_DAMPING = 100  # the first steps are short, so that the path stays near its start
_MOST_DAMPING = 1e9  # steps this short make no progress
_DAMPING_RISE = 4  # after a failed step
_DENSE_FALL, _MATRIX_FREE_FALL = 3, 6  # after a good one; with fewer steps it must fall faster
_DENSE_STEPS, _MATRIX_FREE_STEPS = 80, 40  # the latter each cost many passes over the data
_MOST_EXITS = 3  # a path that leaves the radius more often ends outside it
_EPSILON_FLOOR = 1e-15  # about the rounding error of a gradient
_NEAR_FLOOR = 1e3  # within this factor of the floor, a step that gains nothing ends the path
_LEVEL = 1e-14  # a relative change of the objective that rounding can explain

_NEW_KINKS = 150  # a step that meets more than this is too long to trust
_LEAST_GROWTH = 32  # crossed kinks that join the working set at once, to save QP solves
_RANK_CUTOFF = 1e-10  # relative; below it, stopping kinks count as dependent

_NUDGE = 1e-6  # of a proximal step: enough to leave a kink, too little to change the value
_CG_STEPS = 60  # each is a pass over the data
_CG_REDUCTION = 1e-4  # of the squared residual; the next Newton step corrects the rest

Stepper = Callable[[float], tuple[Floats, Kinks] | None]
"""From a damping to the next point and its kinks; None if the damping is too small."""


def polish(
    landscape: Landscape, start: Candidate, radius: float, deadline: Deadline
) -> Iterator[Candidate]:
    """Candidates along a descent path from `start`, until it converges or leaves the radius."""
    size = len(start.point)
    is_dense = size <= DENSE_PARAMETERS and landscape.objective.y.size * size**2 <= _DENSE_WORK
    prepare = _dense_stepper if is_dense else _matrix_free_stepper
    current, state = start, landscape.evaluate(start.point, start.kinks)
    value = landscape.value(state)
    unit = landscape.weights.sum()
    damping, floor, exits = _FIRST_DAMPING * unit, _EPSILON_FLOOR * unit, 0
    step = prepare(landscape, state, current, deadline)
    for _ in range(_DENSE_STEPS if is_dense else _MATRIX_FREE_STEPS):
        deadline.check()
        if current.epsilon <= floor or exits > _MOST_EXITS or damping > _MOST_DAMPING * unit:
            return
        if (proposal := step(damping)) is None:
            damping *= _DAMPING_RISE
            continue
        trial = landscape.evaluate(landscape.projected(*proposal), proposal[1])
        found, reached = measure(landscape, trial, "polishing"), landscape.value(trial)
        # At the end the loss changes by less than its rounding, and only epsilon can tell.
        is_level = abs(reached - value) <= _LEVEL * abs(value)
        is_better = found.epsilon < current.epsilon if is_level else reached < value
        if is_level and not is_better and current.epsilon < _NEAR_FLOOR * floor:
            return
        has_left = found.delta > radius
        if has_left:
            exits += 1
        if has_left or not is_better:
            damping *= _DAMPING_RISE
            continue
        yield found
        damping /= _DENSE_FALL if is_dense else _MATRIX_FREE_FALL
        current, state, value = found, landscape.evaluate(found.point, found.kinks), reached
        step = prepare(landscape, state, current, deadline)


def _slopes_at(landscape: Landscape, state: Pass, candidate: Candidate) -> Floats:
    slopes = state.slopes.copy()
    for neuron, (own, shares) in enumerate(zip(candidate.kinks, candidate.slopes, strict=True)):
        slopes[own, neuron] += landscape.bend * shares
    return slopes


def _dense_hessian(landscape: Landscape, state: Pass, slopes: Floats) -> Floats:
    rows, (_, outer, bias) = landscape.rows, landscape.split(state.point)
    outputs, inner_size = len(outer), landscape.neurons * landscape.width
    curvature, identity = landscape.curvature(state), np.eye(outputs)
    hessian = np.diag(landscape.decay)
    slices = 1 + len(rows) * outputs * len(hessian) // _JACOBIAN_CELLS
    for part in np.array_split(np.arange(len(rows)), slices):
        blocks = [
            np.einsum("kh,nh,nd->nkhd", outer, slopes[part], rows[part], optimize=True),
            np.einsum("kj,nh->nkjh", identity, state.hidden[part]),
            np.broadcast_to(identity[:, : len(bias)], (len(part), outputs, len(bias))),
        ]
        jacobian = np.concatenate([b.reshape(len(part), outputs, -1) for b in blocks], axis=2)
        flat = jacobian.reshape(-1, len(hessian))
        hessian += flat.T @ (curvature[part] @ jacobian).reshape(flat.shape)
    for output in range(outputs):
        mixed = (slopes * state.errors[:, [output]]).T @ rows
        columns = inner_size + output * landscape.neurons + np.arange(landscape.neurons)[:, None]
        own = np.arange(inner_size).reshape(mixed.shape)
        hessian[own, columns] += mixed
        hessian[columns, own] += mixed
    return hessian


def _dense_stepper(
    landscape: Landscape, state: Pass, current: Candidate, deadline: Deadline
) -> Stepper:
    """Minimise g.step + step.B.step / 2 with relu exact at convex kinks, through its dual."""
    hessian = _dense_hessian(landscape, state, _slopes_at(landscape, state, current))
    normals = landscape.rows / landscape.lengths[:, None]
    gaps = state.levels / landscape.lengths[:, None]
    jumps = landscape.bend * state.pulls * landscape.lengths[:, None]
    places = np.arange(landscape.neurons * landscape.width).reshape(landscape.neurons, -1)
    held = np.zeros(gaps.shape, bool)
    for neuron, own in enumerate(current.kinks):
        # Across a held kink the curvature may be negative; this term makes up for it there.
        block = np.ix_(places[neuron], places[neuron])
        hessian[block] += landscape.weights.sum() * normals[own].T @ normals[own]
        held[own, neuron] = True

    def step(damping: float) -> tuple[Floats, Kinks] | None:
        try:
            factor = scipy.linalg.cholesky(hessian + damping * np.eye(len(hessian)), lower=True)
        except (np.linalg.LinAlgError, ValueError):
            return None
        working = held & (jumps > 0)
        while working.sum() <= held.sum() + _NEW_KINKS:
            deadline.check()
            rows, neurons = np.nonzero(working)
            columns = np.zeros((len(hessian), len(rows)))
            columns[places[neurons], np.arange(len(rows))[:, None]] = normals[rows]
            smooth = state.gradient - columns @ (jumps * (gaps > 0))[working]
            whitened = scipy.linalg.solve_triangular(
                factor, np.column_stack([columns, smooth]), lower=True
            )
            kinked, rest = whitened[:, :-1], whitened[:, -1]
            forces = jumps[working]
            if len(rows):
                forces = box_qp(kinked.T @ kinked, kinked.T @ rest - gaps[working], forces)
            shares = forces / jumps[working]
            stopping = (shares > FRACTIONAL) & (shares < 1 - FRACTIONAL)
            pushed = rest + kinked @ forces
            if stopping.any():  # the QP's tolerance would otherwise limit the final accuracy
                excess = kinked[:, stopping].T @ pushed - gaps[working][stopping]
                pushed -= np.linalg.lstsq(kinked[:, stopping].T, excess, rcond=_RANK_CUTOFF)[0]
            move = -scipy.linalg.solve_triangular(factor, pushed, lower=True, trans="T")
            after = gaps + normals @ landscape.split(move)[0].T
            crossed = np.flatnonzero(((after > 0) != (gaps > 0)) & (jumps > 0) & ~working)
            if not len(crossed):
                kinks = [rows[stopping & (neurons == k)] for k in range(landscape.neurons)]
                return state.point + move, kinks
            nearest = crossed[np.argsort(np.abs(gaps.flat[crossed]))]
            working.flat[nearest[: _LEAST_GROWTH + len(rows) // 2]] = True
        return None

    return step


def _matrix_free_stepper(
    landscape: Landscape, state: Pass, current: Candidate, deadline: Deadline
) -> Stepper:
    """A proximal step names the kinks; conjugate gradients then minimise along them."""
    rows, outer = landscape.rows, landscape.split(state.point)[1]
    slopes, curvature = _slopes_at(landscape, state, current), landscape.curvature(state)

    def hessian_times(vector: Floats) -> Floats:
        by_inner, by_outer, by_bias = landscape.split(vector)
        hidden = (rows @ by_inner.T) * slopes
        out = hidden @ outer.T + state.hidden @ by_outer.T + (by_bias if len(by_bias) else 0)
        errors = np.einsum("nkj,nj->nk", curvature, out)
        inner = ((errors @ outer + state.errors @ by_outer) * slopes).T @ rows
        mixed = errors.T @ state.hidden + state.errors.T @ hidden
        product = landscape.joined(inner, mixed, errors.sum(axis=0))
        product += landscape.decay * vector
        return product

    def step(damping: float) -> tuple[Floats, Kinks] | None:
        size = 1 / (damping + landscape.weights.sum())
        kinks = [n.rows(n.proximal_step(size)[1]) for n in neighbourhoods(landscape, state)]
        bases = [scipy.linalg.orth(rows[own].T) if len(own) else None for own in kinks]

        def along_kinks(vector: Floats) -> Floats:
            for weights, basis in zip(landscape.split(vector)[0], bases, strict=True):
                if basis is not None:
                    weights -= basis @ (weights @ basis)  # noqa: PLW2901
            return vector

        base = landscape.projected(state.point, kinks)
        # A released kink counts with the slope of the side to which it is pushed.
        nudged = landscape.projected(base - _NUDGE * size * current.residual, kinks)
        remainder = along_kinks(-landscape.evaluate(nudged, kinks).gradient)
        move, heading = np.zeros_like(base), remainder.copy()
        first = length = remainder @ remainder
        for iteration in range(_CG_STEPS):
            deadline.check()
            bent = along_kinks(hessian_times(heading)) + damping * heading
            if not heading @ bent > 0:
                return (nudged + move, kinks) if iteration else None
            stride = length / (heading @ bent)
            move, remainder = move + stride * heading, remainder - stride * bent
            previous, length = length, remainder @ remainder
            if length < _CG_REDUCTION * first:
                break
            heading = remainder + length / previous * heading
        return nudged + move, kinks

    return step
