"""The referee's checker: it agrees with the package's, and each of its guards is needed."""

import ast
import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

import sat2stat
from sat2stat.referee import check as referee
from solvers.kernel.model import abs_normal
from solvers.kernel.rational import Q
from solvers.kernel.secant import secant_model
from stationarity.files.files import parse_json
from stationarity.problems import KINDS
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.fuzz import edited_certificates as edits
from tests.sat2stat.referee import forged_programs
from tests.stationarity.exact.check import forged_boxes, forged_cuts, forged_rays, forgeries
from tests.stationarity.exact.check.forgeries import ABS, BY_LEMMA, PART, edited
from tests.support import DATA

STORED = DATA / "stored"
SOURCE = Path(referee.__file__).read_text()

# Each of these is abs(x), with x as symbol 0 and its absolute value as symbol 1.
LINEAR = {"kind": "abs-linear", "a": [0], "b": [1], "Z": [[1]]}
CPPAD = {"kind": "abs-normal", "dialect": "cppad", "J": [0], "Y": [1], "Z": [1]}
ADOLC = {"kind": "abs-normal", "dialect": "adolc", "J": [1], "Y": [0], "Z": [1]}
ABS_NODE = ABS["nodes"][0]
MAX_MIN = {"kind": "max-min", "A": [[1]], "groups": [[0]]}


def entries(*triples, shape=(1, 1)):
    return LINEAR | {"Z": {"shape": shape, "entries": triples}}


BAD_PROBLEMS = {
    "no object": [],
    "unknown kind": LINEAR | {"kind": "cubic"},
    "later version": LINEAR | {"version": 2},
    "provenance that is no object": LINEAR | {"provenance": 1},
    "misspelled key": LINEAR | {"piont": [1]},
    "missing key": {"kind": "abs-linear", "a": [0], "b": [1]},
    "text as a vector": LINEAR | {"a": "0"},
    "true as a number": LINEAR | {"b": [True]},
    "underscore in a number": LINEAR | {"a": ["0_0"]},
    "division by zero": LINEAR | {"a": ["0/0"]},
    "huge exponent": LINEAR | {"a": ["0e1001"]},
    "long point": LINEAR | {"point": [0, 0]},
    "surplus row": LINEAR | {"Z": [[1], [1]]},
    "surplus column": LINEAR | {"Z": [[1, 0]]},
    "switch that depends on itself": LINEAR | {"L": [[1]]},
    "entry given twice": entries([0, 0, 5], [0, 0, 1]),
    "entry with a fourth number": entries([0, 0, 1, 1]),
    "entry between rows": entries([0, "1/2", 1]),
    "entry above the matrix": entries([0, 0, 1], [-1, 0, 1]),
    "entry below the matrix": entries([0, 0, 1], [1, 0, 1]),
    "unknown dialect": ADOLC | {"dialect": "tapenade"},
    "key of the other dialect": CPPAD | {"cz": [1]},
    "long flat matrix": CPPAD | {"Z": [1, 1]},
    "z against the constants": CPPAD | {"c": [1], "z": [0]},
    "two outputs": CPPAD | {"J": [[0], [1]]},
    "name that is a number": ABS | {"nodes": [ABS_NODE, {"name": "2", "linear": 0}]},
    "name that is no text": ABS | {"nodes": [ABS_NODE, {"name": 2, "linear": 0}]},
    "name used twice": ABS | {"nodes": [{"name": "a", "linear": 0}, ABS_NODE]},
    "name not defined": ABS | {"output": {"a": 1, "y": 1}},
    "two operations": ABS | {"nodes": [ABS_NODE | {"relu": "x"}]},
    "empty maximum": ABS | {"nodes": [ABS_NODE, {"name": "b", "max": []}]},
    "empty minimum": MAX_MIN | {"groups": [[]]},
    "no groups": MAX_MIN | {"groups": []},
    "other loss": {"kind": "two-layer", "X": [], "y": [], "u": [1], "W": [[]], "loss": "hinge"},
}


def texts(pair):
    return tuple(map(json.dumps, pair))


INVALID = {name: texts(pair) for name, pair in (forgeries.FALSE | forgeries.MALFORMED).items()}
INVALID |= {
    "merge of a maximum with its mirror image": texts(
        (
            forgeries.function(
                {"a": 1, "b": -1}, a={"max": ["x", {"x": 2}]}, b={"max": [{"x": -1}, {"x": -2}]}
            ),
            forgeries.no_descent(merges=[[2, 1, "-1"]]),
        )
    ),
    "x as relu(x) - relu(-x), with both taken for 0": texts(
        (
            forgeries.function({"a": 1, "b": -1}, a={"max": [0, "x"]}, b={"max": [0, {"x": -1}]}),
            forgeries.hull(["0"], ["1"]),
        )
    ),
    "rate along a direction outside the variables": texts(
        edited(
            edited(forgeries.BY_INTERVALS, "claim", lower_sq="1/2"), "lower", direction={0: 1, 5: 1}
        )
    ),
    "hull weight without a point": texts(
        edited(forgeries.BY_HULL, "upper", weights=["1/2", "1/2", 0])
    ),
}
INVALID |= {
    f"{corpus.__name__}: {name}": texts(pair)
    for corpus in (forged_boxes, forged_cuts, forged_rays)
    for name, pair in (corpus.FALSE | corpus.MALFORMED).items()
    if name != "too many symbols"  # the referee has no limits on size
}
INVALID |= {name: texts(pair) for name, pair in forged_programs.INVALID.items()}
UNREADABLE = {name: texts(pair) for name, pair in forgeries.UNREADABLE.items()}
UNREADABLE |= {
    f"{corpus.__name__}: {name}": texts(pair)
    for corpus in (forged_boxes, forged_cuts, forged_rays, forged_programs)
    for name, pair in corpus.UNREADABLE.items()
}
UNREADABLE |= {name: texts((problem, BY_LEMMA[1])) for name, problem in BAD_PROBLEMS.items()}
UNREADABLE |= {
    "step with a space that is not ASCII": texts(edited(BY_LEMMA, PART, steps=["0\xa01"])),
    "key given twice": ('{"b": [-1], ' + json.dumps(LINEAR)[1:], json.dumps(BY_LEMMA[1])),
    "not JSON": ("{", json.dumps(BY_LEMMA[1])),
    "deep nesting": ("[" * 100_000, json.dumps(BY_LEMMA[1])),
}


def test_honest_proofs_are_valid():
    of_abs = [(problem, BY_LEMMA[1]) for problem in (LINEAR, CPPAD, ADOLC, entries([0, 0, 1]))]
    corpora = forgeries, forged_boxes, forged_cuts, forged_rays
    honest = [pair for corpus in corpora for pair in corpus.HONEST.values()]
    for pair in [*honest, *of_abs]:
        assert edits.referee_outcome(*texts(pair)) == "valid", pair


@pytest.mark.parametrize("outcome", [edits.referee_outcome, edits.package_outcome])
def test_forgeries_are_rejected_alike(outcome):
    assert [name for name, pair in INVALID.items() if outcome(*pair) != "invalid"] == []
    assert [name for name, pair in UNREADABLE.items() if outcome(*pair) != "unreadable"] == []


def test_each_guard_alone_stops_a_forgery(capsys):
    """Without any one guard, some forgery is accepted, or only a crash stops it."""

    def accepts(problem, certificate):
        return referee.judge(problem, certificate)[0] == referee.VALID

    attempts = [(accepts, *pair) for pair in [*INVALID.values(), *UNREADABLE.values()]]
    attempts.append(
        (lambda: referee.main(["one file"]) != 2 or "usage" not in capsys.readouterr().err,)
    )

    def one_gets_through():
        return any(guards.outcome(*a, refusals=referee.Rejected) != "rejected" for a in attempts)

    assert not one_gets_through()
    needless = []
    for guard in guards.guards_of(referee):
        with guard.removed():
            if not one_gets_through():
                needless.append(str(guard))
    assert not needless, "\n".join(needless)


def test_the_checkers_agree_on_stored_reference_and_edited_certificates():
    stored, reference = edits.stored_pairs(), edits.reference_pairs()
    assert len(stored) == len(list(STORED.rglob("*certificate*.json")))
    assert edits.compare(stored + reference) == ({"valid": len(stored + reference)}, [])
    routes = edits.route_pairs(3)
    assert edits.compare(routes) == ({"valid": 3 * len(edits.ROUTES)}, [])
    programs = edits.program_pairs(6)
    assert edits.compare(programs) == ({"valid": len(programs)}, [])
    edited_pairs = edits.edited_pairs([stored, reference, routes, programs], 800, seed=1)
    counts, disagreements = edits.compare(edited_pairs)
    assert disagreements == []
    assert min(counts[outcome] for outcome in edits.OUTCOMES) > 20


def spelled(function):
    def form(terms):
        return {str(symbol): str(value) for symbol, value in terms.items()}

    nodes = {str(symbol): list(map(form, node)) for symbol, node in function.nodes.items()}
    return {"nodes": nodes, "output": form(function.output)}


def test_nodes_have_their_pinned_numbers():
    for name, pinned in json.loads((STORED / "local_models.json").read_text()).items():
        document = referee.parse((STORED / "kinds" / f"{name}.json").read_text())
        assert spelled(referee.read_problem(document)[1]) == pinned, name


def test_edited_problems_of_every_kind_give_the_same_functions():
    rng, kinds = random.Random(2), set()
    paths = sorted([*STORED.glob("kinds/point-*[a-z].json"), *STORED.glob("problem-*.json")])
    originals = [path.read_text() for path in paths if "certificate" not in path.name]
    for _ in range(1500):
        edits.edit(document := json.loads(rng.choice(originals)), rng)
        text = json.dumps(document)
        try:
            model = problem_from_document(parse_json(text.encode())).local_model()
        except sat2stat.InputError:
            with pytest.raises(referee.Rejected):
                referee.read_problem(referee.parse(text))
            continue
        kind, f = referee.read_problem(referee.parse(text))
        kinds.add(kind)
        f = f.restrict(f.output) if f.is_constrained else f
        assert spelled(f) == spelled(model), text
        assert spelled(referee.switches_only(f)) == spelled(abs_normal(model)), text
        if f.n:
            secant = referee.secant_function(f, referee.symbol(0), 2)
            assert spelled(secant) == spelled(secant_model(model, {0: Q(1)}, Q(2))), text
    assert kinds == set(KINDS)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.decode().encode("utf-8-sig"),
        lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_files_as_people_save_them(save):
    Path("p").write_bytes(save((STORED / "secant.json").read_bytes()))
    Path("c").write_bytes(save((STORED / "certificate-secant.json").read_bytes()))
    assert referee.main(["p", "c"]) == 0


def test_huge_integers():
    huge = "1" + "0" * 5000
    Path("c").write_text(json.dumps(forgeries.descent({"0": "-1"}, lower_sq=huge + "0" * 5000)))
    for slope, code in ((huge, 0), ("9" * 5000, 1)):
        Path("p").write_text(f'{{"kind": "abs-linear", "a": [{slope}], "b": [], "Z": []}}')
        command = [sys.executable, "-I", "-S", referee.__file__, "p", "c"]
        done = subprocess.run(command, capture_output=True, check=False)
        assert (done.returncode, done.stderr) == (code, b"")


def test_bad_files_are_named(capsys):
    Path("c.gz").write_bytes(gzip.compress(b"{}"))
    for name, cause in (
        ("none", "No such file or directory: 'none'"),
        ("c.gz", "certificate: the key format is missing"),
        (STORED / "witness.npz", "certificate: not JSON"),
    ):
        assert referee.main([str(STORED / "function.json"), str(name)]) == 2
        assert cause in capsys.readouterr().err


def test_it_is_short_and_needs_the_standard_library_alone():
    nodes = list(ast.walk(ast.parse(SOURCE)))
    modules = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
    modules += [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    assert len(SOURCE.splitlines()) < 1200
