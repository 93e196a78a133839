"""`search` against Yices, z3 and HiGHS, on instances without descent."""

from statistics import median

import pytest

import sat2stat
from benchmarks.support import once, timed, unsatisfiable
from sat2stat.bench.peers import PEERS, run_peer
from sat2stat.suites.functions import dense_layers, zonotope

SEEDS = 3


def reduced(reduction, **options):
    def build(variables, seed):
        return sat2stat.reduce(unsatisfiable(variables, SEEDS)[seed], reduction, **options).problem

    return build


# name: builder, a smaller size, the size of the target, its ratio, the size that must finish
# plt is bound by the SAT search on both sides, so it has only to stay ahead.
FAMILIES = {
    "plt": (reduced("plt"), 100, 200, 2, 250),
    "anft": (reduced("anft"), 25, 100, 8, 250),
    "dense-plt": (reduced("plt", scramble=0, dense=True), 25, 100, 30, 250),
    "two-layer": (reduced("two-layer"), 10, 20, 50, 150),
    "zonotope": (zonotope, 5, 8, 50, 15),
    "dense-layers": (dense_layers, 4, 6, 1, 8),
}


def race(problem, stop_at):
    """Our seconds, and each solver's best ratio to them; a peer is stopped at `stop_at`.

    SMT solvers are listed twice: with concave kinks as `ite`, and as disjunctions (`_or`).
    """
    runs = [timed(sat2stat.test, problem) for _ in range(3)]
    assert {result.verdict for _, result in runs} == {"stationary"}
    ours = median(seconds for seconds, _ in runs)
    ratios = dict.fromkeys(("yices", "z3", "highs", "yices_or", "z3_or"), float(stop_at))
    for name in PEERS:
        solver = name.partition("-")[0] + ("_or" if "-or" in name else "")
        seconds, verdict = timed(run_peer, name, problem, ours * ratios[solver])
        if verdict == "stationary":
            ratios[solver] = min(ratios[solver], seconds / ours)
    return ours, ratios


def races(benchmark, report, build, size, stop_at):
    sat2stat.test(dense_layers(2, 0))  # load the libraries
    problems = [build(size, seed) for seed in range(SEEDS)]
    ours, ratios = zip(*once(benchmark, lambda: [race(p, stop_at) for p in problems]), strict=True)
    medians = {solver: median(row[solver] for row in ratios) for solver in ratios[0]}
    medians["best_ite"] = median(min(row["yices"], row["z3"], row["highs"]) for row in ratios)
    medians["best"] = median(min(row.values()) for row in ratios)
    report(size=size, seconds=median(ours), stopped_at=stop_at, **medians)
    return medians


@pytest.mark.parametrize("family", FAMILIES)
def test_target_size(benchmark, report, family):
    build, _, size, target, _ = FAMILIES[family]
    ratios = races(benchmark, report, build, size, max(10, 1.1 * target))
    if family == "dense-layers":
        assert min(ratios[solver] for solver in ("yices", "z3", "yices_or", "z3_or")) > 1
        assert ratios["highs"] > 1 / 3
    else:
        assert ratios["best"] >= target


@pytest.mark.parametrize("family", FAMILIES)
def test_smaller_size(benchmark, report, family):
    build, size, *_ = FAMILIES[family]
    assert races(benchmark, report, build, size, 20)["best"] > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_large_size_is_certified(benchmark, report, family):
    build, *_, size = FAMILIES[family]

    def certify(problem):
        result = sat2stat.test(problem, certificate=True, timeout=600)
        seconds, valid = timed(sat2stat.check_certificate, problem, result.certificate)
        assert valid
        assert result.verdict == "stationary"
        return result.seconds, seconds

    problems = [build(size, seed) for seed in range(SEEDS)]
    proving, checking = zip(*once(benchmark, lambda: [*map(certify, problems)]), strict=True)
    report(size=size, prove_seconds=median(proving), check_seconds=median(checking))
