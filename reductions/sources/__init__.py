"""The problems that reductions start from. Everything above this folder knows only `Source`."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import enforce
from stationarity.files.files import PathLike
from stationarity.files.user_code import blamed


class Decision(NamedTuple):
    """An oracle's answer, which is None if time ran out. It need not give a solution."""

    is_yes: bool | None
    solution: Any = None
    seconds: float = 0.0


class Rewrites(NamedTuple):
    """What the caller and the reduction want done to a formula before it is reduced."""

    three_sat: bool = False
    scramble: int | None = None
    dense: bool = False
    split: bool = False
    tidy: bool = False
    as_layout: bool = False


class Prepared(NamedTuple):
    """An instance as a reduction's functions get it."""

    argument: Any
    extend: Callable[[Any], Any]
    """Turns a solution of the instance into one of `argument`."""
    provenance: dict[str, Any]


def _unchanged(solution: Any) -> Any:
    return solution


class Source(ABC):
    """A decision problem. Only the oracle and the check of a solution have no default.

    Neither may share code with the engines, as they are what a verdict is compared with.
    """

    name: str = ""
    parameter: str | None = None
    """What k means, if it has one. An instance is then a pair that ends with k."""
    question: str = ""
    """What "yes" means."""
    instance_noun, solution_noun, oracle_name = "instance", "solution", "the oracle"
    no_and_yes = "no", "yes"
    suffixes: tuple[str, ...] = (".txt",)
    """Of its files. The first is the one that we write."""
    comment: str | None = None
    """What starts a line that `read` skips."""
    asks_in_background = False
    """Whether `ask` returns before the oracle has finished."""
    smaller: Callable[[Any], Iterable[Any]] | None = None
    """Yields smaller instances, the boldest cuts first. Without it, nothing is shrunk."""

    @abstractmethod
    def solve(self, instance: Any) -> Decision:
        """The oracle."""

    @abstractmethod
    def flaw(self, instance: Any, solution: Any) -> str | None:
        """Why this is no solution, as in "violates clause 3"; None if it is one."""

    def read(self, path: PathLike, k: Any = None) -> Any:
        raise InputError(f"{path}: this source problem has no reader; pass its instances in Python")

    def text(self, instance: Any) -> str:
        """What `read` reads back."""
        return repr(instance)

    def instance(self, given: Any) -> Any:
        """The instance behind what a user passed: a file, or one of the ways to hold it."""
        return self.read(given) if isinstance(given, str | os.PathLike) else given

    def warnings(self, instance: Any) -> tuple[str, ...]:
        """What `read` had to assume."""
        return ()

    def size(self, instance: Any) -> tuple[int, int]:
        """The counts that a validation reports as variables and clauses."""
        return 0, 0

    def solution(self, instance: Any, decoded: Any) -> Any:
        """What a reduction's `decode` returned, in standard form, or else an `InputError`."""
        return decoded

    def solution_text(self, solution: Any) -> str:
        return repr(solution)

    def examples(self) -> Iterable[Any]:
        """Small instances with both answers, random and awkward, to try a reduction on."""
        return ()

    def compacted(self, instance: Any) -> tuple[Any, Callable[[Any], Any]]:
        """An equivalent instance that is cheaper to validate, and the map of its solutions back."""
        return instance, _unchanged

    def prepare(self, instance: Any, rewrites: Rewrites) -> Prepared:
        if rewrites != Rewrites():
            raise InputError("only formulas can be rewritten or scrambled")
        return Prepared(instance, _unchanged, {})

    @contextmanager
    def ask(self, instance: Any, timeout: float | None) -> Iterator[Callable[[], Decision]]:
        """Start the oracle under a time limit, and give the function that waits for it."""
        started, decision = time.perf_counter(), Decision(None)
        with suppress(OutOfTime):
            decision = enforce(partial(self.solve, instance), Deadline(timeout))
        decision = decision._replace(seconds=round(time.perf_counter() - started, 6))
        yield lambda: decision


@dataclass(frozen=True)
class OracleSource(Source):
    """The source problem that the functions given to `hunt` define."""

    oracle: Callable[[Any], object]
    solves: Callable[[Any, Any], object] | None

    def instance(self, given: Any) -> Any:
        return given  # a string too is an instance here, and no file

    def solve(self, instance: Any) -> Decision:
        with located(f"the oracle, on {brief(instance)}"):
            with blamed():
                answer = self.oracle(instance)
            if not isinstance(answer, bool | np.bool_):
                raise InputError(f"expected True or False, found {brief(answer)}")
        return Decision(bool(answer))

    def flaw(self, instance: Any, solution: Any) -> str | None:
        assert self.solves is not None  # `hunt` takes no witness maps without it
        with blamed():
            return None if self.solves(instance, solution) else f"is wrong: {brief(solution)}"
