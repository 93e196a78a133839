"""The testers that come with sat2stat. A new one is a function and one entry in `BUILTIN`."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from sat2stat.bench import heuristics
from sat2stat.peers import PEERS, run_peer
from solvers.engines import ENGINES
from stationarity.decide import decide
from stationarity.notions import Verdict
from stationarity.problems import Problem


def _engine(name: str, problem: Problem, notion: str, eps: Fraction) -> Any:
    return decide(problem, notion=notion, eps=eps, engine=name)


def _peer(name: str, problem: Problem) -> Verdict:
    return run_peer(name, problem)


BUILTIN: dict[str, Callable[..., Any]] = {
    **{name: partial(_engine, name) for name in ENGINES},
    **{name: partial(_peer, name) for name in PEERS},
    "gradient-norm": heuristics.gradient_norm,
    "gradient-sampling": heuristics.gradient_sampling,
}
