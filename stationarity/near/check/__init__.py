"""The checker of what `certify` claims: a point of small slope is near, or a better one is far.

Start reading at `slope`, which has the lemma.
"""

from stationarity.near.check.claims import (
    Centre,
    SlopeBound,
    check_near,
    describe_near,
    distance_bound,
    improvement,
)

__all__ = ["Centre", "SlopeBound", "check_near", "describe_near", "distance_bound", "improvement"]
