"""Try to contradict the near-stationarity checker on random graphs.

    python -m tests.fuzz.random_graphs 20000 [--first SEED]
    python -m tests.fuzz.random_graphs 5000 --mutations

Each bound promises f(y) >= f(c) - eta - gamma |y - c| at the feasible y within its radius. That is
tested by an independent evaluator, at random points and then by climbing from the worst of them.
Random slopes are made good ones by tilting f until their residual vanishes, so bounds are tight.
With --mutations, parts of the rule are broken one at a time, and each must be caught.
"""

import argparse
import inspect
import math
import sys
import textwrap
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
from flint import arb

from solvers.kernel.deadline import NEVER
from solvers.kernel.rational import Q
from stationarity.exact.check import Invalid
from stationarity.functions.function import Function
from stationarity.functions.node import Node
from stationarity.near.check import claims, duplicates, kinks, linearisation
from stationarity.near.check.claims import Centre
from stationarity.near.proving import linearised_proof
from tests.fuzz.graph_values import PRECISION, ball, evaluator
from tests.fuzz.planted_graphs import Planted, constant

SAMPLES, CLIMBS = 10, 6
FROZEN_EVERY = 5  # the exact engine is the slowest part

MUTATIONS = {
    "inf of the adjoint": (kinks.Convex.pull, "weights.lower() >= 0", "weights.upper() >= 0"),
    "sup of the adjoint": (kinks.Convex.pull, "gaps * weights.upper()", "gaps * weights.lower()"),
    "range of a slope": (kinks.AbsOrRelu.admissible, "np.clip(slopes, self.least, 1.0)", "slopes"),
    "sign of a weight": (kinks.Maximum.admissible, "np.maximum(slopes, 0.0)", "slopes"),
    "sum of the weights": (kinks.Maximum.admissible, " / shares.sum(axis=-1)[:, None]", ""),
    "scaling for a norm": (kinks.Norm.admissible, "length(given).upper()", "np.ones(len(rows))"),
    "dual of a p-norm": (kinks.PNorm.admissible, "self.p / (self.p - 1)", "self.p * 9"),
    "tangent of a power": (kinks.SharpPower.offset, "Balls.of(p - 1)", "0.0"),
    "order in a sort": (kinks.Sort.pull, "np.maximum.accumulate(", "("),
    "eta of a sort": (kinks.Sort.pull, "eta = above(", "above("),
    "majorising": (kinks.majorised, "wanted * share", "wanted"),
    "slack": (claims.slack_cost, "return above(", "return 0 * above("),
    "duplicates' arguments": (
        duplicates.ValueNumbering._entries,
        "(*arguments)",
        "(*arguments)[:1]",
    ),
    "spread of the linearisation": (linearisation._kinked, "spread.upper().max()", "0.0"),
    "curvature of the linearisation": (
        linearisation.Linearisation._entry,
        "(gradient - middle).norm_bound()",
        "0.0",
    ),
}


@contextmanager
def mutated(name):
    function, old, new = MUTATIONS[name]
    source, scope = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(old) == 1, f"the code for {name} has changed"
    exec(source.replace(old, new), function.__globals__, scope)
    intact, function.__code__ = function.__code__, scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = intact


def trial(seed):
    """What became of one graph: "refused", "held", "held, also frozen" or "violated"."""
    rng = np.random.default_rng(seed)
    with PRECISION, np.errstate(all="ignore"):
        graph = Planted(rng)
        try:
            centre, bound = _tight_bound(graph, rng)
        except Invalid:
            return "refused"
        promises = [bound]
        if seed % FROZEN_EVERY == 0:
            promises += _frozen_bounds(centre, graph.radius)
        evaluate = evaluator(centre.function)
        if any(_is_violated(graph, evaluate, promise, rng) for promise in promises):
            return "violated"
    return "held, also frozen" if promises[1:] else "held"


def _tight_bound(graph, rng):
    function, constraints = Function(graph.variables, graph.output), graph.constraints
    choices = [-1.5, -1, -0.4, 0, 0, 0, 0.3, 0.7, 1, 1, 2]
    slopes = {
        position: np.array(rng.choice(choices, node.arguments[0].shape))
        for node, position in function.kinks.items()
        if rng.random() < 0.9
    }
    multipliers = rng.choice([-1.0, 0.0, 0.7], len(constraints))
    multipliers[np.isinf(np.where(multipliers > 0, constraints.upper, constraints.lower))] = 0
    centre = Centre(function, constraints, graph.centre)
    bound = centre.bound(graph.radius, slopes, multipliers)
    if rng.random() < 0.8:
        # The tilt comes last in the order of the nodes, so the kinks keep their positions.
        tilt = Node("sum", Node("multiply", graph.variables, constant(bound.residual)))
        function = Function(graph.variables, Node("subtract", graph.output, tilt))
        centre = Centre(function, constraints, graph.centre)
        bound = centre.bound(graph.radius, slopes, multipliers)
    return centre, bound


def _frozen_bounds(centre, radius):
    for eps in 1e-6, 4.0:
        found = linearised_proof(centre, radius, eps, NEVER)
        if found.certificate is not None:
            return [centre.bound(radius, {}, found.multipliers, found.certificate)]
    return []


def _is_violated(graph, evaluate, bound, rng):
    start, size = evaluate(graph.centre), len(graph.centre)

    def margin(unit):
        """f(y) minus what is promised; None if y is out of reach."""
        step = np.array([Q(x) for x in unit * graph.radius], object)
        point, square = graph.centre + step, step @ step
        if square > Q(graph.radius) ** 2 or not _is_feasible(graph.constraints, point):
            return None
        return evaluate(point) - start + arb(bound.eta) + arb(bound.gamma) * ball(square).sqrt()

    worst, least = np.zeros(size), math.inf
    for count in range(SAMPLES + CLIMBS):
        if count < SAMPLES:  # axes and diagonals, which follow kinks and equations, or any way
            unit = rng.integers(-1, 2, size) if count % 3 else rng.normal(size=size)
            unit = unit / (np.linalg.norm(unit) or 1) * rng.choice([0.999, 0.999, 0.5, 0.1, 1e-6])
        else:
            unit = worst * rng.choice([0.5, 1, 2]) + rng.normal(size=size) * 0.3
            unit *= min(1, 0.999 / np.linalg.norm(unit))
        if (found := margin(unit)) is None or not unit.any():
            continue
        if found < 0 or not found.is_finite():
            return True
        if (relative := float(found.mid()) / np.linalg.norm(unit)) < least:
            worst, least = unit, relative
    return False


def _is_feasible(constraints, point):
    levels = [Q(0)] * len(constraints)
    for row, column, entry in zip(
        constraints.rows, constraints.columns, constraints.entries, strict=True
    ):
        levels[row] += Q(entry) * point[column]
    sides = zip(constraints.lower.tolist(), levels, constraints.upper.tolist(), strict=True)
    return all(lower <= level <= upper for lower, level, upper in sides)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--mutations", nargs="*", choices=MUTATIONS)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.mutations is not None:
        missed = 0
        for name in options.mutations or MUTATIONS:
            with mutated(name):
                seed = next((seed for seed in seeds if trial(seed) == "violated"), None)
            print(f"{name}: {'MISSED' if seed is None else f'caught by seed {seed}'}", flush=True)
            missed += seed is None
        return missed
    outcomes = {seed: trial(seed) for seed in seeds}
    violations = [seed for seed, outcome in outcomes.items() if outcome == "violated"]
    print(dict(Counter(outcomes.values())), f"in {time.process_time():.0f} CPU seconds")
    print("violations:", violations or "none")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
