"""The descent engines. Each answers one question about a local model: is it anywhere negative?"""

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof
from solvers.runtime.workers import SERIAL, Pool

ENGINES = {
    "search": "solvers.engines.search",
    "enumerate": "solvers.engines.enumeration",
    "milp": "solvers.engines.milp",
}
"""Each module defines `find_descent`, and is imported on first use."""


@dataclass(frozen=True)
class Descent:
    """A direction where the model is negative."""

    direction: Form


@dataclass(frozen=True)
class NoDescent:
    """The model is nowhere negative. `exact` is false for a floating-point claim."""

    proof: Proof | None = None
    exact: bool = True


class Engine(Protocol):
    def __call__(self, model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
        """Decide, or raise OutOfTime or Undecided. `prove` asks for a proof of no descent.

        It calls `deadline.check()` often. A `Ledger` makes the proof from rows and multipliers.
        """


def load_engine(name: str, pool: Pool = SERIAL) -> Engine:
    """An engine by its name. "search:ROUTE+ROUTE" is `search` with those routes alone."""
    base, _, chosen = str(name).partition(":")
    if base not in ENGINES or (chosen and base != "search"):
        raise InputError(f"unknown engine {name!r}; choose from {', '.join(ENGINES)}")
    module = importlib.import_module(ENGINES[base])
    if base != "search":
        if pool is not SERIAL:
            raise InputError(f"the engine {base} runs on one core; only search takes workers")
        engine: Engine = module.find_descent
        return engine
    routes = {route.name: route for route in module.ROUTES}
    names = chosen.split("+") if chosen else list(routes)
    if unknown := [route for route in names if route not in routes]:
        raise InputError(f"unknown route {unknown[0]!r}; choose from {', '.join(routes)}")
    return partial(module.find_descent, routes=[routes[route] for route in names], pool=pool)
