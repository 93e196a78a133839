"""Polishing: the shared search for kinks, read in the terms of a two-layer witness.

That witness names the kinks of each neuron, and its point is the exact projection onto them. So
each point of the search is projected onto the kinks that hold it, and measured there.
"""

from collections.abc import Iterator

import numpy as np

from stationarity.networks.landscape import Landscape
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network
from stationarity.networks.residual import Candidate, measure
from stationarity.networks.rounding import FRACTIONAL
from stationarity.networks.settling import Settling


def polish(landscape: Landscape, settling: Settling, known: float) -> Iterator[Candidate]:
    general = DeepNetwork.of(landscape.network)
    (kink,) = settling.function.kinks
    for found in settling.candidates(known):
        slopes = found.slopes[kink][landscape.samples]
        is_held = (slopes > FRACTIONAL) & (slopes < 1 - FRACTIONAL)
        is_held &= landscape.by_row(found.state.weight(kink)) > 0
        kinks = [np.flatnonzero(own) for own in is_held.T]
        point = landscape.point_of(Network(**general.named(found.point)))
        yield measure(
            landscape, landscape.evaluate(landscape.projected(point, kinks), kinks), "polishing"
        )
