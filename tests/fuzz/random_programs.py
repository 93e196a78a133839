"""Are verdicts on programs right? `python -m tests.fuzz.random_programs COUNT [--seed S]`

Each seed gives one program with complementarity constraints (an MPEC), judged by solving all its
branch programs with z3, and one function of polynomials and kinks, judged by exact difference
quotients. Both checkers must accept each certificate. Then it is shown to them with a changed
problem, for which the oracle finds its claim false, and both must reject it.
"""

import argparse
import json
import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np
import z3

import sat2stat
from sat2stat.referee import check as referee
from stationarity.problems.problem_file import problem_text
from tests.fuzz import edited_certificates as edits

STEP = Fraction(1, 2**100)  # far below the distance to any kink that misses the point


def dot(a, b):
    return sum(p * q for p, q in zip(a, b, strict=True))


@dataclass(frozen=True)
class Quadratic:
    """value + slope.d + curve d[i] d[j], where d is the step from the point."""

    value: int
    slope: tuple[int, ...]
    curve: int = 0
    i: int = 0
    j: int = 0

    def __call__(self, d):
        affine = self.value + dot(self.slope, d)
        return affine + self.curve * d[self.i] * d[self.j] if self.curve else affine

    def moved(self, d):
        slope = list(self.slope)
        slope[self.i] += self.curve * d[self.j]
        slope[self.j] += self.curve * d[self.i]
        return replace(self, value=self(d), slope=tuple(slope))


@dataclass(frozen=True)
class Mpec:
    """Minimise the objective where each of `below` is <= 0, each of `zero` is 0, and the smaller
    side of each pair is 0."""

    point: tuple[int, ...]
    objective: Quadratic
    below: tuple[Quadratic, ...]
    zero: tuple[Quadratic, ...]
    pairs: tuple[tuple[Quadratic, Quadratic], ...]

    def problem(self):
        x = sat2stat.variables(len(self.point))
        d = [x[i] - p for i, p in enumerate(self.point)]
        constraints = [g(d) <= 0 for g in self.below] + [h(d) == 0 for h in self.zero]
        constraints += [sat2stat.minimum(g(d), h(d)) == 0 for g, h in self.pairs]
        return self.objective(d).at(self.point, constraints=constraints)

    def is_curved(self):
        sides = [side for pair in self.pairs for side in pair]
        return any(g.curve for g in [*self.below, *self.zero, *sides])

    def descends(self, notion):
        """Whether some linearised branch program has a direction that refutes the notion."""
        d, solver = z3.RealVector("d", len(self.point)), z3.SolverFor("QF_LRA")
        slope = dot(self.objective.slope, d)
        solver.add([slope <= 0, z3.Or([e != 0 for e in d])] if notion == "sharp" else slope < 0)
        solver.add([dot(g.slope, d) <= 0 for g in self.below if not g.value])
        solver.add([dot(h.slope, d) == 0 for h in self.zero])
        choices = [
            [
                z3.And(dot(g.slope, d) == 0, bool(h.value) or dot(h.slope, d) >= 0)
                for g, h in (pair, pair[::-1])
                if not g.value
            ]
            for pair in self.pairs
        ]
        return any(solver.check(*branch) == z3.sat for branch in product(*choices))

    def is_tangent(self, direction):
        """Whether a tiny step, in nearly this direction, is feasible. None if z3 gives up."""
        size, solver = max(map(abs, direction)), z3.SolverFor("QF_NRA")
        errors = z3.RealVector("e", len(direction))
        d = [(z3.RealVal(v / size) + e) / 10**12 for v, e in zip(direction, errors, strict=True)]
        solver.set(timeout=500)
        solver.add([z3.And(e * 10**4 <= 1, e * 10**4 >= -1) for e in errors])
        solver.add([g(d) <= 0 for g in self.below] + [h(d) == 0 for h in self.zero])
        solver.add([z3.And(g(d) >= 0, h(d) >= 0) for g, h in self.pairs])
        solver.add([z3.Or(g(d) == 0, h(d) == 0) for g, h in self.pairs])
        return {"sat": True, "unsat": False}.get(str(solver.check()))

    def moved(self, d):
        """The same program at another point, or None if that is infeasible."""
        parts = [[self.objective], self.below, self.zero, *self.pairs]
        (objective,), below, zero, *pairs = (tuple(g.moved(d) for g in part) for part in parts)
        excess = [g.value for g in below] + [abs(h.value) for h in zero]
        excess += [abs(min(g.value, h.value)) for g, h in pairs]
        point = tuple(p + step for p, step in zip(self.point, d, strict=True))
        return Mpec(point, objective, below, zero, tuple(pairs)) if max(excess) <= 0 else None

    def changed(self, rng):
        """Another objective, a constraint less or more, or a constraint with another slope."""
        other = random_quadratic(rng, len(self.point), 0)
        yield replace(self, objective=other)
        yield replace(self, pairs=self.pairs[1:])
        yield replace(self, below=(*self.below[1:], other))
        yield replace(self, zero=(replace(self.objective, value=0), *self.zero))


def random_quadratic(rng, n, curved, value=0):
    slope = tuple(rng.choice([-2, -1, 0, 0, 0, 1, 1, 2]) for _ in range(n))
    curve = rng.choice([-1, 1]) * (rng.random() < curved)
    return Quadratic(value, slope, curve, rng.randrange(n), rng.randrange(n))


def random_mpec(rng):
    n, curved = rng.randint(2, 5), rng.choice([0, 0, 0.4])

    def some(most, *values):
        count = rng.randint(0, most)
        return tuple(random_quadratic(rng, n, curved, rng.choice(values)) for _ in range(count))

    def pair():
        values = rng.choice([(0, 0), (0, 0), (0, 0), (0, 1), (2, 0)])
        return tuple(random_quadratic(rng, n, curved, value) for value in values)

    below, zero = some(2, 0, 0, -1), some(n // 3, 0)
    pairs = tuple(pair() for _ in range(rng.randint(1, n - 1)))
    objective = random_quadratic(rng, n, 0.7, 3)
    if rng.random() < 0.6:  # multipliers of mixed signs, as at the points where solvers stop
        sides = [side.slope for pair in pairs for side in pair]
        slope = np.array([rng.choice([-1, 0, 1, 1, 2]) for _ in sides]) @ sides
        objective = replace(objective, slope=tuple(slope.tolist()))
    return Mpec(tuple(rng.randint(-1, 2) for _ in range(n)), objective, below, zero, pairs)


def outcomes(problem, certificate):
    texts = json.dumps(problem), json.dumps(certificate)
    return {edits.package_outcome(*texts), edits.referee_outcome(*texts)}


def document(problem):
    return json.loads(problem_text(problem))


def entries(vector, n):
    return [Fraction(vector.get(str(i), 0)) for i in range(n)]


def judge_mpec(seed):
    """The names of what was confirmed. A disagreement is an AssertionError."""
    rng = random.Random(seed)
    mpec = random_mpec(rng)
    problem = document(mpec.problem())
    for notion in ("frechet", "sharp"):
        certificate = edits.certificate_of(problem, notion=notion)
        verdict = certificate["claim"]["verdict"] if certificate else "unknown"
        assert (verdict != "stationary") == mpec.descends(notion), (notion, verdict)
        assert verdict != "unknown" or mpec.is_curved(), notion
        yield f"mpec {notion} {verdict}"
        if verdict == "unknown":
            continue
        assert outcomes(problem, certificate) == {"valid"}, notion
        if verdict == "not-stationary" and mpec.is_curved():
            is_tangent = mpec.is_tangent(direction_of(certificate))
            assert is_tangent is not False, notion
            yield "mpec tangent" if is_tangent else "mpec tangent, z3 gave up"
        for other in mpec.changed(rng):
            if other.descends(notion) == (verdict == "stationary"):
                assert "valid" not in outcomes(document(other.problem()), certificate), other
                yield "mpec forgery"
        step = [rng.choice([-1, 0, 0, 1]) for _ in mpec.point]
        if not (other := mpec.moved(step)) or other.descends(notion) == (verdict == "stationary"):
            point = np.add(mpec.point, step).tolist()
            assert "valid" not in outcomes(problem | {"point": point}, certificate), point
            yield "mpec forgery"


def direction_of(certificate):
    (direction,) = certificate["lower"].get("directions") or [certificate["lower"]["direction"]]
    return entries(direction, certificate["dimension"])


OPERATIONS = {
    "abs": abs,
    "relu": lambda z: max(z, 0),
    "max": max,
    "min": min,
    "product": lambda pair: pair[0] * pair[1],
    "quotient": lambda pair: pair[0] / pair[1] if pair[1] else math.nan,  # if it is unused
    "power": lambda pair: pair[0] ** pair[1],
}


def evaluate(problem, x):
    """The value of every name and of the output, from the file alone."""
    values = {"1": Fraction(1)} | dict(zip(problem["variables"], map(Fraction, x), strict=True))

    def value(terms):
        if isinstance(terms, dict):
            return sum((Fraction(c) * values[name] for name, c in terms.items()), Fraction(0))
        return [*map(value, terms)] if isinstance(terms, list) else terms

    for node in problem["nodes"]:
        (key,) = node.keys() - {"name"}
        values[node["name"]] = OPERATIONS[key](value(node[key]))
    return values | {"output": value(problem["output"])}


def random_function(rng):
    """Two variables. Most kinks pass through the point, and many touch one another there."""
    problem = {"kind": "program", "variables": ["x", "y"], "nodes": [], "output": {}}
    problem["point"] = rng.choice([[0, 0], [0, 0], [1, 0], [1, -1], ["1/2", 2]])

    def form(value, size):
        values = evaluate(problem, problem["point"])
        names = [name for name in values if name not in ("1", "output")]
        terms = {s: rng.choice([-1, -1, 1, 1, 2]) for s in rng.sample(names, min(size, len(names)))}
        return terms | {"1": str(value - sum(c * values[s] for s, c in terms.items()))}

    def argument(values=(0, 0, 0, 0, 1, -1)):
        return form(rng.choice(values), rng.randint(1, 2))

    for k in range(rng.randint(2, 6)):
        key = rng.choices([*OPERATIONS], [5, 1, 1, 1, 3, 1, 2])[0]
        if key in ("abs", "relu"):
            arguments = argument()
        elif key == "power":
            arguments = [argument(), rng.choice([2, 2, 3])]
        else:
            arguments = [argument(), argument([1, -2]) if key == "quotient" else argument()]
            arguments += [argument()] * (key in ("max", "min") and rng.random() < 0.4)
        problem["nodes"].append({"name": f"t{k}", key: arguments})
    problem["output"] = form(0, rng.randint(2, 6))
    return problem


def quotient(problem, x, d, step=STEP):
    """The limit of the difference quotient, whose denominator is small."""
    ahead = [p + step * v for p, v in zip(x, d, strict=True)]
    rise = evaluate(problem, ahead)["output"] - evaluate(problem, x)["output"]
    return (rise / step).limit_denominator(10**9)


def gradients_nearby(problem, x):
    """Limits of gradients along parabolas, which reach the slivers between kinks that touch."""
    for (a, b), bend in product(product([-1, 0, 1], repeat=2), [-0.71, -0.13, 0.13, 0.71]):
        if a or b:
            side = Fraction(bend) * STEP**2
            y = [x[0] + STEP * a - side * b + STEP**4, x[1] + STEP * b + side * a + STEP**5]
            yield [quotient(problem, y, axis, STEP**7) for axis in ([1, 0], [0, 1])]


RING = [d for d in product(range(-3, 4), repeat=2) if 3 in map(abs, d)]


def is_refuted(problem, certificate):
    """Whether difference quotients contradict the certificate."""
    x, claim = [*map(Fraction, problem["point"])], certificate["claim"]
    is_sharp = claim["notion"] == "sharp"
    if claim["notion"] in ("clarke", "limiting"):
        if claim["verdict"] == "stationary":
            return False  # samples cannot show that 0 is no subgradient
        rate = sum(Fraction(part["rate"]) for part in certificate["lower"]["parts"])
        return any(dot(g, direction_of(certificate)) < rate for g in gradients_nearby(problem, x))
    directions = RING if claim["verdict"] == "stationary" else [direction_of(certificate)]
    least = min(quotient(problem, x, d) for d in directions)
    return (least <= 0 if is_sharp else least < 0) == (claim["verdict"] == "stationary")


def judge_function(seed):
    rng = random.Random(seed)
    problem = random_function(rng)
    x = [*map(Fraction, problem["point"])]
    ours = sat2stat.Program(**{k: v for k, v in problem.items() if k != "kind"}).local_model()
    theirs = referee.read_problem(problem)[1]
    for d in rng.sample(RING, 6):
        vector = referee.vector([*map(Fraction, d)])
        assert ours(vector) == theirs(vector) == quotient(problem, x, d), d
    moved = problem | {"point": [str(x[0] + 1), str(x[1])]}
    turned = problem | {"output": {s: str(-Fraction(c)) for s, c in problem["output"].items()}}
    for notion in ("frechet", "sharp", "clarke", "limiting"):
        certificate = edits.certificate_of(problem, notion=notion)
        verdict = certificate["claim"]["verdict"] if certificate else "unknown"
        assert verdict != "unknown" or notion in ("clarke", "limiting")
        yield f"function {notion} {verdict}"
        if verdict == "unknown":
            continue
        assert outcomes(problem, certificate) == {"valid"}, notion
        assert not is_refuted(problem, certificate), notion
        for other in (moved, turned):
            if "valid" not in outcomes(other, certificate):
                yield "function forgery"
            else:
                assert not is_refuted(other, certificate), (notion, other)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter()
    seeds = range(options.seed, options.seed + options.count)
    for seed, judge in product(seeds, (judge_mpec, judge_function)):
        try:
            counts.update(judge(seed))
        except AssertionError as error:
            print(f"{judge.__name__}({seed}): {error}", flush=True)
            counts["disagreements"] += 1
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    return int("disagreements" in counts)


if __name__ == "__main__":
    sys.exit(main())
