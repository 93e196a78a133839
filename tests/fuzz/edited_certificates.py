"""Do the two checkers agree? `python -m tests.fuzz.edited_certificates COUNT [--seed S]`

It starts from the stored certificates, fresh ones for every reference case, some from the routes
`boxes`, `cuts` and `rays`, and some for random programs. It gives both checkers these and COUNT
edited copies. An edit changes the certificate or the problem. The checkers must agree on whether a
pair is valid, invalid or unreadable.
"""

import argparse
import copy
import json
import random
import sys
import tempfile
from collections import Counter
from fractions import Fraction
from itertools import islice
from pathlib import Path

import sat2stat
from sat2stat.referee import check as referee
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.files.files import parse_json
from stationarity.problems.problem_file import problem_from_document

DATA = Path(__file__).resolve().parents[1] / "data"
OUTCOMES = ("valid", "invalid", "unreadable")  # by exit code
NOTIONS = ("frechet", "clarke", "limiting")
ROUTES = ("boxes", "cuts", "rays")  # each has a kind of part of its own
STORED_PROBLEMS = dict.fromkeys(NOTIONS, "function")  # by certificate, if it has another name
STORED_PROBLEMS |= {"penalty": "mpec", "sharp": "mpec", "tangent": "disc"}
WORDS = [
    (*NOTIONS, "sharp"),
    ("stationary", "not-stationary", "unknown"),
    ("slopes", "secants", "subgradient", "hull", "penalty", "tangent"),
    ("le", "eq"),
    ("product", "quotient", "power", "abs_power", "norm"),
    ("goal", "floor", "ceiling", "sign", "atom"),
    ("abs", "relu", "linear", "max", "min", "exp", "sqrt"),
    ("plt", "max-min", "nnt", "abs-linear", "abs-normal"),
    ("graph", "program"),
    ("cppad", "adolc"),
    ROUTES,
]
ODD_VALUES = [None, True, [], {}, [[]], "", "x", "inf", "1/0", " 1 / 2", "1e2", 0.1, 1.0, 2**31, -1]


def package_outcome(problem, certificate):
    try:
        function = problem_from_document(parse_json(problem.encode()))
        evidence = certificate_from_document(parse_json(certificate.encode()))
    except sat2stat.InputError:
        return "unreadable"
    return "valid" if sat2stat.check_certificate(function, evidence) else "invalid"


def referee_outcome(problem, certificate):
    return OUTCOMES[referee.judge(problem, certificate)[0]]


def stored_pairs():
    """The JSON documents of each stored certificate's problem, and its own."""
    stored = DATA / "stored"
    paths = [(p.with_name(p.name.split(".")[0] + ".json"), p) for p in stored.glob("kinds/*.*.*")]
    paths.append((stored / "disagreement/problem.json", stored / "disagreement/certificate.json"))
    for path in stored.glob("certificate-*.json"):
        name = path.stem.removeprefix("certificate-")
        paths.append((stored / f"{STORED_PROBLEMS.get(name, name)}.json", path))
    return [tuple(json.loads(path.read_text()) for path in pair) for pair in sorted(paths)]


def reference_pairs():
    """The same for each reference case and notion, with a fresh certificate of the distance."""
    pairs = []
    for kind, keys in (("abs-linear", "a b c Z L point"), ("two-layer", "X y u W")):
        for case in json.loads((DATA / "reference" / f"{kind.replace('-', '_')}.json").read_text()):
            problem = {"kind": kind, **{key: case[key] for key in keys.split() if key in case}}
            pairs += [
                (problem, certificate_of(problem, notion=notion, distance=True))
                for notion in NOTIONS
            ]
    return pairs


def random_function(rng, n, count):
    """Nested absolute values and maxima, often plus a multiple of the maximum norm, a last node."""
    names, nodes = [f"x{i}" for i in range(n)], []

    def form(size):
        return {s: rng.choice([-2, -1, 1, 3]) for s in rng.sample(names, min(size, len(names)))}

    box = [{name: sign} for name in names for sign in (1, -1)]
    for k in range(count):
        arms = [form(rng.randint(1, 3)) for _ in range(rng.randint(1, 4))]
        nodes.append({"name": f"t{k}", **({"max": arms} if arms[1:] else {"abs": arms[0]})})
        names.append(f"t{k}")
    output = form(4) | ({"norm": rng.randint(1, 12)} if rng.random() < 0.7 else {})
    nodes.append({"name": "norm", "max": box})
    return {"kind": "graph", "variables": n, "nodes": nodes, "output": output}


def route_pairs(count):
    """For each of the ROUTES, so many random functions that it proves by its own kind of part."""
    rng, pairs = random.Random(0), []
    for route in ROUTES:
        problems = (random_function(rng, rng.randint(2, 3), 3) for _ in range(100 * count))
        tested = ((p, certificate_of(p, engine=f"search:{route}", timeout=2)) for p in problems)
        pairs += islice((pair for pair in tested if f'"{route}"' in json.dumps(pair[1])), count)
    return pairs


def program_pairs(count):
    """So many random MPECs and smooth functions, each with the certificates that it has."""
    from tests.fuzz import random_programs as programs  # which imports this module

    rng, questions = random.Random(0), []
    for _ in range(count):
        mpec = programs.document(programs.random_mpec(rng).problem())
        function = programs.random_function(rng)
        questions += [(mpec, "frechet"), (mpec, "sharp"), (function, "sharp"), (function, "clarke")]
    pairs = [(problem, certificate_of(problem, notion=notion)) for problem, notion in questions]
    return [pair for pair in pairs if pair[1]]


def certificate_of(problem, **options):
    function = problem_from_document(parse_json(json.dumps(problem).encode()))
    result = sat2stat.test(function, certificate=True, **options)
    if result.certificate is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        sat2stat.save_certificate(result.certificate, path := Path(folder, "certificate.json"))
        return json.loads(path.read_text())


def places(value):
    """Every (container, key) below a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def nearby(value, rng):
    """A value of the same type that differs a little."""
    if type(value) is int:
        return rng.choice([value + 1, value - 1, -value, 0, rng.randint(-3, 9)])
    if isinstance(value, list):
        return rng.sample(value, len(value))
    if not isinstance(value, str):
        return rng.choice([None, 1, {}, {"0": "1"}])
    for words in WORDS:
        if value in words:
            return rng.choice(words)
    if len(words := value.split()) > 1:  # a row or a step
        i = rng.randrange(len(words))
        changed = nearby(int(words[i]) if words[i].lstrip("-").isdigit() else words[i], rng)
        words[i : i + 1] = rng.choice([[str(changed)]] * 3 + [[], [words[i], str(changed)]])
        return " ".join(words)
    try:
        number = Fraction(value)
    except (ValueError, ZeroDivisionError):
        return rng.choice(["0", "1", "x0", "t0", value + "s"])
    return str(rng.choice([number + 1, number - 1, -number, 2 * number, number / 2, 0]))


def edit(document, rng):
    action = rng.choices(["nearby", "drop", "repeat", "borrow", "odd"], [10, 3, 4, 1, 2])[0]
    every = list(places(document))
    # Most edits spare the frame of the file, so that they reach the rules of proof.
    inner = [(c, k) for c, k in every if c is not document and not str(k).isalpha()]
    container, key = rng.choice(inner if inner and rng.random() < 0.7 else every)
    if action == "nearby":
        container[key] = nearby(container[key], rng)
    elif action == "drop":
        del container[key]
    elif action == "repeat" and isinstance(container, list):
        container.insert(rng.randint(0, len(container)), copy.deepcopy(container[key]))
    elif action == "repeat":
        container[nearby(key, rng)] = rng.choice([container.pop, container.get])(key)
    else:
        other, name = rng.choice(list(places(document)))
        container[key] = copy.deepcopy(rng.choice(ODD_VALUES) if action == "odd" else other[name])


def edited_pairs(sources, count, seed):
    """Copies with one to three edits. Each list of pairs in `sources` is drawn from as often."""
    rng = random.Random(seed)
    for _ in range(count):
        original = [json.dumps(document) for document in rng.choice(rng.choice(sources))]
        texts = original
        while texts == original:
            pair = [json.loads(text) for text in original]
            for _ in range(rng.choice([1, 1, 1, 2, 3])):
                edit(rng.choices(pair, [1, 2])[0], rng)
            texts = [json.dumps(document) for document in pair]
        yield pair


def compare(pairs):
    """How often each outcome occurred, and the pairs on which the checkers differ."""
    counts, disagreements = Counter(), []
    for pair in pairs:
        texts = [json.dumps(document) for document in pair]
        ours, theirs = package_outcome(*texts), referee_outcome(*texts)
        counts[ours] += 1
        if ours != theirs:
            disagreements.append((f"package: {ours}; referee: {referee.judge(*texts)[1]}", *texts))
    return counts, disagreements


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sources = {"stored": stored_pairs(), "reference": reference_pairs(), "routes": route_pairs(20)}
    sources["programs"] = program_pairs(30)
    edited = edited_pairs([*sources.values()], options.count, options.seed)
    failed = False
    for name, pairs in (sources | {"edited": edited}).items():
        counts, disagreements = compare(pairs)
        for disagreement in disagreements:
            print(*disagreement, sep="\n  ")
        tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
        print(f"{name}: {tally}; {len(disagreements)} disagreements", flush=True)
        failed |= bool(disagreements)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
