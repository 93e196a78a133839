"""The problems that reductions start from. Everything above this folder knows only `Source`."""

import ast
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from functools import partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, fraction, rational
from solvers.runtime.watchdog import enforce
from stationarity.files.files import PathLike, read_bytes
from stationarity.files.user_code import Script, UserCodeError, blamed

_REMEDY = "for other instances, give your source `read` and `text`, or subclass GraphSource"


class Decision(NamedTuple):
    """What the oracle of a `Source` answers.

    Parameters
    ----------
    is_yes : bool or None
        None if time ran out.
    solution : optional
        Of a yes-instance. Validation tries the reduction's `encode` on it.
    seconds : float
        Filled in for you.

    Examples
    --------
    >>> from sat2stat import Decision
    >>> Decision(True, [1, -1]).solution
    [1, -1]
    """

    is_yes: bool | None
    solution: Any = None
    seconds: float = 0.0


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """A user's method, whose exceptions name the user's line."""

    @wraps(method)
    def guarded(self: "Source", *arguments: Any, **options: Any) -> Any:
        with self._origin[0].running() if self._origin else nullcontext(), blamed():
            result = method(self, *arguments, **options)
            if method.__name__ == "examples" and isinstance(result, Iterator):
                return list(result)
            return result

    return guarded


class Source(ABC):
    """A decision problem that reductions start from. Subclass it to add your own.

    Write `solve` and `flaw`. Neither may share code with your reduction, as they are what a
    verdict is compared with. Hunts also need `examples`, and shrink a failure by `smaller`.
    Files hold Python literals, unless you write `read` and `text`. For graphs, see `GraphSource`.

    Attributes
    ----------
    name : str
        By default the class's, in lower case.
    question : str
        What "yes" means.
    parameter : str or None
        What k means, if the problem has one. An instance is then a pair that ends with k.
    size_names : (str, str)
        What `size` counts.
    suffixes : tuple of str
        Of its files. The first is the one that `text` writes.
    smaller : function or None
        Takes an instance and yields smaller ones, the boldest cuts first.

    Examples
    --------
    >>> from sat2stat import Decision, Source, hunt, variables
    >>> class AboveOne(Source):
    ...     def solve(self, n):
    ...         return Decision(n > 1)
    ...
    ...     def flaw(self, n, solution):
    ...         return None if 1 < solution <= n else "is out of range"
    ...
    ...     def examples(self):
    ...         return range(5)
    >>> x = variables(1)
    >>> hunt(lambda n: abs(x) - n * x, source=AboveOne()).found
    False
    """

    name: str = ""
    question: str = ""
    parameter: str | None = None
    needs_parameter = True
    """False if an instance may come without k; its k is then None."""
    size_names: tuple[str, ...] = ()
    instance_noun, solution_noun, oracle_name = "instance", "solution", "the oracle"
    no_and_yes = "no", "yes"
    suffixes: tuple[str, ...] = (".txt",)
    comment: str | None = None
    """What starts a line that `read` skips."""
    smaller: Callable[[Any], Iterable[Any]] | None = None
    _origin: tuple[Script, str] | None = None
    _is_ours = True

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.name or cls.__name__.lower())
        cls._is_ours = cls.__module__.startswith("reductions.")
        hooks = {n for base in cls.__mro__[1:] if vars(base).get("_is_ours") for n in vars(base)}
        for name, method in [] if cls._is_ours else list(vars(cls).items()):
            if isinstance(method, FunctionType) and name[0] != "_" and name in hooks:
                setattr(cls, name, _guarded(method))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (source_in, self._origin) if self._origin else super().__reduce_ex__(protocol)

    @abstractmethod
    def solve(self, instance: Any) -> Decision:
        """The oracle: whether the instance is a yes, with a solution if one is at hand."""

    @abstractmethod
    def flaw(self, instance: Any, solution: Any) -> str | None:
        """Why this is no solution of the instance, as in "violates clause 3"; or else None."""

    def read(self, path: PathLike, k: Any = None) -> Any:
        """The instance in the file at `path`, with this k if it has a `parameter`."""
        with located(path):
            try:
                data = ast.literal_eval(read_bytes(path).decode("utf-8-sig").strip())
            except InputError:
                raise
            except (SyntaxError, ValueError, TypeError, RecursionError):
                raise InputError(f"expected a Python literal such as [1, 2]; {_REMEDY}") from None
        return (data, k) if self.parameter else data

    def text(self, instance: Any) -> str:
        """The instance as `read` reads it back, without its k."""
        return _spelled(instance[0] if self.parameter else instance)

    def instance(self, given: Any) -> Any:
        """The instance behind what was given: a file, or one of the ways to hold it."""
        return self.read(given) if isinstance(given, str | os.PathLike) else self.checked(given)

    def checked(self, given: Any) -> Any:
        """The instance in standard form, from the given Python values; or an `InputError`."""
        return given

    def warnings(self, instance: Any) -> tuple[str, ...]:
        """What `read` had to assume of the instance."""
        return ()

    def size(self, instance: Any) -> tuple[int, int]:
        """The instance's two counts that a validation reports, under `size_names`."""
        return 0, 0

    def solution(self, instance: Any, decoded: Any) -> Any:
        """What a reduction decoded for the instance, in standard form; or an `InputError`."""
        return decoded

    def solution_text(self, solution: Any) -> str:
        """The solution as `sat2stat decode` prints it."""
        return str(plain(solution))

    def examples(self) -> Iterable[Any]:
        """Small instances with both answers, random and awkward, to try a reduction on."""
        return ()

    def random(self, size: int, seed: int) -> Any:
        """An instance of this size for `generate`, the same for the same seed."""
        raise InputError(f"{self.name} has no random instances of a given size; name files")

    def at_threshold(self, path: PathLike) -> list[tuple[Any, bool | None, dict[str, Any]]]:
        """For `generate`, if the source can choose a k for the file at `path` by itself.

        Each instance comes with its answer, if known, and with its options for the manifest.
        """
        return []

    @contextmanager
    def ask(self, instance: Any, timeout: float | None) -> Iterator[Callable[[], Decision]]:
        """Start the oracle on the instance, and give what waits for it up to the timeout."""
        started, decision = time.perf_counter(), Decision(None)
        with suppress(OutOfTime):
            decision = enforce(partial(self.solve, instance), Deadline(timeout))
        if not (isinstance(decision, Decision) and decision.is_yes in (True, False, None)):
            raise UserCodeError(f"{self.name}: solve must return a Decision, not {brief(decision)}")
        if decision.is_yes is not None:
            decision = decision._replace(is_yes=bool(decision.is_yes))
        decision = decision._replace(seconds=round(time.perf_counter() - started, 6))
        yield lambda: decision


def _spelled(value: Any) -> str:
    """`repr`, but a graph shows its nodes and edges, and not its address."""
    if type(value) in (list, tuple):
        items = ", ".join(map(_spelled, value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if not hasattr(value, "adjacency"):
        return repr(value)
    nodes = [(node, data) if data else node for node, data in value.nodes(data=True)]
    edges = [edge if edge[2] else edge[:2] for edge in value.edges(data=True)]
    return f"{type(value).__name__}(nodes={nodes}, edges={edges})"


def file_text(source: Source, instance: Any, comment: str = "") -> str:
    """What to save of an instance; an `InputError` if that would not read back."""
    text = source.text(instance)
    if source._is_ours:
        return comment + text
    with TemporaryDirectory() as folder, suppress(InputError):
        (path := Path(folder, "instance" + source.suffixes[0])).write_text(comment + text, "utf-8")
        again = instance_of(source, str(path), k_of(source, instance))
        if sorted(source.text(again)) == sorted(text):  # a set may come back in another order
            return comment + text
    raise InputError(f"its text does not read back; {_REMEDY}")


def source_in(script: Script, member: str) -> Source:
    """A file's `Source`. Its pickle carries the file."""
    if not isinstance(found := script.member(member), Source):
        wanted = "expected an instance of a Source subclass"
        raise InputError(f"{script.path}:{member}: {wanted}, found {brief(found)}")
    vars(found)["_origin"] = script, member
    return found


def checked_k(source: Source, k: object) -> Any:
    """An int where k is whole, and None where the source takes or needs none."""
    if source.parameter is None:
        if k is not None:
            raise InputError(f"{source.name} takes no --k")
        return None
    if k is None:
        if not source.needs_parameter:
            return None
        raise InputError(f"{source.name} needs --k (in Python, k=): {source.parameter}")
    with located("k"):
        return exact(k)


def exact(value: object) -> int | Fraction:
    number = fraction(rational(value))
    return int(number) if number.denominator == 1 else number


def require_count(k: Any, things: str) -> None:
    if k < 0 or k != int(k):
        raise InputError(f"k: expected a whole number of {things}, 0 or more, not {brief(str(k))}")


def instance_of(source: Source, given: Any, k: object = None) -> Any:
    """The instance in a file or an object. Its k comes apart, or as the end of a pair."""
    if source.parameter and k is None and isinstance(given, tuple) and len(given) == 2:
        given, k = given
    k = checked_k(source, k)
    if not source.parameter:
        return source.instance(given)
    is_file = isinstance(given, str | os.PathLike)
    return source.read(given, k) if is_file else source.instance((given, k))


def k_of(source: Source, instance: Any) -> Any:
    return plain(instance[1]) if source.parameter else None


def plain(value: Any) -> Any:
    """A solution as JSON holds it, with a fraction as text."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, Set):
        return sorted(map(plain, value), key=lambda entry: (len(str(entry)), str(entry)))
    if isinstance(value, Iterable):
        return list(map(plain, value))
    return int(value) if getattr(value, "denominator", None) == 1 else str(value)
