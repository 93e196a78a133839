"""What a network's result says beside its two bounds, for the command and for `print`."""

from decimal import ROUND_FLOOR, Context

from stationarity.networks.certify import NetworkResult


def findings_of(result: NetworkResult) -> list[tuple[str, str]]:
    rows = []
    if result.loss_drop > 0:
        rows.append(("loss", f"seen to fall by {result.loss_drop:.2e} within delta"))
    if result.saddle:
        # Rounded down, or it would no longer be proved.
        drop = float(Context(prec=3, rounding=ROUND_FLOOR).create_decimal(result.saddle_drop))
        rows.append(("saddle", f"the loss curves down here, to a point proved {drop:.2e} lower"))
    return rows
