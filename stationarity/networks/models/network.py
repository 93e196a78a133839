"""A two-layer network, and the objective that it was trained on."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.losses import Loss


def finite_array(value: Any, name: str, dimensions: int | None = None) -> Floats:
    """Doubles from an array, a sparse matrix, a data frame or a tensor."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    elif hasattr(value, "toarray"):
        value = value.toarray()
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: expected an array of real numbers ({error})") from None
    if dimensions is not None and array.ndim != dimensions:
        raise InputError(f"{name}: expected {dimensions} dimensions, found shape {array.shape}")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{place}: is {array[tuple(place)]}, not a finite number")
    if array.size and max(array.max(), -array.min()) >= 2**53:
        _require_exact_integers(value, array, name)
    return array


def _require_exact_integers(value: Any, array: Floats, name: str) -> None:
    if getattr(getattr(value, "dtype", None), "kind", "") == "f":
        return
    given = np.asarray(value.astype(object) if hasattr(value, "astype") else value, object)
    for place in map(tuple, np.argwhere(np.abs(array) >= 2**53).tolist()):
        if isinstance(given[place], numbers.Integral) and int(given[place]) != int(array[place]):
            raise InputError(
                f"{name}{list(place) or ''}: a double cannot hold the integer {given[place]}; "
                "convert the array to floats if rounding is meant"
            )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Network:
    """x -> U relu(W x + b) + c, with the slope `leak` below zero. Either bias may be absent.

    Parameters
    ----------
    W : array_like
        The inner weights, neurons x features.
    U : array_like
        The outer weights, outputs x neurons; a vector for one output.
    b, c : array_like, optional
        The biases of the neurons and of the outputs.
    leak : float
        From 0 up to, but not including, 1.

    Attributes
    ----------
    W, U, b, c, leak
        Copies of the arguments, in doubles.
    input_size, output_size : int
        The numbers of features and of outputs.

    Raises
    ------
    InputError
        If the shapes do not fit, or a number is not finite.

    Examples
    --------
    >>> from sat2stat import Network
    >>> absolute_value = Network(W=[[1], [-1]], U=[1, 1])
    >>> absolute_value([[-3], [2]]).tolist()
    [[3.0], [2.0]]
    """

    W: Floats
    U: Floats
    b: Floats | None
    c: Floats | None
    leak: float

    def __init__(self, W: object, U: object, b: object = None, c: object = None, leak: float = 0):
        inner = finite_array(W, "W", 2).copy()
        outer = finite_array(np.atleast_2d(finite_array(U, "U")), "U", 2).copy()
        if outer.shape[1] != len(inner) or not inner.size or not outer.size:
            raise InputError(
                f"W has shape {inner.shape} and U {outer.shape}; "
                "expected neurons x features and outputs x neurons"
            )
        if not 0 <= leak < 1:
            raise InputError(f"leak: expected a slope from 0 up to 1, found {leak}")
        fields: dict[str, object] = {"W": inner, "U": outer, "leak": float(leak)}
        for name, bias, size in (("b", b, len(inner)), ("c", c, len(outer))):
            values = fields[name] = None if bias is None else finite_array(bias, name).flatten()
            if values is not None and len(values) != size:
                raise InputError(f"{name}: expected {size} entries, found {len(values)}")
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def __call__(self, X: object) -> Floats:
        levels = finite_array(X, "X", 2) @ self.W.T + (0 if self.b is None else self.b)
        return np.maximum(levels, self.leak * levels) @ self.U.T + (0 if self.c is None else self.c)

    @property
    def input_size(self) -> int:
        """The number of features."""
        return int(self.W.shape[1])

    @property
    def output_size(self) -> int:
        """The number of outputs."""
        return len(self.U)

    def arrays(self) -> dict[str, Floats]:
        """The weights by name, as `numpy.savez` takes them.

        Returns
        -------
        dict
            W, U and the biases that there are.

        Examples
        --------
        >>> from sat2stat import Network
        >>> list(Network([[2]], [1], b=[3]).arrays())
        ['W', 'U', 'b']
        """
        named = {"W": self.W, "U": self.U, "b": self.b, "c": self.c}
        return {name: array for name, array in named.items() if array is not None}

    def inner(self) -> Floats:
        """W, with b as a last column if there is one.

        Returns
        -------
        ndarray
            One row for each neuron.

        Examples
        --------
        >>> from sat2stat import Network
        >>> Network([[2]], [1], b=[3]).inner().tolist()
        [[2.0, 3.0]]
        """
        return self.W if self.b is None else np.column_stack([self.W, self.b])

    def inputs(self, X: Floats) -> Floats:
        """X, with a last column of ones if there is a b.

        Parameters
        ----------
        X : ndarray
            One row for each sample.

        Returns
        -------
        ndarray
            Its product with the transpose of `inner()` is the levels W x + b.

        Examples
        --------
        >>> from sat2stat import Network
        >>> Network([[2]], [1], b=[3]).inputs([[5]]).tolist()
        [[5.0, 1.0]]
        """
        return X if self.b is None else np.column_stack([X, np.ones(len(X))])

    def __repr__(self) -> str:
        (neurons, features), outputs = self.W.shape, len(self.U)
        return f"<{features}-{neurons}-{outputs} {'leaky ' if self.leak else ''}ReLU network>"


@dataclass(frozen=True, eq=False)
class Objective:
    """The weighted sum or mean of the losses, plus penalties on the weights.

    These are weight_decay / 2 times the sum of their squares, and l1_penalty times the sum of their
    absolute values. Both cover the biases if `decay_biases` is true.
    """

    X: Floats
    y: Floats
    """One row for each sample, and one column for each output."""
    loss: Loss
    reduction: str
    weight_decay: float
    decay_biases: bool = False
    sample_weight: Floats | None = None
    l1_penalty: float = 0.0
    decays: dict[str, float] | None = None
    """A decay for each array of a deep network, in place of `weight_decay`, their largest."""

    def __post_init__(self) -> None:
        if self.reduction not in ("mean", "sum"):
            raise InputError(f"the loss reduction must be mean or sum, not {self.reduction!r}")
        if not (math.isfinite(self.weight_decay) and self.weight_decay >= 0):
            raise InputError(f"the weight decay must be 0 or more, not {self.weight_decay}")
        if not (math.isfinite(self.l1_penalty) and self.l1_penalty >= 0):
            raise InputError(f"the L1 penalty must be 0 or more, not {self.l1_penalty}")
        if self.decays is not None and not all(0 <= d < math.inf for d in self.decays.values()):
            raise InputError("each array's weight decay must be 0 or more")
        if self.decay_biases not in (True, False):
            raise InputError(f"decay_biases must be true or false, not {self.decay_biases!r}")
        if not len(self.X) or len(self.X) != len(self.y):
            raise InputError(f"X has {len(self.X)} rows and y has {len(self.y)}")
        weights = self.weights
        if weights.shape != (len(self.X),) or weights.min() < 0 or not weights.any():
            raise InputError(
                f"sample_weight: expected {len(self.X)} weights of 0 or more, not all 0"
            )

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.X)) if self.sample_weight is None else self.sample_weight

    @property
    def is_smooth(self) -> bool:
        """Whether the network's own kinks are the only ones."""
        return self.loss.is_smooth and not self.l1_penalty

    def require_fit(self, inputs: int, outputs: int) -> None:
        parts = ("X", self.X, inputs, "inputs"), ("y", self.y, outputs, "outputs")
        for name, array, wanted, what in parts:
            if array.shape[1:] != (wanted,):
                found = " x ".join(map(str, array.shape[1:])) or "no"
                raise InputError(f"{name} has {found} columns, but the network has {wanted} {what}")

    def described(self, weights: str = "|weights|^2") -> str:
        """In words, with this name for the weights' squared norm."""
        weighted = "" if self.sample_weight is None else "weighted "
        loss = self.loss.described(self.y.shape[1])
        text = f"{weighted}{self.reduction} over {len(self.X)} samples of {loss}"
        if self.l1_penalty:
            norms = "|weights|_1" + (" + |biases|_1" if self.decay_biases else "")
            text = f"{text}, + {self.l1_penalty!r} ({norms})"
        if self.decays is not None:
            terms = (f"{decay!r}/2 |{name}|^2" for name, decay in self.decays.items() if decay)
            return f"{text}, + {' + '.join(terms)}"
        if not self.weight_decay:
            return f"{text}, without weight decay"
        norms = weights + (" + |biases|^2" if self.decay_biases else "")
        return f"{text}, + {self.weight_decay!r}/2 ({norms})"

    def __str__(self) -> str:
        return self.described("|W|^2 + |U|^2")
