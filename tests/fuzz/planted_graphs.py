"""Random graphs over every operation, with kinks planted at or beside a centre."""

import numpy as np

from solvers.kernel.rational import Q
from stationarity.functions.function import Constraints
from stationarity.functions.node import Node
from tests.fuzz.graph_values import ball, each, value

KINKS = "abs", "relu", "max", "norm", "sort", "p_norm", "sharp_power"
ANYWHERE = "exp", "expm1", "sin", "cos", "arctan", "sinh", "cosh", "tanh", "softplus", "negative"
POSITIVE = "log", "log1p", "sqrt", "tan"
OTHERS = "take", "scatter", "join", "matmul", "binary", "power", "rows", "where", "smooth", "twins"


def constant(numbers):
    return Node("constant", data=np.array(numbers, float))


class Planted:
    """A pool of vectors grows from the variables. The output weighs the last few."""

    def __init__(self, rng):
        self.rng = rng
        size = rng.integers(1, 4)
        self.radius = float(rng.choice([0.5, 0.25, 0.25, 2.0**-6, 2.0**-30]))
        denominator = int(rng.choice([1, 4, 4, 3]))
        self.centre = np.array([Q(int(k), denominator) for k in rng.integers(-2, 3, size)], object)
        self.variables = Node("variables", shape=(int(size),))
        self._known = {self.variables: each(ball, self.centre)}
        self._pool = [self.variables]
        for _ in range(rng.integers(0, 4)):
            self._grow(rng.choice(OTHERS if rng.random() < 0.6 else KINKS))
        self._grow(rng.choice(KINKS))
        if rng.random() < 0.7:  # a curved function of a kink makes its adjoint vary
            self._grow(rng.choice(["power", "smooth"] if rng.random() < 0.5 else OTHERS))
        self.output = self._weighed(self._pool[-1])
        if rng.random() < 0.4:
            self.output = Node("add", self.output, self._weighed(self._any()))
        self.constraints = self._constraints()

    def _any(self):
        is_last = self.rng.random() < 0.6
        return self._pool[-1 if is_last else self.rng.integers(len(self._pool))]

    def _numbers(self, *shape):
        return self.rng.choice([-2, -1, -0.3, 0, 0.1, 0.5, 1, 1, 2], shape)

    def _taken(self, shape, node=None):
        node = node or self._any()
        return Node("take", node, data=self.rng.integers(node.size, size=shape))

    def _moved(self, node, target):
        """The node plus a constant, which is exact or rounded, so that it is near the target."""
        gaps = [
            (ball(float(t)) - v).mid() for t, v in np.broadcast(target, value(node, self._known))
        ]
        if self.rng.random() < 0.3 and all(1e-99 < abs(gap) < 1e99 for gap in gaps):
            shift = np.array([Q(int(m)) * Q(2) ** int(e) for m, e in (g.man_exp() for g in gaps)])
        else:
            shift = np.nan_to_num(np.array([float(gap) for gap in gaps]))
        return Node("add", node, Node("constant", data=shift.reshape(node.shape)))

    def _beside(self, node):
        offsets = self.rng.choice([0, 0, 0, 1e-9, 0.1, -0.1, 0.5, -0.5, 4, -4], node.shape)
        return self._moved(node, offsets * self.radius)

    def _weighed(self, node):
        weights = self._numbers(node.size)
        weights = np.abs(weights) if self.rng.random() < 0.5 else weights
        weights = np.sort(weights) if self.rng.random() < 0.5 else weights
        factor = constant(weights)
        if self.rng.random() < 0.4:  # an adjoint that varies, and may change its sign on the box
            factor = self._moved(self._taken(node.shape, self.variables), weights * self.radius)
        return Node("sum", Node("multiply", node, factor))

    def _grow(self, kind):
        node = self._kink(kind) if kind in KINKS else self._other(kind, self._any())
        self._pool.append(Node("reshape", node, shape=(node.size,)))

    def _kink(self, name):
        rows, width = self.rng.integers(1, 3), self.rng.integers(2, 4)
        taken = self._taken((rows,) if name in ("abs", "relu", "sharp_power") else (rows, width))
        if self.rng.random() < 0.6:
            taken = Node("multiply", taken, constant(self._numbers(*taken.shape)))
        data = None
        if name in ("p_norm", "sharp_power"):
            p = self.rng.choice([Q(21, 20), Q(3, 2), Q(3)])
            k = 1 + Q(int(self.rng.choice([0, 0, -1, 1])), 2**50)
            data = np.array([p, k] if name == "p_norm" else p, object)
        return Node(name, self._beside(taken), data=data)

    def _other(self, kind, node):
        rng = self.rng
        match kind:
            case "take":
                return self._taken((3,), node)
            case "scatter":
                return Node("scatter", node, data=rng.integers(2, size=node.shape), shape=(2,))
            case "join":
                return Node("join", node, self._any())
            case "matmul":
                left = constant(self._numbers(2, 2)) if rng.random() < 0.6 else self._taken((2, 2))
                return Node("matmul", left, self._taken((2, 1), node))
            case "binary":
                name = rng.choice(["add", "subtract", "multiply", "multiply", "divide"])
                other = self._taken(node.shape if rng.random() < 0.7 else (1,))
                return Node(name, node, self._moved(other, -2) if name == "divide" else other)
            case "power":
                p = rng.choice([Q(2), Q(3), Q(-1), Q(3, 2), Q(1, 3)])
                if p > 1 and rng.random() < 0.5:
                    return Node("abs_power", self._beside(node), data=np.array(p, object))
                base = node if p in (2, 3) else self._moved(node, 1.5)
                return Node("power", base, data=np.array(p, object))
            case "rows":
                return Node(rng.choice(["sum", "logsumexp"]), self._taken((2, 2), node))
            case "where":
                test = self._moved(node, rng.choice([-9, 0, 9, 9], node.shape) * self.radius)
                return Node("where", test, self._taken(node.shape), self._taken(node.shape))
            case "twins":
                twice = self._taken((2, 2), self._beside(node))
                name = rng.choice(["abs", "relu", "max", "sort"])
                return Node("join", Node(name, twice), Node(name, self._taken((1, 2), twice)))
        name = rng.choice(ANYWHERE + POSITIVE)
        return Node(name, self._moved(node, 0.75) if name in POSITIVE else node)

    def _constraints(self):
        rng = self.rng
        count = rng.choice([0, 0, 1, 2])
        matrix = rng.integers(-1, 2, (count, len(self.centre))) * 3
        levels = np.array([float(row @ self.centre) for row in matrix.astype(object)])
        below, beyond = rng.choice([0, 0, 0.3, np.inf, np.inf], (2, count)) * self.radius
        rows, columns = np.nonzero(matrix)
        entries = matrix[rows, columns].astype(float)
        return Constraints(rows, columns, entries, levels - below, levels + beyond)
