"""The kinds of problem. A new kind is one module and one entry in `KINDS`."""

from stationarity.problems.abs_linear import AbsLinear, AbsNormal
from stationarity.problems.base import Problem
from stationarity.problems.graph import Graph, Program
from stationarity.problems.grouped import MaxMin, Nnt, Plt
from stationarity.problems.two_layer import TwoLayer

__all__ = [
    "KINDS",
    "AbsLinear",
    "AbsNormal",
    "Graph",
    "MaxMin",
    "Nnt",
    "Plt",
    "Problem",
    "Program",
    "TwoLayer",
]

KINDS: dict[str, type[Problem]] = {
    cls.kind: cls for cls in (AbsLinear, AbsNormal, Graph, MaxMin, Nnt, Plt, Program, TwoLayer)
}
