"""Finds the layers whose neurons can be rescaled without changing a network's outputs.

The entries that a layer gives are labelled with their neuron, and the labels are followed to the
weights that use them. Every step on the way must be positively homogeneous in each neuron, and
the parameters must have no other use.
"""

from collections.abc import Sequence

import numpy as np

from solvers.kernel.array_types import Indices
from stationarity.networks.models import network_steps as kinds
from stationarity.networks.models.network_steps import PADDING, Step

_OTHER, _ZERO = -1, -2  # the labels of entries that do not scale, and that suit any scale


def scalable(
    steps: Sequence[Step], widths: Sequence[int], start: int
) -> tuple[Indices, Indices] | None:
    """The incoming and outgoing positions of the neurons of steps[start], if they scale."""
    first = steps[start]
    if not isinstance(first, kinds.Weigh):
        return None
    count = first.positions.shape[1]
    labels = {start + 1: np.tile(np.arange(count), len(first.windows))}
    incoming = [(np.arange(count), first.positions)]
    outgoing: list[tuple[Indices, Indices]] = []
    met, is_bent = {start}, False
    for place, step in enumerate(steps):
        if labels.keys().isdisjoint(step.sources):
            continue
        given = [labels.get(s, np.full(widths[s], _OTHER)) for s in step.sources]
        own = given[0]
        if isinstance(step, kinds.Weigh):
            if (users := _common(own, step.windows.T)) is None:
                return None
            outgoing.append((users[:, None], step.positions))
            met.add(place)
            continue
        if isinstance(step, kinds.Plus):
            other = steps[step.sources[1] - 1] if step.sources[1] else None
            if isinstance(other, kinds.Learnt) and (own != _OTHER).all():
                incoming.append((own, other.positions))
                met.add(step.sources[1] - 1)
            elif not np.array_equal(own, np.broadcast_to(given[1], own.shape)):
                return None
        elif isinstance(step, kinds.Pick):
            own = np.append(own, _ZERO)[step.entries]
        elif isinstance(step, kinds.Largest | kinds.Total):
            if (pooled := _common(own, step.windows)) is None:
                return None
            own = pooled
        elif isinstance(step, kinds.Beside):
            own = np.concatenate(given)
        elif isinstance(step, kinds.Mix):
            return None
        is_bent |= isinstance(step, kinds.Activate | kinds.Largest)
        labels[place + 1] = own
    if len(steps) in labels or not outgoing or not is_bent:
        return None
    rows = _by_neuron(incoming, count), _by_neuron(outgoing, count)
    if rows[0] is None or rows[1] is None:
        return None
    used = np.concatenate([rows[0].ravel(), rows[1].ravel()])
    elsewhere = [
        step.positions
        for place, step in enumerate(steps)
        if isinstance(step, kinds.Weigh | kinds.Learnt) and place not in met
    ]
    elsewhere += [positions[users[:, 0] == _OTHER] for users, positions in outgoing]
    if len(np.unique(used)) < len(used) or any(np.isin(p, used).any() for p in elsewhere):
        return None
    return rows[0], rows[1]


def _common(labels: Indices, groups: Indices) -> Indices | None:
    """The one label of each group of entries."""
    found = np.where(groups == PADDING, _ZERO, labels[groups])
    common: Indices = found.max(axis=1)
    return common if ((found == common[:, None]) | (found == _ZERO)).all() else None


def _by_neuron(parts: list[tuple[Indices, Indices]], count: int) -> Indices | None:
    """From labels and positions that broadcast, to equally long rows of positions."""
    pairs = [np.stack(np.broadcast_arrays(*part)).reshape(2, -1) for part in parts]
    labels, positions = np.concatenate(pairs, axis=1)
    labels, positions = labels[labels >= 0], positions[labels >= 0]
    keys = labels * (positions.max(initial=0) + 1) + positions
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    labels, positions = labels[firsts], positions[firsts]
    sizes = np.bincount(labels, minlength=count)
    if np.ptp(sizes) or not sizes[0]:
        return None
    return np.asarray(positions[np.argsort(labels, kind="stable")].reshape(count, -1))
