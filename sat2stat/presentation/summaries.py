"""What `certify` and `certify_network` proved, in words. Rounding keeps each bound true."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING

from sat2stat.presentation.pages import counted
from stationarity.near.check.witness import Nearness, NearWitness
from stationarity.near.result import NearResult

if TYPE_CHECKING:
    from stationarity.networks.result import NetworkResult

_MOST_OPERATIONS = 8


def near_summary(result: NearResult) -> tuple[str, list[tuple[str, str]]]:
    """A title and labelled lines, without the notes."""
    if result.witness is not None:
        title, rows = f"{result.verdict} (verified)", [("proved", claim_of(result.witness))]
    else:
        title, rows = "unknown", [("proved", "neither verdict")]
        rows += [("best reached", claim_of(result.best))] if result.best else []
    before, after = _distinct(result.value_at_x, result.value_at_point)
    rows += [
        ("tolerances", tolerances_of(result)),
        ("f", f"{before} at x, {after} at the point found"),
    ]
    rows += [("active kinks", repr(kinks)) for kinks in result.kinks[:_MOST_OPERATIONS]]
    if rest := result.kinks[_MOST_OPERATIONS:]:
        count = sum(kinks.count for kinks in rest)
        rows.append(("active kinks", f"and {count:,} more, in {counted(len(rest), 'operation')}"))
    elif not result.kinks and result.verdict == Nearness.NEAR_STATIONARY:
        rows.append(("active kinks", "none"))
    return title, [*rows, ("time", f"{result.seconds:.3f} s")]


def tolerances_of(result: "NearResult | NetworkResult") -> str:
    return f"eps = {result.asked_eps:g}, delta = {result.asked_delta:g}"


def _distinct(first: float, second: float, digits: int = 12) -> tuple[str, str]:
    """With more digits where fewer would hide a difference."""
    shown = f"{first:.{digits}g}", f"{second:.{digits}g}"
    return (repr(first), repr(second)) if shown[0] == shown[1] and first != second else shown


def claim_of(witness: NearWitness) -> str:
    point = "feasible point" if len(witness.constraints) else "point"
    is_near = witness.verdict == Nearness.NEAR_STATIONARY
    rounding = ROUND_CEILING if is_near else ROUND_FLOOR
    epsilon, delta = (_bound(size, rounding) for size in (witness.epsilon, witness.delta))
    if is_near:
        return (
            f"some {point} within {delta} of x has slope (fastest rate of descent) "
            f"at most {epsilon}"
        )
    return (
        f"f is lower at a {point} at least {delta} from x, by at least {epsilon} times its distance"
    )


def _bound(size: float, rounding: str) -> str:
    # The shortest decimal of a double stands for it, so 1e-06 is not shown as 9.99e-07.
    return f"{float(Context(prec=3, rounding=rounding).create_decimal(repr(float(size)))):.3g}"


def network_summary(result: "NetworkResult") -> tuple[str, list[tuple[str, str]]]:
    """A title and labelled lines, without the objective and the notes."""
    epsilon, delta = (_bound(size, ROUND_CEILING) for size in (result.epsilon, result.delta))
    reached = (
        f"epsilon = {epsilon} at delta = {delta} ({result.notion.label}, {result.kinks} kinks)"
    )
    if result.verified:
        rows = [("verified", reached), ("loss", f"{result.value_at_x:.6g}")]
    elif result.witness is not None:
        before, after = _distinct(result.value_at_x, result.value_at_point, 6)
        drop, far = (_bound(s, ROUND_FLOOR) for s in (result.loss_drop, result.witness.delta))
        rows = [("proved", f"the loss is lower by at least {drop} at weights {far} away")]
        rows.append(("loss", f"{before} at the given weights, {after} at the better ones"))
    else:
        rows = [("proved", "neither verdict"), ("best found", reached)]
    if result.saddle:
        drop = _bound(result.saddle_drop, ROUND_FLOOR)
        rows.append(("saddle", f"the loss curves down here, to a point proved {drop} lower"))
    rows += [
        ("gradient norm", f"{result.gradient_norm:.3g}"),
        ("tolerances", tolerances_of(result)),
    ]
    return str(result.verdict), [*rows, ("time", f"{result.seconds:.3f} s")]
