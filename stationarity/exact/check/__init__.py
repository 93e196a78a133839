"""The checker of exact certificates. Start reading at `bounds`, and go on to `refutation`."""

from stationarity.exact.check.bounds import check
from stationarity.exact.check.outcome import Check, Invalid, require

__all__ = ["Check", "Invalid", "check", "require"]
