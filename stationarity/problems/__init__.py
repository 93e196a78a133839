"""The kinds of problem. A new kind is one module and one entry in `KINDS`."""

from stationarity.problems.abs_linear import AbsLinear
from stationarity.problems.base import Problem
from stationarity.problems.max_min import MaxMin
from stationarity.problems.nnt import Nnt
from stationarity.problems.plt import Plt

__all__ = ["KINDS", "AbsLinear", "MaxMin", "Nnt", "Plt", "Problem"]

KINDS: dict[str, type[Problem]] = {cls.kind: cls for cls in (AbsLinear, Plt, MaxMin, Nnt)}
