"""Read a model node by node, and compare each result with the model's own forward pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.algebra import Algebra
from stationarity.networks.models.graph import Input, LayerValues, Signal, Value
from stationarity.networks.models.loaded import LoadedModel, stored_network

PROBE_CELLS = 2**24  # the declared input is built in full, so it needs a limit
_ROUNDINGS = 1024  # units in the last place of the terms' typical magnitude
_PRECISIONS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_COARSEST = 0.05  # what is still allowed in half precision


def unsupported() -> InputError:
    return InputError("is not known to be linear, a ReLU, or max or average pooling")


@contextmanager
def at_node(name: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{name}: has inputs or attributes that do not fit ({error})") from None


class Probe:
    """A random batch, with samples along `axis`; None for an input that is one sample."""

    def __init__(self, shape: tuple[int, ...], axis: int | None, spread: float = 1) -> None:
        limits.require_within(math.prod(shape), PROBE_CELLS, "entries in the model's input")
        cells = np.arange(math.prod(shape))
        if axis is None:
            self.samples, self.cells = 1, cells.reshape(shape)
        else:
            rest = [size for place, size in enumerate(shape) if place != axis % len(shape)]
            self.samples = shape[axis]
            self.cells = np.moveaxis(cells.reshape(self.samples, *rest), 0, axis)
        # Sixteenths are exact in every floating-point type.
        draws = np.random.default_rng(int(spread)).integers(-48, 49, cells.size)
        self.rows: Floats = (draws * spread / 16).reshape(self.samples, -1)

    def whole(self) -> "Probe":
        """Make it fit for an input of bytes or integers."""
        self.rows = np.abs(np.round(self.rows))
        return self

    @property
    def tensor(self) -> Floats:
        return self.rows.ravel()[self.cells]


class Reading:
    """`precision` is the unit of rounding of the coarsest type that the model has used so far."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.notes, self.precision = probe, list[str](), 2.0**-52
        start = Input("the input", probe.rows.shape[1], ())
        self.input = Signal.of(start, probe.cells)
        self._evaluation = LayerValues(start, probe.rows)

    def meet(self, dtype: str) -> None:
        self.precision = max(self.precision, _PRECISIONS.get(dtype, 0))

    def step(
        self, name: str, rule: Callable[[Algebra], Value], inputs: Sequence[object], theirs: Any
    ) -> Value:
        """Apply a node's rule. `theirs` is what the model itself computed there."""
        with at_node(name):
            do = Algebra(name, self.probe.samples, self.notes)
            ours = rule(do)
            do.require_used(inputs)
            if isinstance(ours, Signal) and not ours.is_step:
                self._compare(*ours.evaluate(self._evaluation), theirs)
        return ours

    def network(self, name: str, output: Value) -> LoadedModel:
        if not isinstance(output, Signal):
            raise InputError(f"{name} does not depend on the input through linear layers")
        with at_node(name):
            output = Algebra(name, self.probe.samples, self.notes).settle(output)
        return stored_network(output.layer, self.notes)

    def confirm(
        self, name: str, stored: LoadedModel, output: Value, probe: Probe, theirs: Any
    ) -> None:
        """Compare the finished network with the model, on a batch that it was not read from."""
        assert isinstance(output, Signal)
        with at_node(name):
            settled = Algebra(name, self.probe.samples, []).settle(output)
            start = self.input.layer
            sizes, ours = LayerValues(start, probe.rows)[settled.layer][1], stored(probe.rows)
            self._compare(
                self.laid_out(output, ours), self.laid_out(output, sizes), np.ravel(theirs)
            )

    def laid_out(self, output: Signal, rows: Floats) -> Floats:
        """The network's rows, one for each sample, in the flat order of the model's output."""
        cells = Algebra("", self.probe.samples, []).settle(output).cells.ravel()
        if rows.size == cells.size:
            return rows.ravel()[cells]
        return (rows if np.array_equal(cells, np.arange(cells.size)) else rows.T).ravel()

    def _compare(self, ours: Floats, sizes: Floats, theirs: Any) -> None:
        theirs = np.asarray(theirs, float)
        if ours.shape != theirs.shape:
            raise InputError(f"gives the shape {theirs.shape}, where {ours.shape} was understood")
        allowed = min(_ROUNDINGS * self.precision, _COARSEST) * (sizes + self.precision)
        # Where a narrow type overflows, the model says nothing about the function.
        if (wrong := np.isfinite(theirs) & ~(np.abs(ours - theirs) <= allowed)).any():
            raise InputError(
                f"the model's own forward pass gives {theirs[wrong][0]:.7g} on a test input, "
                f"where the linear layers and ReLUs read from it give {ours[wrong][0]:.7g}"
            )
