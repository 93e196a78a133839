"""The result of `certify`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.display import Displayed
from solvers.kernel.balls import Balls
from stationarity.functions.function import Function
from stationarity.near.check.witness import Nearness, NearWitness

_SHOWN_PLACES = 6


@dataclass(frozen=True, eq=False, repr=False)
class ActiveKinks:
    """The active kinks of one array operation.

    `places` has a row of indices for each: entries of the argument of abs, relu or where, tied
    entries for sort, and entries of the result for max and norm. `shape` is that array's, and
    `node` is the operation's position in the function file, or in the rewritten graph if the
    proof needed one.
    """

    operation: str
    node: int
    shape: tuple[int, ...]
    places: NDArray[np.intp]

    @property
    def count(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        if not self.shape:
            return f"{self.operation} (node {self.node})"
        shown = [str(p[0] if len(p) == 1 else p) for p in self.places[:_SHOWN_PLACES].tolist()]
        places = ", ".join(shown + ["..."] * (self.count > _SHOWN_PLACES))
        share = f"{self.count:,} of {math.prod(self.shape):,}"
        return f"{self.operation} (node {self.node}), {share}, at {places}"

    def to_json(self) -> dict[str, Any]:
        whole = {"operation": self.operation, "node": self.node, "shape": list(self.shape)}
        return whole | {"count": self.count, "places": self.places.tolist()}


def active_kinks(function: Function, masks: dict[int, Any]) -> tuple[ActiveKinks, ...]:
    found = []
    for position, given in sorted(masks.items()):
        node, mask = function.nodes[position], np.asarray(given)
        if mask.ndim > len(node.shape):
            mask = np.asarray(mask.any(axis=-1))
        if mask.any():
            found.append(ActiveKinks(node.name, position, mask.shape, np.argwhere(mask)))
    return tuple(found)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NearResult(Displayed):
    """What `certify` proved about x. The slope at a point is the fastest rate of feasible descent.

    Attributes
    ----------
    verdict : str
        "near-stationary": some feasible point within `delta` of x has slope at most `epsilon`.
        "improvable": `point` is feasible, at least `delta` from x, and f is lower there by at
        least `epsilon` times its distance. "unknown": neither was proved.
    verified : bool
        Whether the checker proved the verdict in ball arithmetic. False exactly for "unknown".
    epsilon, delta : float
        What was proved, which may be more than was asked. For "unknown", those of `best`, or
        infinity.
    asked_eps, asked_delta : float
        The tolerances that the verdict is for: those given, or the defaults for this problem.
    point : numpy.ndarray
        Where the search ended, in the shape of x, rounded to doubles. `witness.point` is exact.
    witness : NearWitness or None
        The proof of the verdict, for `save_certificate` and `check_certificate`.
    best : NearWitness or None
        For "unknown", the proof of the best near-stationary claim, which is less than was asked.
    value_at_x, value_at_point : float
        The values of f, from ball arithmetic if anything was proved. For "improvable", the second
        is lower.
    kinks : tuple
        For each operation with kinks that are active at `point`: its `operation`, its position in
        the graph as `node`, their `count`, and their `places` in an array of `shape`.
    violation : float
        The most by which x passes a bound or a constraint. The way back counts into `delta`.
    reason : str
        For "unknown", why the search stopped.
    notes : tuple of str
        The reason, and what else deserves attention.
    seconds : float
        The time for tracing, search and proof.

    Notes
    -----
    A result is true only if its verdict is "near-stationary". At the point of small slope, a
    limiting subgradient plus a normal vector of the constraints then lies within `epsilon` of 0.

    Examples
    --------
    >>> import sat2stat
    >>> result = sat2stat.certify(lambda x: abs(x).sum(), [1e-9, -1e-9])
    >>> result.verdict == "near-stationary", result.kinks[0].operation, result.kinks[0].count
    (True, 'abs', 2)
    """

    verdict: Nearness = Nearness.UNKNOWN
    verified: bool = False
    epsilon: float = math.inf
    delta: float = math.inf
    asked_eps: float = math.nan
    asked_delta: float = math.nan
    point: NDArray[np.float64]
    witness: NearWitness | None = None
    best: NearWitness | None = None
    value_at_x: float = math.nan
    value_at_point: float = math.nan
    kinks: tuple[ActiveKinks, ...] = ()
    violation: float = math.nan
    reason: str = ""
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    def __bool__(self) -> bool:
        return self.verdict == Nearness.NEAR_STATIONARY

    def to_json(self) -> dict[str, Any]:
        """The fields that `certify --json` prints. A number that is not finite becomes None."""
        sizes = ["epsilon", "delta", "asked_eps", "asked_delta"]
        sizes += ["value_at_x", "value_at_point", "violation"]
        return {
            "verdict": str(self.verdict),
            "verified": self.verified,
            **{key: v if math.isfinite(v := getattr(self, key)) else None for key in sizes},
            "point": self.point.tolist(),
            "kinks": [kinks.to_json() for kinks in self.kinks],
            "reason": self.reason,
            "notes": list(self.notes),
            "seconds": self.seconds,
        }


def shown_values(before: Balls, after: Balls, *, is_lower: bool) -> tuple[float, float]:
    """Two values of f as doubles. A proved fall that rounding would hide is kept."""
    if is_lower and not after.high < before.high:
        return float(before.upper()), float(after.lower())
    return float(before.high), float(after.high)
