"""Smooth losses, evaluated in doubles for the search and in balls for the proof."""

import numpy as np

from solvers.kernel.balls import Balls
from solvers.kernel.errors import InputError
from stationarity.expressions.expression import Expression
from stationarity.expressions.node import Node
from stationarity.expressions.operands import lift
from stationarity.expressions.operations import Array
from stationarity.objectives.loss_formula import Formula, traced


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

    def expression(self, out: Expression, y: object) -> Expression:
        """Each sample's loss. Both arguments have a row for each sample."""
        targets = _targets(out, y)
        entries = Expression(self._formula.node(lift(out), lift(targets)), out.variables)
        entries = np.broadcast_to(entries, out.shape) if entries.shape != out.shape else entries  # type: ignore[assignment]
        return entries.mean(axis=1) if self._averaged else entries.sum(axis=1)

    def _derivative(self, order: int, out: Array, y: Array) -> Array:
        values = self._formula.derivative(order, out, y)
        return values / out.shape[1] if self._averaged else values

    def value(self, out: Array, y: Array) -> Array:
        return self._derivative(0, out, y).sum(axis=1)

    def slope(self, out: Array, y: Array) -> Array:
        return self._derivative(1, out, y)

    def curvature(self, out: Array, y: Array) -> Array:
        """One Hessian in the outputs for each sample."""
        return self._derivative(2, out, y)[:, :, None] * np.eye(out.shape[1])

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
        middle = out.high if isinstance(out, Balls) else out.astype(float)
        powers = np.exp(out - middle.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1)[:, None]

    def expression(self, out: Expression, y: object) -> Expression:
        level = Expression(Node("logsumexp", lift(out)), out.variables)
        losses: Expression = (_targets(out, y) * (level[:, None] - out)).sum(axis=1)
        return losses

    def value(self, out: Array, y: Array) -> Array:
        return (y * (np.logaddexp.reduce(out, axis=1, keepdims=True) - out)).sum(axis=1)

    def slope(self, out: Array, y: Array) -> Array:
        return self._shares(out) * y.sum(axis=1)[:, None] - y

    def curvature(self, out: Array, y: Array) -> Array:
        shares = self._shares(out)
        spread = shares[:, :, None] * (np.eye(out.shape[1]) - shares[:, None, :])
        return spread * y.sum(axis=1)[:, None, None]

    def __str__(self) -> str:
        return "softmax cross-entropy"


def _targets(out: Expression, y: object) -> Expression:
    targets = y if isinstance(y, Expression) else Expression(lift(y), out.variables)
    if out.ndim != 2 or targets.shape != out.shape:
        raise InputError(f"the outputs have the shape {out.shape}, but y has {targets.shape}")
    return targets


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
