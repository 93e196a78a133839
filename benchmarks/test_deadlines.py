"""Every command that takes --timeout ends within 2 s of it, or of Ctrl-C, under a 2 GB cap.

The clock starts once the input is read. Run it with `pytest benchmarks`, on a quiet machine.
"""

import functools
import itertools
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import sat2stat
from reductions.sources.formulas import pigeonhole, random_ksat

LIMIT, SLACK, CAP = 2, 2, 2 * 10**9
RANDOM = np.random.default_rng(0)


def gaussian(switches, variables):
    weights = np.where(np.arange(switches) % 3, 1, -1)
    return sat2stat.AbsLinear([0] * variables, weights, RANDOM.normal(size=(switches, variables)))


def dense_network(width=60, depth=4):
    x = hidden = sat2stat.variables(width)
    for _ in range(depth):
        hidden = abs(RANDOM.normal(size=(width, width)) @ hidden)
    return (RANDOM.normal(size=width) @ hidden + 10**5 * abs(x).sum()).at()


def nested(depth, factor):
    entries = [[i + 1, i, factor] for i in range(depth - 1)]
    inputs = [[i, i % 2, 1] for i in range(depth)]
    return sat2stat.AbsLinear(
        [0, 0],
        [(-1) ** i for i in range(depth)],
        {"shape": [depth, 2], "entries": inputs},
        {"shape": [depth, depth], "entries": entries},
    )


def kinked_two_layer(samples=500, features=250):
    X = RANDOM.normal(size=(samples, features))
    return sat2stat.TwoLayer(X, RANDOM.normal(size=samples), [1], np.zeros((1, features)))


PROBLEMS = {
    "large": lambda: sat2stat.reduce(random_ksat(25_000, 0)).problem,
    "large-anft": lambda: sat2stat.reduce(random_ksat(3_000, 0), "anft").problem,
    "hard": lambda: sat2stat.reduce(pigeonhole(13)).problem,
    "dense-200": lambda: gaussian(200, 100),
    "dense-600": lambda: gaussian(600, 300),
    "dense-wide": lambda: gaussian(300, 600),
    "dense-layers": dense_network,
    "dense-two-layer": kinked_two_layer,
    "deep-maximum": lambda: functools.reduce(sat2stat.maximum, sat2stat.variables(3000)).at(),
    "deep": lambda: nested(30_000, 3),
    "deep-digits": lambda: nested(900, "1e1000"),
    "sparse": lambda: sat2stat.Plt({"shape": [1, 3 * 10**7], "entries": [[0, 7, 1]]}, [[0]]),
}
QUESTIONS = {
    "zero": ["--certificate", "proof.json"],
    "distance": ["--distance"],
    "clarke": ["--notion", "clarke"],
    "limiting": ["--notion", "limiting", "--distance"],
    "enumerate": ["--engine", "enumerate"],
    "milp": ["--engine", "milp"],
}
FORMULAS = {
    "large": lambda: random_ksat(50_000, 0),
    "hard": lambda: pigeonhole(13),
    "wide": lambda: sat2stat.Cnf(
        RANDOM.integers(1, 3000, (300, 2000)) * RANDOM.choice([-1, 1], 2000)
    ),
    "sparse": lambda: sat2stat.Cnf([[1, -(10**7)]]),
}
OBJECTIVES = {
    "dense": ((3000, 1500), "abs(A @ x - 1).sum()"),
    "tall": ((200_000, 20), "abs(A @ x - 1).max()"),
    "sorted": ((20_000, 200), "np.sort((A @ x - 1) ** 2)[:10_000].sum()"),
    "concave": ((400, 200), "abs(A[:300] @ x).sum() - abs(A[300:] @ x).sum()"),
    "loop": ((1500, 30), "sum(abs(row @ x - 1) for row in A)"),
}


# Runs the command line, and says when the function that reads the input has returned.
LAUNCHER = """import pkgutil, sys
place, _, name = sys.argv.pop(1).rpartition(".")
owner = pkgutil.resolve_name(place)
reader = getattr(owner, name)
def announce(*arguments, **options):
    setattr(owner, name, reader)
    try:
        return reader(*arguments, **options)
    finally:
        print("read", file=sys.stderr, flush=True)
setattr(owner, name, announce)
from sat2stat.cli import main
main()"""
READERS = {
    "test": "stationarity.problems.problem_file.problem_from_document",
    "validate": "reductions.sources.dimacs.parse_dimacs",
    "generate": "sat2stat.suites.generation.reduction_names",
    "bench": "sat2stat.bench.campaign.read_manifest",
    "network": "stationarity.networks.models.training.read_model",
    "certify": "stationarity.near.check.argument_files._constraints",
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")

    @functools.cache
    def save(kind, name):
        path = folder / f"{name}.{kind}"
        if kind == "cnf":
            sat2stat.write_dimacs(FORMULAS[name](), path)
        else:
            sat2stat.save_problem(PROBLEMS[name](), path)
        return path

    return save


def overrun(folder, *arguments, interrupt=False):
    """The seconds that a command runs past its limit, or past a Ctrl-C sent at that moment."""
    limit = ["--timeout", 1000 if interrupt else LIMIT]
    process = subprocess.Popen(
        [sys.executable, "-c", LAUNCHER, READERS[arguments[0]], *map(str, (*arguments, *limit))],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),  # noqa: PLW1509
    )
    assert process.stderr.readline() == "read\n"
    due = time.perf_counter() + LIMIT
    try:
        errors = process.communicate(timeout=LIMIT if interrupt else 60)[1]
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT if interrupt else signal.SIGKILL)
        errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    assert process.returncode in (0, 3, 130) or "limit" in errors, errors
    return time.perf_counter() - due


@pytest.fixture
def keeps_its_limit(tmp_path):
    def measure(*arguments, **options):
        assert overrun(tmp_path, *arguments, **options) < SLACK

    return measure


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", PROBLEMS)
def test_test(keeps_its_limit, saved, name, question):
    keeps_its_limit("test", saved("json", name), *QUESTIONS[question])


@pytest.mark.parametrize("name", PROBLEMS)
def test_interrupted_test(keeps_its_limit, saved, name):
    keeps_its_limit("test", saved("json", name), "--distance", interrupt=True)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("to", ["plt", "nnt", "anft", "two-layer", "clarke"])
@pytest.mark.parametrize("name", FORMULAS)
def test_validate(keeps_its_limit, saved, name, to, interrupt):
    keeps_its_limit("validate", saved("cnf", name), "--to", to, interrupt=interrupt)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize(
    ("family", "size"), [("zonotope", 30), ("zonotope", 300), ("dense-layers", 40), ("ksat", 5000)]
)
def test_generate(keeps_its_limit, family, size, interrupt):
    arguments = ["generate", family, "--sizes", size, "--seeds", 1, "-o", "suite"]
    keeps_its_limit(*arguments, interrupt=interrupt)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("tester", ["search", "highs", "z3"])
def test_bench(keeps_its_limit, tmp_path, tester, interrupt):
    sat2stat.generate("pigeonhole", tmp_path / "suite", sizes=[14])
    arguments = ["bench", "suite", "--testers", tester, "-o", "results.jsonl"]
    keeps_its_limit(*arguments, interrupt=interrupt)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("method", ["polish", "paper"])
@pytest.mark.parametrize("shape", [(20_000, 200, 64), (300, 1000, 500), (200_000, 5, 20)])
def test_network(keeps_its_limit, tmp_path, shape, method, interrupt):
    samples, features, neurons = shape
    sizes = {"X": (samples, features), "y": samples, "W": (neurons, features), "U": neurons}
    np.savez(tmp_path / "net.npz", **{k: RANDOM.normal(size=size) for k, size in sizes.items()})
    objective = ["--loss", "mse", "--loss-reduction", "mean", "--weight-decay", "0.01"]
    objective += ["--no-decay-biases"]
    arguments = ["network", "net.npz", *objective, "--method", method]
    keeps_its_limit(*arguments, interrupt=interrupt)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize(
    ("samples", "widths"), [(5000, (100, 200, 200, 200)), (200, (20,) * 60), (100_000, (5, 20, 20))]
)
def test_deep_network(keeps_its_limit, tmp_path, samples, widths, interrupt):
    layers = {
        f"W{depth}": RANDOM.normal(size=(outputs, inputs)) * (2 / inputs) ** 0.5
        for depth, (inputs, outputs) in enumerate(itertools.pairwise([*widths, 1]), 1)
    }
    X, y = RANDOM.normal(size=(samples, widths[0])), RANDOM.normal(size=samples)
    np.savez(tmp_path / "net.npz", **layers)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    objective = ["--loss", "mse", "--loss-reduction", "mean", "--weight-decay", "0.01"]
    objective += ["--no-decay-biases"]
    arguments = ["network", "net.npz", "--data", "data.npz", *objective, "--delta", 1]
    keeps_its_limit(*arguments, interrupt=interrupt)


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_certify(keeps_its_limit, tmp_path, name, interrupt):
    shape, code = OBJECTIVES[name]
    (tmp_path / "f.py").write_text(f"import numpy as np\ndef f(x, A): return {code}")
    np.savez(tmp_path / "x.npz", x=np.zeros(shape[1]), A=RANDOM.normal(size=shape))
    keeps_its_limit("certify", "f.py:f", "x.npz", "--delta", 10, interrupt=interrupt)
