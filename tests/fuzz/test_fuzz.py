"""No input gives a traceback, and no damaged certificate proves a false claim."""

import json
import os
import random
import shutil
import warnings
from itertools import product
from pathlib import Path

import pytest

import sat2stat
from reductions.validation.checkpoint import read_campaigns
from sat2stat.bench.testers import testers_from as read_testers
from sat2stat.manifest import read_manifest
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.exact.solver_output import direction_in, read_source
from stationarity.files.tables import load_data
from stationarity.near.check.argument_files import read_named
from stationarity.networks.models.training import read_model
from stationarity.problems.problem_file import problem_from_document
from tests.fuzz import route_alone
from tests.fuzz.differential import run_case
from tests.fuzz.file_edits import damaged, mutated
from tests.support import DATA, certified, exact, reference_cases, reference_problem

STORED = DATA / "stored"
ROUNDS = int(os.environ.get("SAT2STAT_FUZZ_ROUNDS", "150"))


@pytest.mark.parametrize("path", sorted(STORED.glob("problem-*.json")), ids=lambda path: path.stem)
def test_problem_fields(path):
    rng, original = random.Random(0), json.loads(path.read_text())
    refused = 0
    for _ in range(ROUNDS):
        try:
            problem = problem_from_document(mutated(original, rng))
        except sat2stat.InputError:
            refused += 1
        else:
            # The recorded question may be damaged too, which only refuses asking it.
            assert certified(problem, notion="frechet", eps=0).certified
    assert 0 < refused < ROUNDS


@pytest.mark.parametrize("notion", ["frechet", "clarke", "limiting"])
def test_checker_accepts_only_true_claims(notion):
    rng, cases, accepted = random.Random(0), reference_cases("abs_linear"), 0
    for case in cases[::3]:
        certified(reference_problem(case), notion=notion, distance=True)
        original = json.loads(Path("certificate.json").read_text())
        alike = [other for other in cases if len(other["a"]) == len(case["a"])]
        for _ in range(ROUNDS // 3):
            document, target = mutated(original, rng), rng.choice([case, case, rng.choice(alike)])
            try:
                certificate = certificate_from_document(
                    rng.choice([document, mutated(document, rng)])
                )
            except sat2stat.InputError:
                continue
            if sat2stat.check_certificate(reference_problem(target), certificate):
                claim, accepted = certificate.claim, accepted + 1
                truth = exact(target[f"{claim.notion}_sq"])
                assert claim.lower_sq <= truth <= claim.upper_sq
                assert claim.verdict in (
                    "unknown",
                    "stationary" if truth <= claim.eps**2 else "not-stationary",
                )
    assert accepted


def test_cuts_alone_agrees_with_enumeration():
    seeds = [*range(60), 10216, 10736]  # in the last two, a weight of the gauge underflows
    outcomes = [route_alone.compare("cuts", seed) for seed in seeds]
    assert [why for kind, why in outcomes if kind == "DISAGREEMENT"] == []
    assert {*product(route_alone.KINDS, ("stationary", "not-stationary"))} <= {*outcomes}


def read_suite(path):
    shutil.copy(path, "manifest.json")
    read_manifest(".")


def read_unfinished(path):
    shutil.copy(STORED / "unfinished-2/manifest.json", "manifest.json")
    shutil.copy(path, "manifest.progress.jsonl")
    read_manifest(".")


READERS = {
    "formula.cnf": sat2stat.read_dimacs,
    "graph.col": sat2stat.convex.read_graph,
    "data.csv": load_data,
    "direction.txt": lambda path: direction_in(read_source(path), 3),
    "problem-graph.json": sat2stat.load_problem,
    "certificate-frechet.json": lambda path: sat2stat.check_certificate(
        STORED / "function.json", path
    ),
    "network.npz": read_model,
    "network.onnx": read_model,
    "deep-network.onnx": read_model,
    "network.safetensors": read_model,
    "witness.npz": lambda path: sat2stat.check_certificate(STORED / "network.npz", path),
    "deep-witness.npz": lambda path: sat2stat.check_certificate(STORED / "deep-network.npz", path),
    "near-function.npz": sat2stat.load_function,
    "near-witness.npz": sat2stat.load_certificate,
    "point.npy": lambda path: read_named(path, "x"),
    "point.csv": lambda path: read_named(path, "x"),
    "suite/manifest.json": read_suite,
    "unfinished-2/manifest.progress.jsonl": read_unfinished,
    "campaign.json": lambda path: read_campaigns(Path(path)),
    "mpec.json": sat2stat.load_problem,
    "certificate-penalty.json": lambda path: sat2stat.check_certificate(STORED / "mpec.json", path),
    "certificate-cuts.json": lambda path: sat2stat.check_certificate(STORED / "cuts.json", path),
    "results.jsonl": sat2stat.write_report,
    "results-3.jsonl": sat2stat.write_report,
    "testers.toml": lambda path: read_testers([path]),
}


@pytest.mark.parametrize("name", READERS)
def test_damaged_bytes(name):
    rng, content, refused = random.Random(0), (STORED / name).read_bytes(), 0
    path = f"damaged{Path(name).suffix}"
    for _ in range(ROUNDS):
        Path(path).write_bytes(damaged(content, rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                READERS[name](path)
        except sat2stat.InputError:
            refused += 1
    assert refused


MATRIX_MARKET = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 1\n2 1 -1.5\n2 2 2\n"
INSTANCES = [
    ("stable-set", 2, "g.col", "p edge 4 3\ne 1 2\ne 2 3\ne 2 4\n"),
    ("stable-set", 2, "g.gr", "p td 4 3\n1 2\n2 3\n2 4\n"),
    ("clique", 3, "g.csv", "source,target\n0,1\n1,2\n2,0\n2,3\n"),
    ("max-cut", 3, "g.txt", "4 3\n1 2 1\n2 3 -2\n2 4 3\n"),
    ("partition", None, "n.txt", "# weights\n3 1 4, 2\n"),
    ("copositivity", None, "m.mtx", MATRIX_MARKET),
    ("p-matrix", None, "m.csv", "a,b\n2,-1\n1/2,3\n"),
    ("interval-matrix", None, "m.txt", "2 0 0.5 1\n0 2 1 0.5\n"),
    ("null-space", 1, "m.txt", "1 1 0\n0 1 1\n"),
]


@pytest.mark.parametrize(("source", "k", "name", "text"), INSTANCES)
def test_damaged_instances_are_refused_or_agree_with_the_oracle(source, k, name, text):
    rng, outcomes = random.Random(0), set()
    for _ in range(ROUNDS // 3):
        Path(name).write_bytes(damaged(text.encode(), rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                (row,) = sat2stat.validate(name, source=source, k=k, timeout=2)
        except sat2stat.InputError:
            outcomes.add("refused")
        else:
            assert not row.faults
            outcomes.add(row.agree)
    assert {"refused", True} <= outcomes <= {"refused", True, None}


def test_slice_of_the_differential_run():
    assert {run_case(seed) for seed in range(120)} == {
        f"{kind} {verdict}"
        for kind in ("formula", "function")
        for verdict in ("stationary", "not-stationary")
    }
