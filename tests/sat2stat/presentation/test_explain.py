"""`explain`, judged by its printed text alone: a reader's parser recomputes what it says."""

import dataclasses
import functools
import itertools
import math
import pickle
import random
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli.proofs import explain as command
from sat2stat.presentation.proofs import explain
from solvers.kernel.rational import Q
from stationarity.problems.problem_file import problem_text
from tests.support import DATA, random_abs_linear

STORED = DATA / "stored"
PAIRS = [
    (path.with_name(path.name.split(".")[0] + ".json"), path)
    for path in sorted((STORED / "kinds").glob("*.certificate.json"))
] + [(STORED / f"{n}.json", STORED / f"certificate-{n}.json") for n in ("cases", "secant")]
NAME = r"[A-Za-z]\w*(?:\{[\d,]+\})?"


def triangle(x="x", y="y"):
    nodes = [{"name": n, "abs": f} for n, f in zip("abc", (x, y, {x: 1, y: 1}), strict=True)]
    return sat2stat.Graph([x, y], nodes, {"a": 1, "b": 1, "c": -1})


def explained(problem, latex=False, **options):
    certificate = sat2stat.test(problem, certificate=True, **options).certificate
    return explain(problem, certificate, latex=latex)


def evaluate(formula, values):
    """A printed formula's value. `values` gives each name's."""
    code = re.sub(r"\|([^|]+)\|", r"abs(\1)", formula).replace("^", "**")
    code = re.sub(
        rf"({NAME})(\(?)|\d+",
        lambda m: m[0] if m[2] else f"values({m[1]!r})" if m[1] else f"Fraction({m[0]})",
        code,
    )
    known = {"Fraction": Fraction, "values": values, "relu": lambda z: max(z, 0)}
    return eval(code, known | {"log": math.log, "exp": math.exp})


def equations(text):
    joined = re.sub(r"\n {8}(?=\S)", " ", text)
    return dict(re.findall(rf"^    ({NAME})(?:\(.*?\))? = (.*)$", joined, re.MULTILINE))


def valuation(text, point):
    """Names by the equations that the text displays, and else by `point`."""
    defined = equations(text)

    @functools.cache
    def value(name):
        return evaluate(defined[name], value) if name in defined else point(name)

    return value


def check_sums(text):
    """Each printed sum is 0 < 0, and each row holds whenever its printed reason does."""
    tables = [block.splitlines()[:-2] for block in text.split("\n\n") if "the sum" in block[-8:]]
    for rows, seed in itertools.product(tables, range(4)):
        values = valuation(
            text, lambda n, s=seed: Fraction(random.Random(f"{n}{s}").randint(-9, 9))
        )
        total, is_strict = 0, False
        for row in rows:
            inequality, reason = row.strip().split("    ")
            weighted = re.fullmatch(r"([\d/]+) \* \((.*)\)", inequality)
            weight, inequality = weighted.groups() if weighted else (1, inequality)
            left, relation = re.fullmatch(r"(.*) (<=?) 0", inequality).groups()
            assert Fraction(weight) > 0
            total += Fraction(weight) * evaluate(left, values)
            is_strict |= relation == "<"
            if reason.endswith("always"):
                assert evaluate(left, values) <= 0
                assert evaluate(reason.removesuffix(" always"), values)
            elif since := re.search(r"since (.*? 0)( by \(\d+\))?$", reason):
                assert evaluate(left, values) == 0 or not evaluate(since[1], values)
        assert total == 0 and is_strict, "\n".join(rows)
    return len(tables)


def check_logic(text):
    """What a step cites was concluded earlier, and says what the step takes from it."""
    flat = re.sub(r"\s+", " ", text)
    for proof in flat.split("All statements below")[1:]:
        steps = re.split(r"(?<=\.) \(\d+\) (?=[A-Z])", proof.split("no such point")[0])[1:]
        for number, step in enumerate(steps, 1):
            cited = re.findall(r"\((\d+)\) gives (.*? 0)[;.]", step)
            cited += [(n, s) for s, n in re.findall(r"since ([^<>]* (?:<|>=) 0) by \((\d+)", step)]
            for earlier, statement in cited:
                assert int(earlier) < number
                assert statement in steps[int(earlier) - 1].rsplit("So ", 1)[1]


def check_pieces(text, problem):
    """Each printed gradient gives the function's differences around the printed point."""
    pieces = re.findall(r"Around (.*?) the gradient is (.*?);", " ".join(text.split()))
    for piece in pieces:
        point, gradient = ([*map(Fraction, part.strip("()").split(","))] for part in piece)
        step = Fraction(1, 10**30)
        for index, entry in enumerate(gradient):
            moved = [x + step * (i == index) for i, x in enumerate(point)]
            assert problem.slope(moved) - problem.slope(point) == step * entry
    return len(pieces)


@pytest.mark.parametrize("engine", ["search", "enumerate"])
def test_the_triangle_inequality_is_two_cases(engine):
    text = explained(triangle(), engine=engine)
    assert "F = |x| + |y| - |x + y|" in text
    assert "(1) Suppose also that x + y >= 0." in text
    assert "|x + y| = -x - y, since x + y < 0 by (1)" in text
    assert "The point is Fréchet stationary." in text
    assert check_sums(text) == 2


def test_the_reader_notices_a_wrong_sum():
    with pytest.raises(AssertionError):
        check_sums(explained(triangle()).replace("x - |x| <= 0", "y - |y| <= 0"))


@pytest.mark.parametrize(("path", "certificate"), PAIRS, ids=lambda path: path.stem)
def test_stored_certificates(path, certificate):
    text, problem = explain(path, certificate), sat2stat.load_problem(path)
    check_sums(text)
    check_logic(text)
    assert not re.search(r"\b(floor|ceiling|atom|literal|clause|Boolean|goal|mpq)\b", text)
    names = [problem.variable_name(i) for i in range(problem.dimension)]
    spelled = [
        n.stem + ("_{%d,%d}" if len(n.subscripts) > 1 else "_%d" * len(n.subscripts)) % n.subscripts
        for n in names
    ]
    point = [Fraction(random.Random(i).randint(-5, 5)) for i in range(problem.dimension)]
    at = dict(zip(spelled, point, strict=True)) | {
        f"d{name}": value for name, value in zip(spelled, point, strict=True)
    }
    function, _, rest = text.split("The claim")[0].partition("The point is")
    if problem.kind == "program":  # its values are irrational
        step = {
            n: Fraction(str(x)) + at[n] / 10**7 for n, x in zip(spelled, problem.point, strict=True)
        }
        start = dict(zip(spelled, problem.point, strict=True))
        rise = valuation(function, step.get)("F") - valuation(function, start.get)("F")
        assert rise * 10**7 == pytest.approx(problem.slope(point), abs=1e-4)
    elif "too long" not in function:
        assert valuation(function, at.get)("F") == problem.value(point)
    for label in equations(rest).keys() & {"F", "f"}:
        assert valuation(rest, at.get)(label) == problem.slope(point)


@pytest.mark.parametrize("notion", ["frechet", "clarke", "limiting"])
def test_random_functions(notion):
    checked = 0
    for seed in range(20):
        problem = sat2stat.AbsLinear(**random_abs_linear(seed, switches=5))
        engine = ["search", "enumerate"][seed % 2]
        text = explained(problem, notion=notion, distance=True, engine=engine)
        checked += check_sums(text) + check_pieces(text, problem)
        check_logic(text)
    assert checked


def test_tolerance_and_an_empty_subdifferential():
    x = sat2stat.variables(1)
    text = explained((abs(x) + 3 * x).sum().at(), eps="5/2", distance=True)
    assert "subgradients is 4." in text and "at most 25/4" in text
    assert "no subgradient" in explained((-abs(x)).sum().at(), distance=True)


def test_a_large_proof_gets_an_outline():
    x = sat2stat.variables(300)
    text = explained((abs(x).sum() - abs(x.sum())).at())
    assert "In outline" in text and len(text) < 3000


def test_symbols_that_cancel_are_not_printed():
    problem = triangle()
    certificate = sat2stat.test(problem, engine="enumerate", certificate=True).certificate
    stray = {99: Q(1)}
    (part,) = certificate.upper.proof.parts
    number = len(part.booleans) + 1
    rows = {("atom", number, 0): Q(1), ("atom", -number, 0): Q(1)}
    last = part.lemmas[-1]
    cases = ({**last.cases[0], **rows},)
    # An absurd case proves both literals, which then cancel in the last sum.
    facts = [last._replace(clause=(literal,)) for literal in (number, -number)]
    lemmas = (*part.lemmas[:-1], *facts, last._replace(cases=cases))
    part = dataclasses.replace(part, booleans=(*part.booleans, stray), lemmas=lemmas)
    proof = dataclasses.replace(certificate.upper.proof, parts=(part,))
    upper = dataclasses.replace(certificate.upper, proof=proof)
    assert check_sums(explain(problem, dataclasses.replace(certificate, upper=upper))) == 4


def test_names_survive_files_and_pickles():
    nodes = [
        {"name": "unused", "abs": "cost"},
        {"name": "over", "relu": {"cost": 1, "1": -1}},
        {"name": "low", "min": ["over", "f"]},
        {"name": "gap", "abs": {"low": 1, "f": "-1/2", "cost": 0}},
    ]
    problem = sat2stat.Graph(["cost", "f"], nodes, {"gap": 1, "over": 2}, [1, 0])
    sat2stat.save_problem(problem, "named.json")
    for again in (sat2stat.load_problem("named.json"), pickle.loads(pickle.dumps(problem))):
        assert again.model() == problem.model()
        assert again.node_names() == {4: "gap"}
        assert explained(again) == explained(problem)
    assert "low = min(over, f)" in explained(problem)
    assert "\n    ff = " in explained(problem)  # f is the user's


def test_numbered_graphs_are_written_as_before():
    path = STORED / "problem-graph.json"
    assert problem_text(sat2stat.load_problem(path)) == path.read_text()


def invoke(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_command():
    problem = triangle()
    sat2stat.save_problem(problem, "p.json")
    sat2stat.save_certificate(sat2stat.test(problem, certificate=True).certificate, "c.json")
    assert invoke("p.json", "c.json").stdout == explain(problem, "c.json")
    assert invoke("p.json", "c.json", "--latex").stdout.startswith(r"\documentclass")
    Path("p.json").write_text(Path("p.json").read_text().replace('"c":-1', '"c":-2'))
    refused = invoke("p.json", "c.json")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "invalid" in refused.stderr
    witness = invoke(STORED / "network.npz", STORED / "witness.npz")
    assert witness.exit_code == 0 and "delta = 5.05e-01" in witness.stdout


def test_names_stay_text():
    problem = triangle("x}$\\input{no}%", "\u03b1_\u00e9\u4e2d\n\x1b[2J&#^~")
    assert "\x1b" not in explained(problem)
    document = explained(problem, latex=True)
    assert r"\input" not in document and "\x1b" not in document
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not installed")
    pairs = [*PAIRS, (STORED / "network.npz", STORED / "witness.npz")]
    bodies = [explain(*pair, latex=True).split(r"\begin{document}")[1] for pair in pairs]
    ending = r"\end{document}"
    Path("all.tex").write_text(
        "".join([document, *bodies]).replace(ending, r"\newpage") + ending, encoding="utf-8"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-2000:]


LEFT_OUT = r"In outline|too long|omit|\d more|\(about|\\approx|checker (finds|computes)"


@pytest.mark.parametrize("latex", [False, True])
@pytest.mark.parametrize(
    ("path", "certificate"),
    [
        *PAIRS,
        *(
            (STORED / f"{n}.json", STORED / f"certificate-{n}.json")
            for n in ("boxes", "cuts", "rays")
        ),
    ],
    ids=lambda path: path.stem,
)
def test_a_full_proof_leaves_nothing_out(path, certificate, latex):
    text = explain(path, certificate, latex=latex, full=True)
    assert not re.search(LEFT_OUT, " ".join(text.split()))


def test_a_long_proof_is_printed_in_full_and_adds_up():
    problem = sat2stat.reduce([*itertools.product((1, -1), (2, -2), (3, -3), (4, -4))]).problem
    certificate = sat2stat.test(problem, certificate=True).certificate
    assert re.search(LEFT_OUT, explain(problem, certificate))
    text = explain(problem, certificate, full=True)
    assert not re.search(LEFT_OUT, " ".join(text.split()))
    assert check_sums(text) > 10
    check_logic(text)


def test_every_sum_of_a_proof_by_cuts_adds_up_and_is_absurd():
    text = explain(STORED / "cuts.json", STORED / "certificate-cuts.json", full=True)
    text = re.sub(r"\n {8}(?=\S)", " ", text)
    rows = {number: sides for number, *sides in re.findall(r"\[(\d+)\] (.*) <=? (\S+)\n", text)}
    sums = re.findall(r"multiples:\s+(.*)\s+(.*) (<=?) (\S+)\s+But .* least\s+(\S+)\.", text)
    values = valuation(text, lambda name: Fraction(random.Random(name).randint(-99, 99)))

    def gap(left, right):
        return evaluate(left, values) - Fraction(right)

    assert len(sums) == text.count("Add up") > 1
    for terms, left, relation, right, least in sums:
        cited = re.findall(r"(\d+)\*\[(\d+)\]", terms)
        assert sum(int(m) * gap(*rows[number]) for m, number in cited) == gap(left, right)
        assert not evaluate(f"{least} {relation} {right}", values)


def test_every_line_of_a_proof_by_boxes_holds_in_its_case():
    text = explain(STORED / "boxes.json", STORED / "certificate-boxes.json", full=True)
    head, *cases = re.split(r"Case \d+\.\n\n", re.sub(r"\n {8}(?=\S)", " ", text))
    head = re.sub(r" and (a_\d+ =)", r"\n    \1", head)
    rng, checked = random.Random(0), 0
    for case in cases[:40]:
        lines = [line.strip() for line in case.split("\n\n")[0].splitlines()]
        box = re.findall(r"given (\S+) <= (\S+) <= (\S+)", "\n".join(lines))
        for _ in range(3):
            point = {
                name: Fraction(rng.choice(ends))
                for low, name, high in box
                for ends in [(low, high)]
            }
            values = valuation(head, point.get)
            if all(evaluate(line[6:], values) for line in lines if line.startswith("given")):
                for line in lines:
                    for claim in re.sub(r"^given |^for .* take ", "", line).split(", so "):
                        assert evaluate(claim, values), line
                checked += 1
    assert checked


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_constraints_long_numbers_and_long_sums_fit_the_page():
    x, y = sat2stat.variables(2)
    many = sat2stat.variables(60)
    questions = [
        ((x + y + abs(x - y)).at(constraints=[x >= 0, y >= 0]), {"notion": "sharp"}),
        ((-x).at(constraints=[x * x <= y]), {}),
        ((abs(x) + 1e-200 * abs(y) + x / 2).at(), {}),
        ((abs(many).sum() - many.sum()).at(constraints=[many.sum() <= 0]), {}),
    ]
    documents = []
    for problem, options in questions:
        certificate = sat2stat.test(problem, certificate=True, **options).certificate
        documents += [
            explain(problem, certificate, latex=True, full=full) for full in (False, True)
        ]
        documents.append(sat2stat.show(problem, latex=True))
    opening, ending = r"\begin{document}", r"\end{document}"
    bodies = (text.split(opening)[1].replace(ending, r"\newpage") for text in documents)
    Path("all.tex").write_text(documents[0].split(opening)[0] + opening + "".join(bodies) + ending)
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "all.tex"])
    assert b"Overfull" not in log
