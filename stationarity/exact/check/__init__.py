"""The checkers of certificates and witnesses. Start reading at `bounds` and at `witness`."""

from stationarity.exact.check.bounds import check, describe
from stationarity.exact.check.outcome import Check, Invalid, require

__all__ = ["Check", "Invalid", "check", "describe", "require"]
