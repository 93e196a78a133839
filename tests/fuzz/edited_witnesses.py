"""Does any edited file crash a reader, hang it, or prove something false?

    python -m tests.fuzz.edited_witnesses COUNT [--first SEED] [--only KIND ...]

An edit of a file changes its arrays, headers, types, shapes or sizes. A forgery changes a proof or
its function, and then claims the most that the checker allows. Whatever is accepted is judged by
something independent: a known slope, a function's values, or another program's forward pass.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import chdir
from dataclasses import replace
from functools import cache

import numpy as np

import sat2stat
from stationarity.exact.check import Invalid
from stationarity.files.archive import read_arrays
from stationarity.functions.function import Function
from stationarity.near.check.arguments import matrix_rows
from stationarity.near.check.claims import Centre, distance_bound, improvement
from stationarity.networks.check.witness import DeepWitness
from stationarity.networks.models.deep import training_loss
from stationarity.networks.models.losses import loss_from
from tests.fuzz import known_slopes as known
from tests.fuzz.edited_inputs import boxes_or_rays, onnx_graph, point_file, state_dict
from tests.fuzz.file_edits import (
    nudged,
    write_edited,
)
from tests.fuzz.known_slopes import exact
from tests.stationarity.networks.chains import chain

PATIENCE = 5  # CPU seconds for one small file
FAILURES = ("FALSE", "CRASH", "HANG")
CORNER = (0.5, -0.25)
SUBJECTS = [
    *((known.Plane(name, CORNER, (0.125, 0.0)), CORNER, None) for name in known.PLANE_FORMULAS),
    (known.Plane("abs", CORNER, (3.0, 0.0)), CORNER, [(0.5, None), (None, None)]),
    (known.Plane("outweighed", CORNER, (0.0, -5.0)), CORNER, [(None, None), (-1, -0.25)]),
    (known.Round("cone", (1.0, 2.0, 3.0)), (1.0, 2.0, 3.0), None),
    (known.Round("ring", (0.0, 0.0)), (0.6, 0.8), None),
]


def _graph(subject):
    y = sat2stat.variables(len(subject.corner))
    return Function(y.variables, subject(y).node)


@cache
def _near_case(index):
    subject, x, bounds = SUBJECTS[index]
    witness = sat2stat.certify(_graph(subject), np.add(x, 1e-9), 1e-6, 1e-3, bounds).witness
    sat2stat.save_function(_graph(subject), "f.npz", x=witness.x, bounds=bounds)
    sat2stat.save_certificate(witness, "w.npz")
    return subject, witness, {name: read_arrays(name) for name in ("f.npz", "w.npz")}


def _holds(subject, witness):
    x, point, rows = exact(witness.x), exact(witness.point), witness.constraints
    epsilon, delta, rows = (
        *exact([witness.epsilon, witness.delta]),
        known.inequalities(rows, len(x)),
    )
    if witness.verdict == "near-stationary":
        return subject.least_slope_sq(x, delta, rows) <= epsilon**2
    fall, square = subject(x, exact) - subject(point, exact), (point - x) @ (point - x)
    is_feasible = all(a @ point <= b for a, b in rows)
    return is_feasible and square >= delta**2 and fall >= 0 and fall**2 >= epsilon**2 * square


def _with_other_numbers(function, witness, rng):
    point = nudged(witness.point, rng) if rng.random() < 0.4 else witness.point
    x, radius = rng.choice([point, witness.x]), rng.choice([1e-300, 1e-12, 1e-6, 1e-3, 0.5])
    slopes = {}
    for node, place in function.kinks.items():
        given = witness.slopes.get(place, np.zeros(node.arguments[0].shape))
        slopes[place] = np.array(nudged(given, rng, (0, 0.3, 2)))
    return replace(witness, x=x, point=point, radius=radius, slopes=slopes)


def _bound(function, witness):
    centre = Centre(function, witness.constraints, witness.point)
    return centre.bound(witness.radius, witness.slopes, witness.multipliers, witness.frozen)


def _boldest(function, witness):
    """With the strongest claim that the checker measures for its numbers."""
    if witness.verdict == "improvable":
        found = improvement(function, witness.constraints, witness.x, witness.point)
    else:
        distance = distance_bound(witness.x, witness.point, witness.radius)
        found = _bound(function, witness).epsilon, distance
    epsilon, delta = (max(size, 0.0) for size in found)
    return replace(witness, function=function.digest, epsilon=epsilon, delta=delta)


def forged_proof(rng):
    subject, witness, _ = _near_case(rng.randrange(len(SUBJECTS)))
    witness, is_plane = _with_other_numbers(_graph(subject), witness, rng), hasattr(subject, "tilt")
    if is_plane and rng.random() < 0.3:
        row = np.array([rng.choice([-2.0, 0, 1, 3]), rng.choice([-1.0, 1])])
        level = row @ CORNER + rng.choice([0, 0, 1e-7, 1])
        rows = matrix_rows([row], rng.choice([None, level, level - 1]), level, 2)
        witness = replace(witness, constraints=rows, multipliers=nudged([0], rng, (0.3, 2)))
    if is_plane and rng.random() < 0.7:  # a tilt makes the wrong slopes look perfect
        witness = replace(witness, verdict="near-stationary", frozen=None)
        residual = _bound(_graph(subject), witness).residual
        subject = replace(subject, tilt=tuple(subject.tilt - residual))
    witness = _boldest(function := _graph(subject), witness)
    return _holds(subject, witness) if sat2stat.check_certificate(function, witness) else None


def near_files(rng):
    subject, _, archives = _near_case(rng.randrange(len(SUBJECTS)))
    for name, arrays in archives.items():
        np.savez(name, **arrays)
    write_edited(name := rng.choice(list(archives)), archives[name], rng)
    stored, witness = sat2stat.load_function("f.npz"), sat2stat.load_certificate("w.npz")
    function = rng.choice([stored, stored.function])
    if name == "f.npz" and stored.function.dimension == len(witness.x):
        improvable = replace(witness, function=stored.function.digest, verdict="improvable")
        sat2stat.check_certificate(function, improvable)  # this evaluates the edited graph
    if not sat2stat.check_certificate(function, witness):
        return None
    y = nudged(subject.corner, rng, [1])
    return np.isclose(stored.function(y), subject(y)) and _holds(subject, witness)


CHAIN = chain([[[1.0]]] * 3)


@cache
def _deep_case(loss):
    options = {"loss": loss, "loss_reduction": "sum", "weight_decay": 0}
    witness = sat2stat.certify_network(CHAIN, [[1.0], [2.0]], [1.0, 2.0], **options).witness
    sat2stat.save_certificate(witness, "w.npz")
    return witness, read_arrays("w.npz")


def _deep_outcome(witness):
    if not sat2stat.check_certificate(CHAIN, witness):
        return None
    epsilon, delta = exact([witness.epsilon, witness.delta])
    return known.least_chain_slope_sq([1, 1, 1], delta, witness.objective) <= epsilon**2


def forged_deep_proof(rng):
    witness, _ = _deep_case("l1")
    objective = replace(
        witness.objective,
        y=nudged(witness.objective.y, rng, (0, 1e-7, 0.3, 2)),
        loss=loss_from(rng.choice(list(known.LOSS_SLOPES))),
        reduction=rng.choice(["sum", "mean"]),
        weight_decay=rng.choice([0, 0.1, 4]),
        l1_penalty=rng.choice([0, 0.1, 4]),
        sample_weight=rng.choice([None, np.array([0.3, 2.0])]),
    )
    function = training_loss(CHAIN, objective)
    proof = _with_other_numbers(function, replace(witness.proof, slopes={}), rng)
    return _deep_outcome(DeepWitness(objective, _boldest(function, proof)))


def deep_witness_file(rng):
    write_edited("w.npz", _deep_case(rng.choice(["l1", "mse"]))[1], rng)
    return _deep_outcome(sat2stat.load_certificate("w.npz"))


_TRIALS = [forged_proof, near_files, forged_deep_proof, deep_witness_file]
_TRIALS += [point_file, state_dict, onnx_graph, boxes_or_rays]
KINDS = {kind.__name__: kind for kind in _TRIALS}


class Hang(BaseException):
    """No reader catches this."""


def _interrupt(*_):
    raise Hang


def trial(kind, seed):
    """What became of one edit. It writes into the current folder."""
    before = signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, PATIENCE)
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = KINDS[kind](random.Random(seed))
    except sat2stat.InputError:
        return "refused"
    except Invalid:  # a forgery for which the checker measures nothing
        return "invalid"
    except (Exception, Hang) as error:
        print(f"{kind} {seed}:", *traceback.format_exception(error, limit=-3), file=sys.stderr)
        return "HANG" if isinstance(error, Hang) else "CRASH"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    return "invalid" if outcome is None else "accepted and true" if outcome else "FALSE"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, help="of each kind")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for kind in options.only:
            started, seeds = (
                time.process_time(),
                range(options.first, options.first + options.count),
            )
            outcomes = {seed: trial(kind, seed) for seed in seeds}
            failures = {seed: found for seed, found in outcomes.items() if found in FAILURES}
            seconds, failed = time.process_time() - started, failed or bool(failures)
            print(f"{kind}: {dict(Counter(outcomes.values()))} in {seconds:.0f} CPU s", flush=True)
            if failures:
                print("  failures:", failures)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
