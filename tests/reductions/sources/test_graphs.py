"""Graph files as people save them, and users' own problems on graphs."""

import re
from pathlib import Path

import networkx as nx
import pytest
from typer.testing import CliRunner

import sat2stat
from reductions.sources import file_text
from reductions.sources.graphs import read_graph
from sat2stat.cli import app

MINE = """
import networkx as nx, sat2stat

class Dense(sat2stat.GraphSource):
    def solve(self, instance):
        return sat2stat.Decision(len(instance[0].edges) > (instance[1] or 0))
    def flaw(self, instance, solution):
        return None

class NoK(Dense):
    parameter = None

class Bare(sat2stat.Source):
    parameter, solve, flaw = "edges", Dense.solve, Dense.flaw
    def examples(self):
        return [(nx.path_graph(2), 0)]

DENSE, NO_K, BARE = Dense(), NoK(), Bare()

def never(instance):
    return abs(sat2stat.variables(1))

R = sat2stat.Reduction(never, source=DENSE)
"""


def cli(line):
    Path("mine.py").write_text(MINE)
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def read(text):
    Path("g").write_text(text)
    return read_graph("g")


@pytest.mark.parametrize(
    ("text", "nodes", "edges"),
    [
        ("0 1\n1 2\n2 0", [0, 1, 2], [(0, 1, 1), (0, 2, 1), (1, 2, 1)]),
        ("1 2\n2 3\n3 1\n", [1, 2, 3], [(1, 2, 1), (1, 3, 1), (2, 3, 1)]),
        ("1 2 0.5\n2 3 4\n", [1, 2, 3], [(1, 2, 0.5), (2, 3, 4)]),
        ("Source,Target\n3,2\n1, 2\n", [1, 2, 3], [(1, 2, 1), (2, 3, 1)]),
        ("3 2 {}\n1 2 {'weight': 3}\n", [1, 2, 3], [(1, 2, 3), (2, 3, 1)]),
        ('"source";"target";\n"2" ;"1";\n;;\n', [1, 2], [(1, 2, 1)]),
        ("c PACE\np ds 4 2\n1 2\n2 3\n", [1, 2, 3, 4], [(1, 2, 1), (2, 3, 1)]),
        ("3 1\n1 2 5\n", [1, 2, 3], [(1, 2, 5)]),
    ],
)
def test_files_with_one_meaning(text, nodes, edges):
    graph = read(text)
    assert (list(graph), sorted(graph.edges(data="weight"))) == (nodes, edges)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 2\n1 2\n1 3\n", "line 1: '3 2' may be an edge or the counts"),
        ("# {}\n5 5\n1 2\n2 3\n", "line 2: '5 5' may be an edge or the counts"),
        ("3 2\n1 2\n2 4\n", "may be an edge or the counts"),
        ("0 1 1\n1 0 1\n1 1 0\n", "a matrix's row"),
        ("1 2\n4 5\n", "no edge has node 3"),
        ("0 1\n1 2\n2 3 4\n", "line 3: expected 'U V'"),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n", "Matrix Market"),
        ("p hs 3 1\n1 2\n", "line 1: expected 'p edge"),
        ("p tw 3 2\n1 2\n", "declares 2 edges"),
        ("p tw 12 1\n4 1", "may be cut off"),
        ("source target\n1 2 3\n", "in 2 columns"),
        ("a b\n", "numbered nodes"),
    ],
)
def test_other_files_are_refused_by_cause(text, cause):
    with pytest.raises(sat2stat.InputError, match=cause):
        read(text)


@pytest.mark.parametrize("source", ["DENSE", "NO_K"])
def test_a_graph_problem_needs_only_its_oracle(source):
    options = f"--from mine.py:{source} --to mine.py:never"
    done = cli(f"campaign {options} -o hunt --jobs 1")
    file, k = re.search(r"is in ([^\s,]+)(?:, with( --k \d+))?", done.stdout).groups("")
    assert (done.exit_code, len(read_graph(file).edges)) == (1, 1)
    assert cli(f"validate {file} {options}{k}").exit_code == 1


def test_what_would_not_read_back_is_shown_and_not_saved():
    done = cli("campaign --from mine.py:BARE --to mine.py:never -o hunt --jobs 1")
    assert "Graph(nodes=[0, 1], edges=[(0, 1)])" in done.stdout and "GraphSource" in done.stdout
    assert done.exit_code == 1 and not list(Path("hunt").glob("counterexample*"))
    pair = nx.path_graph(2), 0
    (row,) = sat2stat.validate(pair, "mine.py:never", source="mine.py:BARE", reproducers="r")
    assert row.reproducer is None and "does not read back" in row.warnings[0]
    found = sat2stat.hunt("mine.py:never", [pair], lambda _: True)
    assert "(Graph(nodes=[0, 1], edges=[(0, 1)]), 0)" in str(found)


def test_no_attribute_is_dropped_from_a_saved_graph():
    exec(MINE, names := {"__name__": "mine"})
    source, graph = names["DENSE"], nx.path_graph(2)
    graph.nodes[1]["weight"] = 3
    assert file_text(source, (graph, 0)) == "p edge 2 1\nn 2 3\ne 1 2\n"
    graph.nodes[1]["terminal"] = True
    for other in (graph, nx.DiGraph([(1, 2)])):
        with pytest.raises(sat2stat.InputError, match="does not read back"):
            file_text(source, (other, 0))


def test_messages_name_the_remedy():
    Path("g.col").write_text("p edge 1 0\n")
    with pytest.raises(sat2stat.InputError, match="`read` and `text`"):
        cli("reduce g.col --from mine.py:BARE --to mine.py:never --k 1")
    with pytest.raises(sat2stat.InputError, match="another source of that name, a Dense"):
        cli("reduce g.col --from mine.py:NO_K --to mine.py:R")


def test_a_node_without_neighbours_has_a_maximum():
    assert (sat2stat.maximum(0, *[]), sat2stat.minimum(2, *[])) == (0, 2)
