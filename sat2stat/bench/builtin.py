"""The testers that come with sat2stat. A new one is a function and one entry in `BUILTIN`."""

import importlib
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from sat2stat.bench.peers import ALL_PEERS, run_peer
from solvers.engines import ENGINES, load_engine
from stationarity.problems import Problem

TesterFunction = Callable[..., Any]


def _engine(name: str) -> TesterFunction:
    from stationarity.exact.decide import decide

    def test(problem: Problem, notion: str, eps: Fraction) -> Any:
        return decide(problem, notion=notion, eps=eps, engine=name)

    load_engine(name)
    return test


def _peer(name: str) -> TesterFunction:
    if name == "highs":
        load_engine("milp")
    return partial(run_peer, name)


def _heuristic(name: str) -> TesterFunction:
    function: TesterFunction = getattr(importlib.import_module("sat2stat.bench.heuristics"), name)
    return function


BUILTIN: dict[str, Callable[[], TesterFunction]] = {
    **{name: partial(_engine, name) for name in ENGINES},
    **{name: partial(_peer, name) for name in ALL_PEERS},
    "gradient-norm": partial(_heuristic, "gradient_norm"),
    "gradient-sampling": partial(_heuristic, "gradient_sampling"),
}
"""Each entry loads what its tester needs, before the clock starts, and returns the tester."""
