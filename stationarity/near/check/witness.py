"""The witness of `certify`: a claim about a solver's answer, and the numbers that prove it.

Its file is an .npz archive. Reading one proves nothing; `check_near` does.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import approximate, brief
from stationarity.exact.check.certificate import Certificate
from stationarity.exact.check.certificate_file import certificate_from_document, certificate_text
from stationarity.files import archive, files
from stationarity.files.archive import (
    Arrays,
    Envelope,
    read_doubles,
    read_indices,
    small,
    write_arrays,
)
from stationarity.files.files import PathLike
from stationarity.functions.function import UNCONSTRAINED, Constraints
from stationarity.functions.function_file import (
    CONSTRAINT_KEYS,
    constraint_arrays,
    read_constraints,
)

Exact: TypeAlias = NDArray[Any]
"""A flat array of doubles, or of exact rationals as objects."""


class Nearness(StrEnum):
    NEAR_STATIONARY = "near-stationary"
    IMPROVABLE = "improvable"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class NearWitness(Displayed):
    """The proof of a verdict of `certify`, which is checked from the function alone.

    The slope of f at a point is its fastest rate of descent there, within the constraints.
    "near-stationary" claims that some feasible point within `delta` of x has slope at most
    `epsilon`. "improvable" claims that `point` is feasible and at least `delta` from x, and that
    f(point) <= f(x) - epsilon * norm(point - x). Both can be true at once.

    Attributes
    ----------
    verdict : str
        "near-stationary" or "improvable".
    function : str
        The SHA-256 digest of the function's graph.
    x : numpy.ndarray
        The point that was judged, flat, in doubles or in exact rationals.
    point : numpy.ndarray
        The centre of the proof, or the better point. It is exactly feasible.
    epsilon, delta : float
        The numbers of the claim.
    constraints : Constraints
        The bounds and linear constraints, as rows lower <= A y <= upper. The claim includes them.
    radius : float
        The point of small slope lies within this distance of `point`.
    slopes : mapping from int to numpy.ndarray
        For a kink's position in the graph, the slopes of a linear function below the kink, in the
        shape of its argument. The checker mends slopes that are out of range.
    multipliers : numpy.ndarray
        One for each constraint row: positive for its upper side, negative for its lower side.
    frozen : Certificate or None
        An exact proof for a piecewise-linear model of f, which takes the place of `slopes` where
        convex kinks outweigh a concave one.
    shape : tuple of int or None
        The shape of x before it was flattened.

    Examples
    --------
    A solver has stopped just beside the minimiser 1 of abs(x - 1):

    >>> import sat2stat
    >>> witness = sat2stat.certify(lambda x: abs(x - 1).sum(), [1 + 1e-9]).witness
    >>> print(witness.verdict, float(witness.point[0]))
    near-stationary 1.0
    >>> witness.epsilon <= 1e-6 and witness.delta <= 1e-3
    True
    """

    verdict: Nearness
    function: str
    x: Exact
    point: Exact
    epsilon: float
    delta: float
    constraints: Constraints = UNCONSTRAINED
    radius: float = 0.0
    slopes: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    multipliers: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    frozen: Certificate | None = None
    shape: tuple[int, ...] | None = None

    @property
    def x_shape(self) -> tuple[int, ...]:
        """The shape of x, on which a Python function is traced again."""
        return (len(self.x),) if self.shape is None else self.shape


ENVELOPE = Envelope("sat2stat-near-witness", 1, "witness")

_SIZES = ("epsilon", "delta", "radius")
_CLAIMS = (Nearness.NEAR_STATIONARY, Nearness.IMPROVABLE)
_ARRAYS = ("x", "point", "multipliers", "kinks", "ranks", "sides", "slopes")


def save_near_witness(witness: NearWitness, path: PathLike) -> None:
    write_arrays(path, near_witness_arrays(witness))


def near_witness_arrays(witness: NearWitness) -> Arrays:
    claim = {key: float(getattr(witness, key)) for key in _SIZES}
    subject = {"function": witness.function, "shape": witness.x_shape}
    slopes = [np.asarray(slope, float) for slope in witness.slopes.values()]
    arrays = {
        "x": archive.exact_array(witness.x),
        "point": archive.exact_array(witness.point),
        **constraint_arrays(witness.constraints),
        "multipliers": np.asarray(witness.multipliers, float),
        "kinks": small(list(witness.slopes)),
        "ranks": small([slope.ndim for slope in slopes]),
        "sides": small([side for slope in slopes for side in slope.shape]),
        "slopes": np.concatenate([np.zeros(0), *(slope.reshape(-1) for slope in slopes)]),
    }
    if witness.frozen is not None:
        arrays["frozen"] = np.frombuffer(certificate_text(witness.frozen).encode(), np.uint8)
    return ENVELOPE.wrap({"verdict": witness.verdict, **claim, **subject}, arrays)


def near_witness_from(arrays: Arrays) -> NearWitness:
    _, header, arrays = ENVELOPE.unwrap(arrays)
    files.require_keys(header, ["verdict", "function", "shape", *_SIZES])
    files.require_keys(arrays, [*_ARRAYS, *CONSTRAINT_KEYS], ["frozen"])
    if header["verdict"] not in _CLAIMS:
        found = brief(header["verdict"])
        raise InputError(f"verdict: expected {' or '.join(_CLAIMS)}, found {found}")
    if not isinstance(header["function"], str):
        raise InputError(f"function: expected a digest, found {brief(header['function'])}")
    size, frozen = math.prod(shape := archive.read_shape(header["shape"])), None
    if "frozen" in arrays:
        text = archive.read_text(arrays, "frozen")
        with located("frozen"):
            limits.require_within(len(text), limits.CERTIFICATE_BYTES, "bytes")
            frozen = certificate_from_document(files.parse_json(text))
    return NearWitness(
        verdict=Nearness(header["verdict"]),
        function=header["function"],
        x=archive.read_exact(arrays, "x", size),
        point=archive.read_exact(arrays, "point", size),
        epsilon=_size(header, "epsilon"),
        delta=_size(header, "delta"),
        constraints=read_constraints(arrays, size),
        radius=_size(header, "radius"),
        slopes=_slopes(arrays),
        multipliers=read_doubles(arrays, "multipliers"),
        frozen=frozen,
        shape=shape,
    )


def _size(header: dict[str, Any], key: str) -> float:
    value = header[key]
    if type(value) not in (int, float) or not 0 <= value == approximate(value) < math.inf:
        raise InputError(f"{key}: expected a finite double, not negative; found {brief(value)}")
    return float(value)


def _slopes(arrays: Arrays) -> dict[int, Any]:
    limits.require_within(arrays["kinks"].size, limits.VARIABLES, "kinks")
    kinks = read_indices(arrays, "kinks", limits.NONZEROS).tolist()
    ranks = read_indices(arrays, "ranks", archive.MOST_AXES + 1, len(kinks)).tolist()
    sides = iter(read_indices(arrays, "sides", limits.DENSE_CELLS + 1, sum(ranks)).tolist())
    shapes = [[next(sides) for _ in range(rank)] for rank in ranks]
    for shape in shapes:
        limits.require_within(math.prod(filter(None, shape)), limits.DENSE_CELLS, "slopes")
    if len(set(kinks)) < len(kinks):
        raise InputError("kinks: one is given twice")
    sizes = [*map(math.prod, shapes)]
    parts = np.split(read_doubles(arrays, "slopes", sum(sizes)), np.cumsum(sizes, dtype=np.intp))
    return {k: part.reshape(shape) for k, part, shape in zip(kinks, parts, shapes, strict=False)}
