"""The four hard families against brute force, users' files as sources, and sizes by cost."""

import gzip
import hashlib
import random
from fractions import Fraction
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import sat2stat
from reductions.catalogue import clique, max_cut
from sat2stat.manifest import read_manifest
from sat2stat.suites import hardness, planted, thresholds
from sat2stat.suites.builder import SuiteBuilder
from sat2stat.suites.families import FAMILIES
from sat2stat.suites.sources import Request
from tests.support import run


def sign_vectors(count):
    return 1 - 2 * (np.arange(2 ** (count - 1))[:, None] >> np.arange(count) & 1)


def best_cut(vertices, edges):
    signs = sign_vectors(vertices)
    return int(np.max(sum(w * (signs[:, u] != signs[:, v]) for (u, v), w in edges.items())))


@pytest.mark.parametrize("name", ["hadamard", "market-split", "max-cut"])
def test_the_least_value_on_the_cube_is_beside_zero(name):
    for size, seed in product((4, 8), range(2)):
        problem = FAMILIES[name].build(size, seed)
        if FAMILIES[name].source:
            problem = sat2stat.reduce(problem, source=name).problem
        least = min(problem.value(signs) for signs in sign_vectors(size).tolist())
        assert (least < 0, 0 < abs(least) <= 2) == (seed % 2 == 1, True)


@pytest.mark.parametrize("name", [*thresholds.SIDES, "interval-matrix"])
def test_applied_families_lie_on_both_sides_of_their_threshold(name):
    entries = sat2stat.generate(name, "suite", sizes=2, margin=0.01)
    assert [entry.answer for entry in entries] == ["stationary", "not-stationary"]


def test_hadamard_matrices_and_their_bound():
    for order in filter(planted.is_order, range(41)):
        for matrix, _ in planted._constructions(order):
            assert (matrix @ matrix.T == order * np.eye(order)).all()
            assert (abs(matrix) == 1).all()
            if order <= 16:
                assert abs(sign_vectors(order) @ matrix.T).sum(1).max() == planted.upper_bound(
                    order
                )
    assert planted._value(*planted._tightest(64)) == planted.upper_bound(64) == 512


def test_market_split_is_solved_or_just_missed():
    for columns, seed in product((4, 5, 9, 14), range(10)):
        rows = np.array(planted.split_matrix(columns, seed))
        assert abs(sign_vectors(columns) @ rows.T).sum(1).min() == (0 if seed % 2 else 2)


def test_planted_cuts_are_best():
    cuts = []
    for vertices, seed in product((4, 5, 9, 14), range(6)):
        edges, cut = max_cut.planted_graph(vertices, seed)
        assert cut == best_cut(vertices, edges)
        cuts.append(cut)
    assert {cut % 2 for cut in cuts} == {0, 1}


def test_cut_oracles_with_signed_weights(monkeypatch):
    monkeypatch.setattr(max_cut, "_FLIPS", 500)
    for seed in range(20):
        generator = random.Random(seed)
        pairs = generator.sample(list(combinations(range(10), 2)), 1 + 2 * seed)
        edges = {pair: generator.randint(-4, 9) for pair in pairs}
        graph = nx.Graph((*pair, {"weight": weight}) for pair, weight in edges.items())
        assert max_cut.best_cut(graph)[1:] == (best := best_cut(10, edges), True)
        sides = max_cut._tabu_search(10, edges)
        assert sum(w for (u, v), w in edges.items() if sides[u] != sides[v]) == best
    assert max_cut.best_cut(nx.complete_graph(30))[1:] == (225, False)


def test_cliques_exist_for_odd_seeds_only():
    for size, colours, seed in product((2, 3, 5), (3, 4), range(8)):
        edges = set(clique.coloured_graph(size, seed, colours))
        choices = product(range(size), repeat=colours)
        exists = any(edges.issuperset(combinations(enumerate(c), 2)) for c in choices)
        assert exists == seed % 2


def test_the_clique_function_at_whole_points():
    for seed in range(2):
        problem = sat2stat.reduce(clique.SOURCE.random(2, seed, width=3), "clique").problem
        labels = [14 * i + i * i % 7 for i in range(7)]
        least = min(problem.value([*x, 1]) for x in product(labels, repeat=3))
        assert least == Fraction(-1 if seed else 1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hadamard --sizes 30", "the nearest are 28 and 32"),
        ("hadamard --sizes 52", "the nearest are 48 and 56"),
        ("market-split --sizes 2", "the nearest is 4"),
        ("clique --width 2", "at least 3 colours"),
        ("ksat --notion clarke", "only for problem files"),
        ("ksat --hardness 1 --sizes 3", "not both"),
        ("ksat --hardness nan", "positive number"),
        ("graded --hardness 1", "this is none"),
        ("ksat --tester z3", "hardness"),
        ("ksat --hardness 1 --tester serch", "did you mean 'search'"),
    ],
)
def test_bad_requests(arguments, message):
    done = run("generate", *arguments.split(), "-o", "suite")
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("max-cut", "1ff14b9327831ead"),
        ("market-split", "6b0f173f915e57ab"),
        ("clique", "769b2dea62c722ce"),
    ],
)
def test_instances_are_those_of_the_latest_release(name, digest):
    entries = sat2stat.generate(name, "suite", seeds=4, timeout=0)
    assert hashlib.sha256("".join(e.sha256 for e in entries).encode()).hexdigest()[:16] == digest
    assert {(e.reduction, e.known_by) for e in entries} == {(None, "construction")}


def test_a_graph_file_gives_the_instances_of_the_latest_release():
    Path("g.col").write_text("p edge 4 5\ne 1 2 0.1\ne 2 3 1/3\ne 3 1 -1\ne 2 2 5\ne 4 1 2\n")
    entries = sat2stat.generate("g.col", "suite", source="max-cut")
    assert [entry.name for entry in entries] == ["55701ece3e39d350", "4a7722d8d3114a95"]


def test_files_of_a_source_are_answered_by_its_oracle():
    Path("c5.col").write_text("p edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n")
    command = ("generate", "c5.col", "--from", "stable-set", "-o", "suite")
    assert "needs --k" in run(*command).stderr
    sat2stat.generate("c5.col", "suite", source="stable-set", k=[2, 3], timeout=0)
    assert {entry.known_by for entry in read_manifest("suite")} == {"not-yet"}
    assert run(*command, "--k", "2,3").returncode == 0
    assert [(e.options["k"], e.answer, e.known_by) for e in read_manifest("suite")] == [
        (2, "not-stationary", "oracle"),
        (3, "stationary", "oracle"),
    ]


def test_an_oracle_answers_no_other_question():
    (entry,) = sat2stat.generate("partition", "suite", sizes=3, seeds=[1], notion="clarke")
    assert (entry.answer, entry.known_by) == ("stationary", "certificate")


def test_a_users_source_is_not_trusted():
    Path("mine.py").write_text(
        "from sat2stat import Decision, Reduction, Source, variables\n"
        "class Large(Source):\n"
        "    def solve(self, n): return Decision(n >= 3)\n"
        "    def flaw(self, n, solution): return None\n"
        "    def random(self, size, seed): return size\n"
        "LARGE, x = Large(), variables(1)\n"
        "WRONG = Reduction(lambda n: 3 * abs(x) - n * x, source=LARGE)\n"
    )
    with pytest.warns(UserWarning, match="size 3.*the answer is yes.*the reduction is wrong"):
        entries = sat2stat.generate("mine.py:LARGE", "suite", sizes=[3, 4], seeds=1)
    assert [(e.family, e.answer, e.known_by) for e in entries] == [
        ("large", "stationary", "certificate"),
        ("large", "not-stationary", "certificate"),
    ]


def test_a_weighted_graph_file():
    text = "c triangle\np edge 3 4\ne 1 2 0.1\ne 2 3 1/3\ne 3 1 -1\ne 2 2 5\n"
    Path("g.col.gz").write_bytes(gzip.compress(text.encode()))
    entries = sat2stat.generate(["max-cut", "g.col.gz"], "suite")
    assert [(e.options["cut"], e.answer, e.known_by) for e in entries] == [
        (14, "stationary", "oracle"),
        (13, "not-stationary", "oracle"),
    ]
    assert all(sat2stat.test(f"suite/{e.file}").verdict == e.answer for e in entries)
    with pytest.raises(sat2stat.InputError, match="is a graph"):
        sat2stat.generate("g.col.gz", "suite")


def test_problem_files_keep_their_questions():
    Path("mine").mkdir()
    sat2stat.save_problem(sat2stat.AbsLinear([0], [-1], [[1]]), "mine/peak.json.gz")
    sat2stat.save_problem(sat2stat.reduce([[1]], "clarke").problem, "mine/clarke.json")
    Path("mine/notes.json").write_text('{"note": 1}')
    for _ in range(2):
        first = sat2stat.generate("mine", "mine/suite")
        assert [(e.options["source"], e.notion, e.answer, e.known_by) for e in first] == [
            ("clarke.json", "clarke", "stationary", "certificate"),
            ("peak.json.gz", "frechet", "not-stationary", "certificate"),
        ]
    assert (
        run("generate", "mine/peak.json.gz", "--notion", "clarke", "-o", "mine/suite").returncode
        == 0
    )
    *kept, other = read_manifest("mine/suite")
    assert (kept, other.notion, other.answer) == (first, "clarke", "stationary")
    copied = sat2stat.generate("mine/suite", "copy")
    assert sorted(e.notion for e in copied) == ["clarke", "clarke", "frechet"]


def test_a_users_reduction_is_not_trusted():
    script = (
        "import sat2stat\ndef build(formula):\n    return sat2stat.AbsLinear([0], [%d], [[1]])\n"
    )
    for slope, is_wrong in ((-1, False), (10, True)):
        Path("mine.py").write_text(script % slope)
        done = run(
            *[
                "generate",
                "planted",
                "--sizes",
                "5",
                "--seeds",
                "1",
                "--to",
                "mine.py:build",
                "-o",
                "suite",
            ]
        )
        assert ("the reduction is wrong" in done.stderr) == is_wrong
    assert [(e.reduction, e.answer, e.known_by) for e in read_manifest("suite")] == [
        ("mine.py:build", "not-stationary", "certificate"),
        ("mine.py:build", "stationary", "certificate"),
    ]

    def plt(formula):
        return sat2stat.AbsLinear([0], [1], [[1]])

    (entry,) = sat2stat.generate("pigeonhole", "other", sizes=[2], to=plt, timeout=0)
    assert entry.known_by == "not-yet"
    assert len(sat2stat.generate("pigeonhole", "other", sizes=[2], to="plt", timeout=0)) == 2


@pytest.mark.parametrize(
    ("family", "cost", "sizes", "is_near"),
    [
        ("market-split", lambda n: 2 ** (n - 37), {37}, True),
        ("market-split", lambda n: 2 ** (n - 5), {5}, True),
        ("hadamard", lambda n: (n / 26) ** 20, {24, 28}, False),
        ("max-cut", lambda n: 50, {4}, False),
        ("max-cut", lambda n: n / 10**9, {6 * 2**13}, False),
    ],
)
def test_the_search_for_a_size(monkeypatch, family, cost, sizes, is_near):
    def trial(family, size, tester, suite, limit):
        assert FAMILIES[family].makes(size)
        return hardness.Trial(family, size, tester, min(cost(size), limit), cost(size) > limit)

    monkeypatch.setattr(hardness, "_trial", trial)
    monkeypatch.setattr(hardness, "_build", lambda *_: None)
    warnings = []
    builder = SuiteBuilder(None, None, warnings.append)
    assert hardness.find_size(family, FAMILIES[family], 1, "t", Request({}), builder).size in sizes
    assert bool(warnings) != is_near


def test_hardness_with_a_real_tester():
    Path("slow.py").write_text("import time\ndef test(problem):\n    time.sleep(1)\n")
    done = run(
        *[
            "generate",
            "max-cut",
            "--hardness",
            "1",
            "--tester",
            "slow.py:test",
            "--seeds",
            "1",
            "-o",
            "suite",
        ]
    )
    (entry,) = read_manifest("suite")
    assert f"max-cut of size {entry.size} costs test" in done.stdout


def test_a_graph_without_a_question_displaces_no_family():
    Path("g.col").write_text("p edge 2 1\ne 1 2\n")
    with pytest.raises(sat2stat.InputError, match="is a graph"):
        sat2stat.generate(["nesterov", "g.col"], "suite", seeds=1)
    assert {entry.family for entry in read_manifest("suite")} == {"nesterov"}
