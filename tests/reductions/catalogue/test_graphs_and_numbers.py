"""Partition, max-cut, clique and stable set: oracles, files, reductions and planted bugs."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations, islice, product
from pathlib import Path

import networkx as nx
import pytest

import sat2stat
from reductions.catalogue import CATALOGUE, SOURCES

NAMES = ["partition", "max-cut", "clique", "stable-set"]


def candidates(name, instance):
    if name == "partition":
        return product((1, -1), repeat=len(instance))
    return (c for count in range(len(instance[0]) + 1) for c in combinations(instance[0], count))


@pytest.mark.parametrize("name", NAMES)
def test_the_oracle_agrees_with_brute_force_and_the_text_reads_back(name):
    source = SOURCES[name]
    for instance in islice(source.examples(), 50, 250):
        is_yes, solution, _ = source.solve(instance)
        assert is_yes == any(not source.flaw(instance, c) for c in candidates(name, instance))
        assert not (is_yes and source.flaw(instance, solution))
        Path("file").write_text(text := source.text(instance))
        again = source.read("file", instance[1] if source.parameter else None)
        assert (source.text(again), source.solve(again).is_yes) == (text, is_yes)


def test_largest_cliques_agree_with_networkx():
    for seed in range(5):
        graph = nx.gnp_random_graph(30, 0.6, seed)
        size = nx.max_weight_clique(graph, None)[1]
        assert SOURCES["clique"].largest(graph) == size
        assert SOURCES["stable-set"].largest(nx.complement(graph)) == size


@pytest.mark.parametrize("name", NAMES)
def test_the_reduction_agrees_with_the_oracle(name):
    result = sat2stat.hunt(name, islice(SOURCES[name].examples(), 100, 115))
    assert (result.found, result.undecided, result.yes > 0, result.no > 0) == (False, 0, True, True)


@pytest.mark.parametrize(
    ("name", "misread", "instance", "size"),
    [
        ("partition", lambda numbers: [*numbers[:-1], 0], [7, 3, 9, 5], 1),
        ("max-cut", lambda pair: (pair[0], pair[1] + 1), (nx.cycle_graph(5), 4), 0),
        ("clique", lambda pair: (nx.complete_graph(pair[0]), pair[1]), (nx.path_graph(4), 3), 2),
        ("stable-set", lambda pair: (nx.empty_graph(pair[0]), pair[1]), (nx.cycle_graph(5), 3), 2),
    ],
)
def test_a_planted_bug_is_found_and_shrunk(name, misread, instance, size):
    right = CATALOGUE[name]
    wrong = replace(right, build=lambda one: right.build(misread(one)), encode=None, decode=None)
    result = sat2stat.hunt(wrong, [instance])
    assert (result.found, result.minimal) == (True, True)
    assert right.source.size(result.counterexample)[0] == size


@pytest.mark.parametrize(
    ("name", "k", "solutions"),
    [
        ("max-cut", 2, [["a", 3], [(1, 2)]]),
        ("stable-set", 2, [["a", 3]]),
        ("clique", 2, [["a", (1, 2)], [(1, 2), 3]]),
    ],
)
def test_nodes_keep_their_labels(name, k, solutions):
    instance = sat2stat.reduce((nx.path_graph(["a", (1, 2), 3]), k), source=name)
    assert instance.decode(sat2stat.test(instance.problem).direction) in solutions


def test_parallel_edges_add_up_in_a_cut():
    graph = nx.MultiGraph([(1, 2), (1, 2, {"weight": Fraction(1, 2)})])
    for k, verdict in (("3/2", "not-stationary"), ("1.51", "stationary")):
        assert sat2stat.test(sat2stat.reduce(graph, "max-cut", k=k).problem).verdict == verdict


@pytest.mark.parametrize(
    ("name", "text", "k", "message"),
    [
        ("clique", "p edge 2 1\nn 1 1\ne 1 2\n", None, "node 2 has no colour; give k"),
        ("clique", "p edge 2 0\n", -1, "0 or more"),
        ("stable-set", "p edge 2 0\n", "1/2", "a whole number of nodes"),
        ("max-cut", "p edge 2 0\n", None, "needs --k"),
        ("partition", "1 2\n3.5\n", None, "line 2: expected an integer"),
        ("partition", "1,200\n300\n", None, "line 1: .* one number or several"),
        ("partition", "# nothing\n", None, "empty"),
    ],
)
def test_bad_input(name, text, k, message):
    Path("file").write_text(text)
    with pytest.raises(sat2stat.InputError, match=message):
        sat2stat.reduce("file", source=name, k=k)
