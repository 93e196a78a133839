"""The checkers of certificates and witnesses. Start reading at `bounds` and at `witness`."""

from stationarity.checker.bounds import check, describe
from stationarity.checker.outcome import Check, Invalid, require

__all__ = ["Check", "Invalid", "check", "describe", "require"]
