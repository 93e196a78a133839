"""Smooth losses, evaluated in doubles for the search and in balls for the proof."""

from collections.abc import Callable
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.objectives.loss_formula import Formula, traced

# Arrays here hold doubles, or flint's balls as objects. `number` makes one of the same kind.
Array = Any
Number = Callable[[float], Any]


class Loss:
    """A formula in `out` and `y`, summed or averaged over the outputs."""

    def __init__(
        self, name: str, formula: str, *, averaged: bool = False, exact: bool = True
    ) -> None:
        self.name = name
        self._formula = Formula(formula, exact=exact)
        self._averaged = averaged

    @property
    def formula(self) -> str:
        return self._formula.text

    @property
    def is_averaged(self) -> bool:
        return self._averaged

    @property
    def has_rounded_constants(self) -> bool:
        return self._formula.has_rounded_constants

    def combined(self, *, averaged: bool) -> "Loss":
        return Loss(self.name, self.formula, averaged=averaged, exact=self._formula.exact)

    def described(self, outputs: int) -> str:
        how = "averaged" if self.is_averaged else "summed"
        return f"{self} {how} over {outputs} outputs" if outputs > 1 else str(self)

    def _derivative(self, order: int, out: Array, y: Array, number: Number) -> Array:
        values = np.broadcast_to(self._formula.jet(out, y, number, order)[order], out.shape)
        return values / out.shape[1] if self._averaged else values

    def value(self, out: Array, y: Array) -> Array:
        return self._derivative(0, out, y, np.float64).sum(axis=1)

    def slope(self, out: Array, y: Array, number: Number = np.float64) -> Array:
        return self._derivative(1, out, y, number)

    def curvature(self, out: Array, y: Array) -> Array:
        """One Hessian in the outputs for each sample."""
        return self._derivative(2, out, y, np.float64)[:, :, None] * np.eye(out.shape[1])

    def __str__(self) -> str:
        text = self.formula if self.name == self.formula else f"{self.name} loss {self.formula}"
        if self.has_rounded_constants:
            return f"{text} with its decimals rounded to doubles"
        return text


class _Softmax(Loss):
    is_averaged = has_rounded_constants = False

    def __init__(self) -> None:
        self.name = "softmax"

    def combined(self, *, averaged: bool) -> Loss:
        if averaged:
            raise InputError("the softmax loss is not averaged over outputs")
        return self

    def described(self, outputs: int) -> str:
        return str(self)

    def _shares(self, out: Array) -> Array:
        # Any shift gives the same shares, so a rounded one is as rigorous as an exact one.
        powers = np.exp(out - out.astype(float).max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def value(self, out: Array, y: Array) -> Array:
        return (y * (np.logaddexp.reduce(out, axis=1, keepdims=True) - out)).sum(axis=1)

    def slope(self, out: Array, y: Array, number: Number = np.float64) -> Array:
        return self._shares(out) * y.sum(axis=1, keepdims=True) - y

    def curvature(self, out: Array, y: Array) -> Array:
        shares = self._shares(out)
        spread = shares[:, :, None] * (np.eye(out.shape[1]) - shares[:, None, :])
        return spread * y.sum(axis=1)[:, None, None]

    def __str__(self) -> str:
        return "softmax cross-entropy"


LOSSES = {
    "squared": Loss("squared", "(out - y)**2 / 2"),
    "mse": Loss("mse", "(out - y)**2", averaged=True),
    "logistic": Loss("logistic", "softplus(out) - y * out"),
    "softmax": _Softmax(),
}
CURVATURE_BOUNDS = {"squared": 1.0, "mse": 2.0, "logistic": 0.25, "softmax": 0.5}


def loss_from(description: object, *, exact: bool = True) -> Loss:
    """A loss from its name, a formula in `out` and `y`, or a function of (out, y)."""
    text = traced(description) if callable(description) else description
    if not isinstance(text, str) or (text not in LOSSES and "out" not in text):
        raise InputError(
            f"unknown loss {text!r}; use {', '.join(LOSSES)}, or a formula in out and y "
            "such as 'log(cosh(out - y))'"
        )
    return LOSSES[text] if text in LOSSES else Loss(text, text, exact=exact)
