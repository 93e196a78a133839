"""Functions on which we race the peers: our families, functions from elsewhere, held-out ones."""

import gzip
import json
import math
import time
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np

import sat2stat
from benchmarks import held_out, held_out_applied
from benchmarks.formulas import unsatisfiable
from benchmarks.page import shown
from benchmarks.race import certified_verdict, decided, lead, race
from benchmarks.timing import timed_apart
from sat2stat.suites.thresholds import dense_layers, zonotope
from stationarity.problems.problem_file import problem_from_document

HERE = Path(__file__).parent
LIMIT, SHORT_LIMIT = 15, 5
ANSWERS = ("stationary", "not-stationary")
YICES = ("yices-or", "yices", "yices-unit")
STEP_SECONDS, THRESHOLD_SECONDS = 2, 12  # for the search for a threshold, which is not timed


def families(page):
    def reduced(variables, *reduction, **options):
        return sat2stat.reduce(unsatisfiable(variables, 1)[0], *reduction, **options).problem

    problems = {
        "plt-200": reduced(200),
        "dense-plt-100": reduced(100, scramble=0, dense=True),
        "anft-100": reduced(100, "anft"),
        "two-layer-20": reduced(20, "two-layer"),
        "zonotope-8": zonotope(8, 0),
        "dense-layers-6": dense_layers(6, 0),
    }
    peers = ("yices-or", "yices", "z3-or", "highs")
    races = {name: [race(p, "stationary", peers, SHORT_LIMIT)] for name, p in problems.items()}
    page.say(f"""Each cell holds our seconds, with the certificate made and checked, and then the
        fastest peer's. Losses are in bold. The *lead* is the geometric mean of their time over
        ours, in which a dash counts as the limit. Peers get the function with parallel kinks
        merged. First come our own families, against all three peers, with a limit of
        {SHORT_LIMIT} s.""")
    tabulate(page, "our own families", races, ["No descent"])

    paths = sorted((HERE.parent / "instances/challenge/problems").iterdir())
    verdicts = [timed_apart(SHORT_LIMIT, certified_verdict, path)[1] for path in paths]
    page.say(f"""Of the {len(paths)} instances of [the challenge](../instances/README.md), we prove
        {sum(map(bool, verdicts))} within that limit.""")

    lowerings = json.loads((HERE / "wild/descent.json").read_text())
    races = {
        name: [race(*case, peers_for(name), LIMIT) for case in wild(name, **lowering)]
        for name, lowering in lowerings.items()
    }
    page.say(f"""The next functions were designed apart from the engine, which was then tuned on
        them. For descent, the weight of the convex term is lowered to about 1% below what a known
        direction needs. The limit is {LIMIT} s. Of HiGHS and Yices, one that is known to be far
        behind is left out.""")
    columns = tabulate(page, "functions from elsewhere", races, ["No descent", "Descent"])
    page.aim("Functions from elsewhere decided", decided(columns[0])[0], least=len(races))


def wild(name, term, factor, direction):
    document = stored(f"wild/{name}")
    lowered = weighted(document, [term] if term else convex_terms(document), Fraction(factor))
    assert lowered.value(direction) < 0
    return zip((problem_from_document(document), lowered), ANSWERS, strict=True)


def peers_for(name):
    if name.startswith(("deep-relu", "exact-recovery")):
        return ("highs",)
    if name.startswith("hinge-encoding"):
        return YICES
    return (*YICES, "highs") if name.startswith(("fan", "market-split")) else ("highs", YICES[0])


def applied_fields(page):
    races = {}
    for path in sorted((HERE / "applied-functions").glob("*.json.gz")):
        name = path.name.partition(".")[0]
        document = stored(f"applied-functions/{name}")
        cases = [(problem_from_document(document), "stationary")]
        cases += [(problem, "not-stationary") for problem in lowered(document, 1, 15)]
        races[name] = [race(*case, ["highs"], LIMIT) for case in cases]
    page.say(f"""Against HiGHS on the big-M program, with a limit of {LIMIT} s. For descent, the
        weight of the convex term is lowered by 1% and by 15% from what a known direction needs.
        A direction of HiGHS counts only if it passes the exact check. The engine was tuned on
        these functions.""")
    titles = ["No descent", "Lowered by 1%", "Lowered by 15%"]
    columns = tabulate(page, "applied functions", races, titles)
    page.aim("Applied functions decided", decided(columns[0])[0], least=12)
    page.aim("The lead on applied functions", lead(columns[0]), "x", least=5)
    behind = sum(r.is_lost for column in columns for r in column)
    page.aim("Runs on applied functions that are behind HiGHS", behind, most=0)

    proofs = [
        ("`null-space-20x10x3`, written with `np.sort`", sorted_null_space(), 5),
        ("The copositivity of the Motzkin-Straus matrix of johnson8-2-4", johnson(), 10),
    ]
    rows = []
    for name, problem, aim in proofs:
        seconds, verdict = timed_apart(LIMIT, certified_verdict, problem)
        assert verdict in ("stationary", None), "a wrong verdict"
        rows.append([name, seconds])
        page.aim(name, seconds, " s", most=aim)
    page.table(["Proved and checked, without a peer", "Seconds"], rows)


def johnson():
    """It has no clique of five. The vertices are the pairs among 8 things, adjacent if disjoint."""
    pairs = [*map(set, combinations(range(8), 2))]
    matrix = 4 * np.array([[int(bool(a & b)) for b in pairs] for a in pairs]) - 1
    return sat2stat.reduce(matrix, source="copositivity").problem


def sorted_null_space():
    """`null-space-20x10x3`, whose file spells out the three largest entries by comparisons."""
    document = stored("applied-functions/null-space-20x10x3")
    nodes = document["nodes"][:20]
    matrix = np.array([[int(node["abs"].get(f"x{j}", 0)) for j in range(10)] for node in nodes])
    entries = abs(matrix @ sat2stat.variables(10))
    weight = Fraction(document["output"][nodes[0]["name"]])
    return (weight * entries.sum() - np.sort(entries)[-3:].sum()).at()


def stored(name):
    return json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes()))


def convex_terms(document):
    output = document["output"]
    return [node["name"] for node in document["nodes"] if Fraction(output.get(node["name"], 0)) > 0]


def weighted(document, terms, factor):
    changed = {term: str(Fraction(document["output"][term]) * factor) for term in terms}
    return problem_from_document(document | {"output": document["output"] | changed})


def lowered(document, *percents):
    """The problem with its weight so far under the largest that is shown to leave descent.

    The weight is a factor on the convex terms: on those with fractions, if there are any.
    """
    terms = convex_terms(document)
    terms = [term for term in terms if Fraction(document["output"][term]).denominator > 1] or terms

    def at(weight):
        return weighted(document, terms, rounded(weight))

    bare, problem = at(0), at(1)
    best, step, stop = 0, 0.25, time.process_time() + THRESHOLD_SECONDS
    while step > 0.002 and time.process_time() < stop:
        d = sat2stat.test(at(best * (1 + step)), timeout=STEP_SECONDS).direction
        if d is None:
            step /= 4
        else:
            best = bare.value(d) / (bare.value(d) - problem.value(d))
    return [at(best * (1 - percent / 100)) for percent in percents]


def rounded(weight):
    return Fraction(f"{float(weight):.4g}")


def held_out_families(page):
    pairs = {}
    for family, (_, sizes) in held_out.FAMILIES.items():
        for size in sizes:
            pairs[f"{family}-{size}"] = [
                held_out.member(family, size, 0, descends=descends) for descends in (False, True)
            ]
    for family, (_, sizes) in held_out_applied.FAMILIES.items():
        for size in sizes:
            gain, loss, threshold = held_out_applied.parts(family, size, 0)
            weights = rounded(1.03 * threshold), rounded(0.99 * threshold)
            pairs[f"{family}-{size}"] = [(weight * gain - loss).at() for weight in weights]
    peers = ("highs", "yices-or")
    races = {
        name: [race(*case, peers, SHORT_LIMIT) for case in zip(pair, ANSWERS, strict=True)]
        for name, pair in pairs.items()
    }
    page.say(f"""These best predict how a function of yours will fare. Each lies within 3% of its
        threshold of descent, which an independent oracle finds. The peers are HiGHS and Yices,
        with a limit of {SHORT_LIMIT} s.""")
    tabulate(page, "held-out families", races, ["No descent", "Descent"])


def tabulate(page, kind, races, titles):
    """Add the table and its losses to the page, and return its columns."""
    columns = list(zip(*races.values(), strict=True))
    rows = [[f"`{name}`", *row] for name, row in races.items()]
    rows.append(["Decided", *("{}/{}".format(*decided(column)) for column in columns)])
    rows.append(["Lead", *map(lead, columns)])
    page.table(["Function", *titles], rows)
    lost = [(name, r) for name, row in races.items() for r in row if r.is_lost]
    if lost:
        undecided = dict.fromkeys(f"`{name}`" for name, r in lost if math.isinf(r.ours))
        gaps = [r.ours - r.theirs for _, r in lost if math.isfinite(r.ours)]
        text = f"On {kind}, a peer wins {len(lost)} of {len(races) * len(titles)} runs."
        text += f" Only a peer decides {', '.join(undecided)}." if undecided else ""
        text += f" Where both finish, it wins by at most {shown(max(gaps))} s." if gaps else ""
        page.losses.append(text)
    return columns
