"""Tian and So's own method for `TwoLayer` problems, in exact arithmetic, as a baseline.

>>> from sat2stat import TwoLayer
>>> exact_test(TwoLayer(X=[[1]], y=[1], u=[1], W=[[0]]), "frechet")
inf
"""

from stationarity.exact.span_qualification import kink_sets, regularity
from stationarity.networks.paper import (
    chain_rule,
    constants,
    exact_test,
    gradient_sets,
    line_search,
    neural_rounding,
    robust_test,
)

__all__ = [
    "chain_rule",
    "constants",
    "exact_test",
    "gradient_sets",
    "kink_sets",
    "line_search",
    "neural_rounding",
    "regularity",
    "robust_test",
]
