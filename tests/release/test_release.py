"""What a release promises: its names stay, and its files open. Add to these lists; never remove."""

import inspect
import json
import shutil
from fractions import Fraction

import pytest
import typer.main

import sat2stat
from sat2stat.cli import app
from sat2stat.manifest import read_manifest
from tests.support import DATA

STORED = DATA / "stored"
PINNED = json.loads((DATA / "public_names.json").read_text())
# Members that serve the layers below; the manual does not mention them, and they may change.
INTERNAL = {
    "fields",
    "model",
    "local_model",
    "from_model",
    "group_forms",
    "forward",
    "offset",
    "signature",
    "reports",
}
INTERNAL |= {"inner", "inputs", "arrays", "named", "from_bounds", "(builder)", "(cells)"}


def public_names():
    """For each public name, its parameters, attributes, options or JSON fields."""
    names = {}
    for module in (sat2stat, sat2stat.paper, sat2stat.convex):
        for name in module.__all__:
            value, parts = getattr(module, name), []
            is_own = not inspect.isclass(value) or inspect.isfunction(value.__init__)
            if callable(value) and is_own and not isinstance(value, type(sat2stat.Verdict)):
                parts += [f"({p})" for p in inspect.signature(value).parameters if p[0] != "_"]
            if inspect.isclass(value):
                parts += sorted(
                    a for a in vars(value) if a[0] != "_" and not a.endswith("_request")
                )
            names[f"{module.__name__}.{name}"] = [part for part in parts if part not in INTERNAL]
    for name, command in typer.main.get_command(app).commands.items():
        names[f"sat2stat {name}"] = [o for p in command.params for o in p.opts if o[0] == "-"]
    objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
    names["validate --json"] = list(sat2stat.validate(STORED / "formula.cnf")[0].to_json())
    names["test --json"] = list(sat2stat.test(STORED / "problem-two-layer.json").to_json())
    names["network --json"] = list(
        sat2stat.certify_network(STORED / "network.npz", **objective).to_json()
    )
    names["certify --json"] = list(sat2stat.certify(STORED / "near-function.npz").to_json())
    return names


def test_public_names_are_pinned():
    current = public_names()
    assert current.keys() == PINNED.keys()
    for name, parts in PINNED.items():
        assert [part for part in current[name] if part in parts] == parts, name


def test_generate_takes_its_families_options_by_keyword():
    options = {"ratio": 3, "width": 4}
    (entry,) = sat2stat.generate("ksat", "a", sizes=[5], seeds=1, margin=None, **options)
    assert options.items() <= entry.options.items()
    (entry,) = sat2stat.generate("zonotope", "b", sizes=[2], seeds=1, ratio=None, margin=0.25)
    assert entry.options["margin"] == 0.25


@pytest.mark.parametrize(
    ("kind", "distance_sq"),
    [
        ("abs-linear", float("inf")),
        ("abs-normal", 0),
        ("max-min", float("inf")),
        ("nnt", float("inf")),
        ("plt", 0),
        ("two-layer", 0),
        ("graph", 1),
    ],
)
def test_stored_problems(kind, distance_sq):
    problem = sat2stat.load_problem(STORED / f"problem-{kind}.json")
    assert (problem.kind, sat2stat.test(problem, distance=True).distance_sq) == (kind, distance_sq)


@pytest.mark.parametrize(
    ("problem", "certificate"),
    [
        ("function.json", "certificate-frechet.json"),
        ("function.json", "certificate-clarke.json"),
        ("function.json", "certificate-limiting.json"),
        ("cases.json", "certificate-cases.json"),
        ("secant.json", "certificate-secant.json"),
        ("refuted.json", "certificate-refuted.json"),
        ("network.npz", "witness.npz"),
        ("deep-network.npz", "deep-witness.npz"),
        ("near-function.npz", "near-witness.npz"),
    ],
)
def test_stored_certificates(problem, certificate):
    assert sat2stat.check_certificate(STORED / problem, STORED / certificate)


def test_stored_function():
    stored = sat2stat.load_function(STORED / "near-function.npz")
    assert stored.function(stored.x) == pytest.approx(4 / 9 + 1 + 1 / 6)
    assert sat2stat.check_certificate(stored, STORED / "near-improvable.npz", x=[1, 1 / 3, 1])


@pytest.mark.filterwarnings("ignore:.*are unknown")
def test_stored_suite_and_results_resume():
    for entry in read_manifest(STORED / "suite"):
        assert entry.content(STORED / "suite")
        assert (
            sat2stat.test(STORED / "suite" / entry.file, eps=Fraction(entry.eps)).verdict
            == entry.answer
        )
    shutil.copy(STORED / "results.jsonl", "results.jsonl")
    assert (
        sat2stat.run_campaign(
            STORED / "suite", ["search", STORED / "testers.toml"], "results.jsonl"
        )
        == {}
    )
    assert [row[:4] for row in sat2stat.write_report("results.jsonl").table] == [
        ("search", 0, 2, 0),
        ("echo", 0, 0, 2),
    ]


def test_stored_results_with_versions_and_a_plan():
    scores = sat2stat.write_report(STORED / "results-2.jsonl")
    assert scores.versions["yices"] == "Yices 2.6.5, sat2stat 0.1.0"
    assert "2 of 10 runs are missing" in scores.incomplete
    assert all(run.cpu_seconds and run.machine and run.label for run in scores.runs)


def test_stored_results_with_options():
    runs = sat2stat.write_report(STORED / "results-3.jsonl").runs
    assert [(run.seed, run.answer, run.options) for run in runs] == [
        (0, "not-stationary", {"ratio": 1.0, "to": "plt"}),
        (0, "stationary", {"ratio": 20.0, "to": "plt"}),
    ]


def test_stored_results_say_that_their_versions_are_unknown():
    scores = sat2stat.write_report(STORED / "results.jsonl")
    assert scores.versions == {"search": "unknown", "echo": "unknown"}
    assert any("unknown" in note for note in scores.caveats)
