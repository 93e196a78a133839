"""What `certify` and `certify_network` proved, in words. Rounding keeps each bound true."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING

from sat2stat.writing.page import counted
from stationarity.near.answers import NearResult
from stationarity.near.check.evidence import Nearness, NearWitness

if TYPE_CHECKING:
    from stationarity.networks.certify import NetworkResult

_MOST_OPERATIONS = 8


def near_summary(result: NearResult) -> tuple[str, list[tuple[str, str]]]:
    """A title and labelled lines, without the notes."""
    if result.witness is not None:
        title, rows = f"{result.verdict} (verified)", [("proved", claim_of(result.witness))]
    else:
        title, rows = "unknown", [("proved", "neither verdict")]
        rows += [("best reached", claim_of(result.best))] if result.best else []
    values = f"{result.value_at_x:.12g} at x, {result.value_at_point:.12g} at the point found"
    rows.append(("f", values))
    rows += [("active kinks", repr(kinks)) for kinks in result.kinks[:_MOST_OPERATIONS]]
    if rest := result.kinks[_MOST_OPERATIONS:]:
        count = sum(kinks.count for kinks in rest)
        rows.append(("active kinks", f"and {count:,} more, in {counted(len(rest), 'operation')}"))
    elif not result.kinks and result.verdict == Nearness.NEAR_STATIONARY:
        rows.append(("active kinks", "none"))
    return title, [*rows, ("time", f"{result.seconds:.3f} s")]


def claim_of(witness: NearWitness) -> str:
    point = "feasible point" if len(witness.constraints) else "point"
    is_near = witness.verdict == Nearness.NEAR_STATIONARY
    digits = Context(prec=3, rounding=ROUND_CEILING if is_near else ROUND_FLOOR)
    # The shortest decimal of a double stands for it, so 1e-06 is not shown as 9.99e-07.
    epsilon, delta = (
        f"{float(digits.create_decimal(repr(float(size)))):.3g}"
        for size in (witness.epsilon, witness.delta)
    )
    if is_near:
        return (
            f"some {point} within {delta} of x has slope (fastest rate of descent) "
            f"at most {epsilon}"
        )
    return (
        f"f is lower at a {point} at least {delta} from x, by at least {epsilon} times its distance"
    )


def findings_of(result: "NetworkResult") -> list[tuple[str, str]]:
    """What a network's result says beside its two bounds."""
    rows = []
    if result.loss_drop > 0:
        rows.append(("loss", f"seen to fall by {result.loss_drop:.2e} within delta"))
    if result.saddle:
        # Rounded down, or it would no longer be proved.
        drop = float(Context(prec=3, rounding=ROUND_FLOOR).create_decimal(result.saddle_drop))
        rows.append(("saddle", f"the loss curves down here, to a point proved {drop:.2e} lower"))
    return rows
