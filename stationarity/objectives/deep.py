"""A network of any depth: its stored parameters, and what it computes from them."""

from typing import NamedTuple

from stationarity.objectives.network import Indices


class Neurons(NamedTuple):
    """One hidden layer, as positions in the flat parameters, with a row for each neuron.

    Scaling a neuron's incoming weights by a > 0 and its outgoing ones by 1 / a changes no output.
    """

    name: str
    incoming: Indices
    """With the bias."""
    outgoing: Indices
