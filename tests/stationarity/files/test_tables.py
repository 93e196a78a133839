"""Tables and graphs as people save them."""

from fractions import Fraction
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat import convex
from sat2stat.cli import app
from stationarity.files.tables import load_data
from tests.support import DATA


@pytest.mark.filterwarnings("ignore:.*holds no numbers")
@pytest.mark.parametrize(
    "content",
    [
        b"1.5,-2,0\n3,4e-1,1\n",
        b"  1.5  -2 0\n  3.0 0.4 1",
        b"\xef\xbb\xbfa;b;out\r\n1,5;-2;0\r\n;;\r\n3;0,4;1\r\n",
        "Gr\u00f6\u00dfe\tb\tout\n1.5\t\u22122\t0\n3\t0.4\t1\n".encode(),
        b'Export of 3 May,,\n\n"a, in cm",b,out\n"1.5", -2,False\n3,0.4,True\n',
        b"name,a,b,target,remark\nx,1.5,-2,0,\ny,3,0.4,1,checked\n",
        b",a,b,out\n0,1.5,-2,0\n1,3,0.4,1\n",
        b'"a" "b" "out"\n"1" 1.5 -2 0\n"2" 3 0.4 1\n',
        b"Results, second run\nby the lab\n\na;b;out\n1.5;-2;0\n\n3;0.4;1\n",
        b'a,b,y,remark\n1.5,-2,0,"two\nlines, quoted"\n3,0.4,1,5" pipe\n',
        b"# a comment\nlabel,a,b,\n0,1.5,-2,\n1,3,0.4,\n",
    ],
)
def test_csv_as_people_save_it(content):
    Path("data.csv").write_bytes(content)
    data = load_data("data.csv", features=2)
    assert (data["X"].tolist(), data["y"].ravel().tolist()) == ([[1.5, -2], [3, 0.4]], [0, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,,0\n1,2,0\n", r"line 2, column 2 \('b'\): .* missing"),
        ("1,NA,0\n1,2,0\n", "line 1, column 2: .* missing"),
        ("1,2,0\n1,2\n1,2,0\n", "line 2: has 2 fields"),
        ("a;b;c\n1.234;2,5;0\n", "line 2, column 1 .* decimal comma"),
        ("1,2,3,4\n", "has 4 columns|y has"),
        ("a,b,c\n#DIV/0!,2,0\n1,2,0\n", "line 2, column 1"),
        ("a,b,c\n", "no rows"),
        ("1.5,2x,3\n1,2,3\n", "line 1: may be the header .*'2x'"),
        ("a,b,c\nsee,the,note\n1,2,3\n", "line 2, column 1"),
        ("a,b,c\n1,2,0\n#2.5,1,0\n", "line 3, .* blank after its #"),
        ("id,b,c\n# 1,2,0\nx,4,1\n", "line 2: may be a comment or a row"),
        ("a,b\n5,2,3\n4,5,6\n", "line 1: has 2 fields"),
        ('a,b,c\n1,2,"x\n3,4,y\n', "line 2: a quotation mark"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,"z\n', "line 2: a quotation mark"),
        ('"a\nin cm",b,c\n\n1,?,0\n', "line 4, column 2"),
    ],
)
def test_csv_refusals(text, message):
    Path("data.csv").write_text(text)
    with pytest.raises(sat2stat.InputError, match=f"^data.csv: .*({message})"):
        load_data("data.csv", features=2, target="-1")


FAULTS = DATA / "faults"
NETWORK = ("--loss", "squared", "--loss-reduction", "sum", "--weight-decay", 0, "--timeout", 1)


def read(source, **options):
    """The features, the targets and the warnings of a file, or of a text."""
    if isinstance(source, str):
        Path("data.csv").write_text(source, encoding="utf-8")
        source = "data.csv"
    notes = []
    data = load_data(source, warn=notes.append, **options)
    return data["X"].tolist(), data["y"].ravel().tolist(), "\n".join(notes)


def test_rows_whose_id_starts_with_a_hash_are_rows():
    with pytest.raises(sat2stat.InputError, match=r"line 2, column 1 .*--drop id"):
        read(FAULTS / "csv_hashid.csv")
    expected = ([[1, 2], [4, 5], [7, 8]], [3, 6, 9])
    assert read(FAULTS / "csv_hashid.csv", drop="id") == (*expected, "")
    assert read(FAULTS / "csv_hashid.csv", features=2)[:2] == expected
    assert read("#1,1,2,3\n#2,4,5,6\n#3,7,8,9\n", drop=0)[:2] == expected
    assert read("#,a,b,y\n1,1,2,3\n2,4,5,6\n3,7,8,9\n", drop="#")[:2] == expected


def refusal(source, **options):
    with pytest.raises(sat2stat.InputError) as error:
        read(source, **options)
    return str(error.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(encoding):
    Path("d.csv").write_text("Gr\u00f6\u00dfe,y\n1,2\n", encoding)
    assert "UTF-8" in refusal(Path("d.csv"))


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("header", [True, False])
def test_doubles_survive_pandas(separator, header):
    values = np.random.default_rng(0).normal(size=(70, 3)) * [1e-20, 1, 1e9]
    text = pd.DataFrame(values, columns=[*"abc"]).to_csv(sep=separator, header=header, index=header)
    assert read(text.lstrip(" "))[:2] == (values[:, :2].tolist(), values[:, 2].tolist())


def test_thousands_or_decimals():
    path = FAULTS / "csv_tabthousand.csv"
    with pytest.raises(sat2stat.InputError, match=r"line 2, .*'1,200' is ambiguous.*--decimal"):
        read(path)
    assert read(path, decimal="point")[0] == [[1200, 2], [950, 5]]
    assert read(path, decimal="comma")[0] == [[1.2, 2], [950, 5]]
    assert read("a;y\n1,200;0\n2,5;1\n") == ([[1.2], [2.5]], [0, 1], "")
    assert "--decimal" in refusal("a;y\n1.200;0\n950;1\n")
    assert read("a;y\n1.200,5;0\n", decimal="comma")[0] == [[1200.5]]
    assert read('a,y\n"1,200,300.5",0\n', decimal="point")[0] == [[1200300.5]]
    with pytest.raises(sat2stat.InputError, match="'1,20' is not"):
        read("a;y\n1,20;0\n", decimal="point")


def test_numbers_as_a_header():
    path = FAULTS / "csv_years.csv"
    assert "years; correct it, or give --header" in refusal(path)
    assert read(path, header=True) == ([[1.5, 2], [4, 5]], [3, 6], "")
    assert read(path, header=False)[1:] == ([2021, 3, 6], "")
    for text in ("0,1,2\n.5,.1,1\n", "name,1990,2005\nx,1,2\n", "1.5,2x,0\n1,2,0\n"):
        assert "--no-header" in refusal(text, drop=0)
    assert read("# a,b,y\n1,2,0\n3,5,1\n", header=True, drop="a")[0] == [[2], [5]]


def test_row_numbers_and_text_columns():
    assert "--drop 0" in refusal(FAULTS / "row_number.data")
    X, y, notes = read(FAULTS / "row_number.data", drop="0")
    assert (X[0], len(y), notes) == ([0.126, -0.132], 60, "")
    for features in (None, 2):
        with pytest.raises(sat2stat.InputError, match="--drop 0"):
            read(FAULTS / "text_id.data", features=features)
    X, y, notes = read(FAULTS / "text_id.data", drop=[0])
    assert (X[0], y[:3], notes) == ([0.13, -0.13], ["b", "b", "a"], "")


def test_columns_keep_their_numbers_when_others_are_dropped():
    assert read("a,b,c,d\n1,2,3,4\n", drop="0,d", target="1")[:2] == ([[3]], [2])
    with pytest.raises(sat2stat.InputError, match="also to be used"):
        read("a,b,c\n1,2,3\n", drop="c", target="c")
    with pytest.raises(sat2stat.InputError, match="2 columns are named"):
        read("a,a,y\n1,2,3\n", drop="a")


def test_an_empty_last_column_does_not_shift_the_target():
    text = "0.5,1.5,2,\n2.5,3.5,4,\n"
    for options in ({}, {"target": "-1"}, {"drop": -1, "features": 1}):
        assert "column 4 is empty" in refusal(text, **options)
    assert "not 3 features and a target" in refusal(text, features=3)
    assert "row number" in refusal("0,.5,2,\n1,.7,4,\n2,.1,1,\n3,.9,5,\n", features=2)
    expected = ([[0.5, 1.5], [2.5, 3.5]], [2, 4], "")
    assert read(text, target="2") == read(text, features=2) == read(f"a,b,c,\n{text}") == expected


def test_separator():
    text = "1,5 2,5 0\n3,5 4,5 1\n"
    with pytest.raises(sat2stat.InputError, match="--separator"):
        read(text)
    assert read(text, separator="space") == ([[1.5, 2.5], [3.5, 4.5]], [0, 1], "")
    assert read("1:5:0\n", separator=":")[0] == [[1, 5]]
    with pytest.raises(sat2stat.InputError, match="--separator: expected"):
        read(text, separator="ab")


@pytest.mark.parametrize("other", ["Caf\u00e9", "cafe\u0301", "caf\u00e9\u200b"])
def test_labels_that_look_alike(other):
    assert "differ only in case" in refusal(f"x,y\n.1,caf\u00e9\n.2,{other}\n.3,tea\n")


def test_integer_labels_are_exact_or_refused():
    for label in (2**53 + 1, f"-{2**53 + 1}.0", "9.007199254740993e15"):
        with pytest.raises(sat2stat.InputError, match=r"line 2, .* cannot hold"):
            read(f"x,y\n1,{label}\n")
    assert read(f"x,y\n.1,{2**53 + 2}\n.2,1e23\n")[1] == [2**53 + 2, 1e23]


def test_every_command_takes_the_table_options():
    rows = np.random.default_rng(0).normal(size=(16, 2))
    lines = [
        f"s{n}:{a:.2f}:{b:.2f}:{int(a > 0)}".replace(".", ",") for n, (a, b) in enumerate(rows)
    ]
    Path("d.txt").write_text("\n".join(["id:2019:2020:2021", *lines]))
    np.savez("m.npz", W=[[1.0, 0.5]], U=[[1.0]])
    table = ("--separator", ":", "--header", "--drop", "id", "--decimal", "comma")
    for command in (
        ("network", "m.npz", "--data", "d.txt", *NETWORK, "--witness", "w.npz"),
        ("check-certificate", "m.npz", "w.npz", "--data", "d.txt"),
        ("convex", "d.txt", "--alpha", 1, "--rounds", 1),
    ):
        done = CliRunner().invoke(app, list(map(str, (*command, *table))))
        assert done.exit_code == 0, done.output
        assert "d.txt:" not in done.stderr


def best_stable_set(graph):
    instance = convex.reduce_stable_set(graph)
    found = convex.polar(instance.matrix, instance.transfer, exact=True)
    return instance.optimum(found.value), instance.decode(found.point)


def test_node_weights_count():
    weight, nodes = best_stable_set(FAULTS / "node_weights.col")
    assert weight == pytest.approx(10)
    assert nodes in ({1, 3}, {1, 4})
    with pytest.warns(UserWarning, match="node weights are not used"):
        convex.reduce_max_cut(FAULTS / "node_weights.col")


@pytest.mark.parametrize("seed", range(8))
def test_weighted_stable_sets_match_networkx(seed):
    graph = nx.gnp_random_graph(7, 0.2 + seed / 12, seed)
    weights = np.random.default_rng(seed).integers(0, 30, 7).tolist()
    other = nx.complement(graph)
    for each in (graph, other):
        nx.set_node_attributes(each, dict(enumerate(weights)), "weight")
    weight, nodes = best_stable_set(graph)
    assert weight == pytest.approx(nx.max_weight_clique(other)[1])
    assert sum(weights[node] for node in nodes) == round(weight)
    assert not graph.subgraph(nodes).number_of_edges()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("n 3 1", "line 2: nodes are numbered"),
        ("n 1 2\nn 1 3", "line 3: this node already"),
        ("e 1 2 2\ne 2 1 3", "line 3: this edge already"),
        ("n 1 -2", "not be negative"),
    ],
)
def test_bad_weights(lines, message):
    Path("g.col").write_text(f"p edge 2 0\n{lines}\n")
    with pytest.raises(sat2stat.InputError, match=message):
        convex.reduce_stable_set("g.col")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p edge 4 4\ne 1 2\ne 2 3\n", "declares 4 edges, but there are 2"),
        ("p edge 12 1\ne 4 1", "line 2: may be cut off"),
        ("3 3\n1 2 1\n2 3 1\n", "declares 3 edges"),
        ("3 2\n1 2 1\n2 3", "line 3: expected 'U V WEIGHT'"),
    ],
)
def test_graphs_that_are_cut_off(text, message):
    Path("g").write_text(text)
    with pytest.raises(sat2stat.InputError, match=message):
        convex.reduce_max_cut("g")


def test_a_gset_graph_with_float_weights_gives_its_best_cut():
    graph = nx.complete_graph(range(1, 7))
    weights = np.random.default_rng(0).random(15) * np.logspace(-9, 3, 15)
    lines = [f"{u} {v} {w}" for (u, v), w in zip(graph.edges, weights, strict=True)]
    Path("G1.txt").write_text("\n".join(["6 15", *lines]))
    entries = sat2stat.generate(["max-cut", "G1.txt"], "suite")
    assert sorted((e.size, e.answer) for e in entries) == [(6, "not-stationary"), (6, "stationary")]
    edges = {edge: Fraction(str(w)) for edge, w in zip(graph.edges, weights, strict=True)}
    cuts = (sum(w for (u, v), w in edges.items() if (s >> u ^ s >> v) & 1) for s in range(128))
    assert Fraction(entries[1].options["cut"], entries[1].options["weights_times"]) == max(cuts)
