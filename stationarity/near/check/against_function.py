"""Check a witness of `certify` against the function, point and constraints that a user has."""

from typing import Any

import numpy as np

from stationarity.exact.check import Check
from stationarity.files.archive import Array
from stationarity.functions.constraints import Constraints
from stationarity.near.check import check_near
from stationarity.near.check.evidence import NearWitness
from stationarity.near.check.questions import point_from, question_from, require_traced_at
from stationarity.near.check.regions import are_same

_SHOWN = 4  # entries of a point, rows of constraints, and terms of a row


def check_near_witness(
    f: Any,
    witness: NearWitness,
    x: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    args: Any = (),
) -> Check:
    """A witness stores its point and constraints, but overrules nothing known without it."""
    own = point_from(witness.x)
    if np.prod(shape := witness.x_shape) != own.size:
        return Check(False, "the witness's point does not have the shape that it states")
    asked = question_from(f, x, bounds, constraints, args, own := own.reshape(shape))
    if not (outcome := check_near(asked.function, witness)):
        return outcome
    if asked.x is not None and asked.x.reshape(-1).tolist() != own.reshape(-1).tolist():
        return Check(False, f"the witness is for another point, {_point_text(own)}")
    if asked.constraints is not None and not are_same(asked.constraints, witness.constraints):
        return Check(False, f"the witness is for other constraints: {_text(witness.constraints)}")
    require_traced_at(
        f,
        args,
        asked.function,
        witness.point.astype(float).reshape(shape if asked.x is None else asked.x.shape),
    )
    parts = [outcome.reason]
    if asked.x is None:
        parts.append(f"x is the witness's own point, {_point_text(own)}")
    if asked.constraints is None and len(witness.constraints):
        parts.append(f"the constraints are the witness's own: {_text(witness.constraints)}")
    return Check(True, "; ".join(parts))


def _point_text(x: Array) -> str:
    shown = ", ".join(repr(float(entry)) for entry in x.flat[:_SHOWN])
    size = f" of shape {x.shape}" if x.size > _SHOWN or x.ndim > 1 else ""
    return f"[{shown}{', ...' * (x.size > _SHOWN)}]{size}"


def _text(constraints: Constraints) -> str:
    rows = []
    for row in range(min(len(constraints), _SHOWN)):
        cells = np.flatnonzero(constraints.rows == row)
        terms = [
            f"{constraints.entries[i]}*x[{constraints.columns[i]}]".removeprefix("1.0*")
            for i in cells[:_SHOWN]
        ]
        level = " + ".join(terms + ["..."] * (len(cells) > _SHOWN)) or "0"
        low, high = constraints.lower[row], constraints.upper[row]
        between = f"{low} <= " * bool(low > -np.inf) + level + f" <= {high}" * bool(high < np.inf)
        rows.append(f"{level} = {low}" if low == high else between)
    if len(constraints) > _SHOWN:
        rows.append(f"and {len(constraints) - _SHOWN:,} more")
    return ", ".join(rows) or "none"
