import gzip
import json

import pytest
from hypothesis import given

import sat2stat
from reductions.sources.dimacs import parse_dimacs
from solvers.kernel import limits
from tests.support import DATA, formulas, models_of

QUIRKS = DATA / "dimacs-quirks"
EXPECTED = json.loads((QUIRKS / "expected.json").read_text())
CAUSES = (
    "fewer clauses",
    "WCNF",
    "QDIMACS",
    "XOR",
    "HTML",
    "Git LFS",
    "empty",
    "truncated",
    "integer",
)


@pytest.mark.parametrize("name", EXPECTED)
def test_quirk(name):
    expected = EXPECTED[name]
    if expected["outcome"] == "read":
        cnf = sat2stat.read_dimacs(QUIRKS / name)
        assert [list(clause) for clause in cnf.clauses] == expected["clauses"]
        assert cnf.variables == expected["variables"]
        assert bool(cnf.warnings) == expected["warning"]
        (row,) = sat2stat.validate(cnf, "plt")
        assert (row.agree, row.sat) == (True, expected["answer"] == "SAT")
        return
    with pytest.raises(sat2stat.InputError) as refusal:
        sat2stat.read_dimacs(QUIRKS / name)
    place, _, cause = str(refusal.value).partition(": ")
    assert place.endswith(name)
    assert expected["line"] is None or cause.startswith(f"line {expected['line']}:")
    assert next(word for word in CAUSES if word in expected["cause"]) in cause


def test_damaged_public_file_is_refused(public_data):
    path = public_data / "cnf-damaged" / "dubois100.cnf"
    with pytest.raises(sat2stat.InputError, match="declares 800 clauses, but there are 598"):
        sat2stat.read_dimacs(path)
    assert sat2stat.read_dimacs(path, ignore_header=True).warnings


@pytest.mark.parametrize(
    "data",
    [
        b"p cnf 2 2\nc ind 1 0\np  cnf 2 2\n1 -2 0\n2 0\n",
        "p cnf 2 2\n1\u00a0-2 0\n2 0\n".encode(),
        b"p cnf 2 2 c two clauses\n+1 -2 0 c 1 0\n2 0\n\x1a",
        b"comment without a space\n  c\np cnf 2 2\n1 -2 0\n2 0\n  %\n",
    ],
)
def test_more_ways_to_save_a_formula(data):
    cnf = parse_dimacs(data)
    assert (cnf.clauses, cnf.warnings) == (((1, -2), (2,)), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 2 1\n1-2 0\n", "line 2: '1-2' is not an integer"),
        ("p cnf 2 1\n1 - 2 0\n", "line 2: '-' is not an integer"),
        ("p cnf 2 1\n1 2c 0\n", "line 2: '2c' is not an integer"),
        ("p cnf 2 1\n1 \u0662 0\n", "line 2: .* is not an integer"),
        ("p cnf 2 1\n1 " + "9" * 5000 + " 0\n", "line 2: .* is too large"),
        ("p cnf 2 1\n1 99999999999 0\n", "variables; the limit"),
        ("p cnf 99999999999 1\n1 0\n", "line 1: .* variables; the limit"),
        ("p cnf 2\n1 0\n", "line 1: expected the header"),
        ("p cnf 1 1\n1 0\np cnf 1 1\n-1 0\n", "line 3: a second header"),
        ("p cnf 1 1\n1 0\n%\n-1 0\n", "line 3: there is more text"),
        ("1 0\np cnf 1 1\n", "line 2: the header comes after"),
        ("p cnf 1 1\np cnf 2 1\n1 0\n", "line 2: a second header"),
        ("3 2\n1 2 1\n2 3 1\n", "line 1: .* may be a graph"),
        ("p edge 2 1\ne 1 2\n", "line 1: this is a graph"),
        ("5 1 2 0\n1 -1 0\n", "may be WCNF"),
        ("p cnf 2 2\n5 1 2 0\n1 -1 0\n", "may be WCNF"),
        ("p\0 \0c\0n\0f\0", "UTF-16"),
        ("c nothing else\n", "empty, apart from comments"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(sat2stat.InputError, match=message):
        parse_dimacs(text.encode())


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "bomb.cnf").write_bytes(gzip.compress(b"1 0\n" * 5000))
    monkeypatch.setattr(limits, "LITERALS", 9999)
    with pytest.raises(sat2stat.InputError, match="10,000 literals"):
        sat2stat.read_dimacs("bomb.cnf")
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(sat2stat.InputError, match="limit of 1,000 bytes"):
        sat2stat.read_dimacs("bomb.cnf")


@pytest.mark.parametrize("name", ["f.cnf", "f.cnf.gz", "f.cnf.xz", "f.cnf.bz2"])
@given(cnf=formulas())
def test_round_trip(name, cnf):
    sat2stat.write_dimacs(cnf, name, comments=["two\n1 0"])
    again = sat2stat.read_dimacs(name)
    assert (again, again.warnings) == (cnf, ())
    assert all(map(again.satisfied_by, models_of(cnf)))


@pytest.mark.parametrize("token", ["1-2", "-", "--1", "+-1", "1" * 18, "2+"])
def test_a_bad_token_is_found_wherever_it_stands(token):
    for shift in range(10):
        for tail in ("", " -1 0" * 20):
            start = " " * shift + "-1 +2 0 " * 8
            assert parse_dimacs(f"{start}{tail}".encode()).clauses[:8] == ((-1, 2),) * 8
            with pytest.raises(sat2stat.InputError, match=r"not an integer|too large"):
                parse_dimacs(f"{start}{token}{tail}".encode())
