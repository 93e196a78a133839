"""`search` against HiGHS on functions from applied fields: `python -m benchmarks.applied [FOLDER]`.

The functions are a folder's `graph` files, which must have no descent, or else fourteen that are
generated. Four held-out families follow. Each is `weight * gain - loss`, and is run as it is and
with the weight lowered under its threshold. Times are CPU seconds, and ours include making and
checking the certificate.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import sat2stat
from benchmarks import held_out_applied
from benchmarks.cpu_time import cpu_timed
from benchmarks.support import unsatisfiable
from sat2stat.suites import applied
from solvers.engines import milp
from solvers.engines.farkas import rounded_descent
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import NEVER
from stationarity.problems.problem_file import problem_from_document, problem_text

ABOVE = 1.03  # times the threshold, for the functions that are built here
SIZES = {
    "lyapunov": (6, 12),
    "max-affine": (6, 10),
    "complementarity": (5, 10),
    "sparse-recovery": (6, 10),
    "sparsest-cut": (10, 16),
}
STEP_SECONDS, THRESHOLD_SECONDS = 2, 12  # for the search for a threshold, which is not timed


class Case(NamedTuple):
    name: str
    weighted: Callable  # the problem, for a weight
    weight: Fraction | None = None  # one without descent
    threshold: float | None = None


def of_problem(name, problem):
    """The weight is a factor on the convex terms: on those with fractions, if there are any."""
    document = json.loads(problem_text(problem))
    output = {term: Fraction(value) for term, value in document["output"].items()}
    convex = [node["name"] for node in document["nodes"] if output.get(node["name"], 0) > 0]
    gain = [term for term in convex if output[term].denominator > 1] or convex

    def weighted(weight):
        terms = {term: str(c * weight if term in gain else c) for term, c in output.items()}
        return problem_from_document(document | {"output": terms})

    return Case(name, weighted, weight=Fraction(1))


def of_sides(name, gain, loss, threshold=None):
    return Case(name, lambda weight: (weight * gain - loss).at(), threshold=threshold)


def from_folder(folder):
    for path in sorted(folder.glob("*.json*")):
        yield of_problem(path.name.partition(".")[0], sat2stat.load_problem(path))


def generated(seed):
    for size in (12, 20):
        (A, radii), x = applied.centre_and_radii(size, Random(seed)), sat2stat.variables(size)
        yield of_sides(f"interval-matrix-{size}", abs(A @ x).max(), radii @ abs(x))
    for family, sizes in SIZES.items():
        for size in sizes:
            yield of_sides(f"{family}-{size}", *applied.SIDES[family][0](size, Random(seed)))
    for size in (16, 30):
        formula = unsatisfiable(size, seed + 1)[-1]
        yield of_problem(f"dc-{size}", sat2stat.reduce(formula, "dc").problem)


def held_out(seed):
    for family, (_, sizes) in held_out_applied.FAMILIES.items():
        for size in sizes:
            yield of_sides(f"{family}-{size}", *held_out_applied.parts(family, size, seed))


def rounded(weight):
    return Fraction(f"{float(weight):.4g}")


def threshold_of(weighted):
    """A weight under which there is surely descent, and whether 0.4% more is shown to have none."""
    bare, once = weighted(0), weighted(1)
    best, step, is_tight, stop = 0, 0.25, False, time.monotonic() + THRESHOLD_SECONDS
    while step > 0.002 and time.monotonic() < stop:
        result = sat2stat.test(weighted(rounded(best * (1 + step))), timeout=STEP_SECONDS)
        if (d := result.direction) is None:
            step, is_tight = step / 4, result.verdict == "stationary"
        else:
            best = bare.value(d) / (bare.value(d) - once.value(d))
    return float(best), is_tight and step <= 0.002


def by_search(problem):
    result = sat2stat.test(problem, certificate=True, timeout=None)
    if not result.certified:
        return None
    assert sat2stat.check_certificate(problem, result.certificate)
    return result.verdict


def by_highs(problem):
    """Big-M with binaries only for concave kinks. Its "stationary" is taken on trust."""
    milp._NONZEROS_IN_PROCESS = math.inf  # so that HiGHS is not charged for starting Python
    model, _ = normalise(problem.local_model(), NEVER)
    value, guess = milp.minimise(model, NEVER)
    if rounded_descent(model, model.variables(), np.array(guess)) is not None:
        return "not-stationary"
    return "stationary" if value >= -milp.NEGATIVE else None


def race(problem, expected, limit):
    """Our seconds and HiGHS's, inf for no right answer, and our verdict."""
    ours, verdict = cpu_timed(limit, by_search, problem)
    assert None in (verdict, expected) or verdict == expected, "a wrong verdict"
    theirs, claim = cpu_timed(limit, by_highs, problem)
    is_right = claim is not None and claim == (expected or verdict or claim)
    return ours if verdict else math.inf, theirs if is_right else math.inf, verdict


def run(title, cases, options):
    labels = ["as it is", *(f"lowered by {percent}%" for percent in options.lowered)]
    print(f"\n{title}: our seconds / HiGHS's\n{'':24}" + "".join(f"{t:>18}" for t in labels))
    columns = [{} for _ in labels]
    for name, weighted, weight, known in cases:
        if options.only not in name:
            continue
        threshold, is_tight = known, True
        if threshold is None and (options.lowered or weight is None):
            threshold, is_tight = threshold_of(weighted)
        runs = [
            (weight or rounded(ABOVE * threshold), "stationary" if weight or is_tight else None)
        ]
        runs += [(rounded(threshold * (1 - p / 100)), "not-stationary") for p in options.lowered]
        print(f"{name:24}", end="")
        notes = [] if is_tight else ["the threshold may be higher"]
        for column, (chosen, expected) in zip(columns, runs, strict=True):
            ours, theirs, verdict = race(weighted(chosen), expected, options.limit)
            column[name] = ours, theirs
            notes += (
                ["has descent as it is"] if not expected and verdict == "not-stationary" else []
            )
            print(f"{ours:.2f} / {theirs:.2f}".replace("inf", "-").rjust(18), end="", flush=True)
        print("", *(f"({note})" for note in notes))
    for label, column in zip(labels, columns, strict=True):
        if column:
            print(f"{label}: {summary(column, options.limit)}")


def summary(times, limit):
    ours, theirs = (sum(map(math.isfinite, side)) for side in zip(*times.values(), strict=True))
    lead = geometric_mean(min(peer, limit) / min(own, limit) for own, peer in times.values())
    behind = ", ".join(name for name, (own, peer) in times.items() if own > peer) or "none"
    return f"{ours} of {len(times)} decided (HiGHS {theirs}); lead {lead:.1f}x; behind on {behind}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=15, help="CPU seconds for each run")
    parser.add_argument("--lowered", type=int, nargs="*", default=[1, 15], metavar="PERCENT")
    parser.add_argument("--only", default="", help="a part of the functions' names")
    parser.add_argument("--no-held-out", action="store_true")
    options = parser.parse_args()
    if options.folder and not any(options.folder.glob("*.json*")):
        parser.error(f"{options.folder} holds no problem files")
    cases = from_folder(options.folder) if options.folder else generated(options.seed)
    run("Applied functions", cases, options)
    if not options.no_held_out:
        run("Held-out families", held_out(options.seed), options)


if __name__ == "__main__":
    main()
