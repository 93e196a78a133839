"""Does the Lean checker accept too much? `python -m tests.fuzz.lean_certificates COUNT [--seed S]`

Run `lake build` in lean/ first. It starts from proofs that the Lean checker covers, stored and
fresh, and edits them as `edited_certificates` does. Whatever the Lean checker accepts, both Python
checkers must accept. It must not call invalid what they accept.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

import sat2stat
from reductions.sources.formulas import random_ksat
from tests.fuzz import edited_certificates as edits
from tests.support import ROOT, random_abs_linear

CHECK = ROOT / "lean" / ".lake" / "build" / "bin" / "check"
KINDS = ("plt", "max-min", "nnt", "abs-linear", "graph")
REDUCTIONS = ("plt", "max-min", "nnt", "anft")
ENGINE = "search:clauses"  # its proofs are always refutations


def judge(check, pair):
    """The exit code and the message for the JSON documents of a problem and a certificate."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("problem.json", "certificate.json")]
        for path, document in zip(paths, pair, strict=True):
            path.write_text(json.dumps(document))
        done = subprocess.run([check, *paths], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def uncovered(problem, certificate):
    """The names of all that the manual says is not covered, in a readable pair."""
    claim, lower, upper = (certificate[key] for key in ("claim", "lower", "upper"))
    names = {problem["kind"], claim["notion"]}
    names |= {evidence["type"] for evidence in (lower, upper) if evidence}
    if Fraction(claim["eps"]) > 0:
        names.add("eps")
    if claim["verdict"] == "unknown" and (lower or upper):
        names.add("unknown")
    if upper and upper["type"] == "subgradient":
        if upper["vector"]:
            names.add("subgradient other than zero")
        names |= {part["type"] for part in upper["proof"]["parts"] if "type" in part}
    return names - {*KINDS, "frechet", "slopes", "subgradient"}


def document_of(problem):
    with tempfile.TemporaryDirectory() as folder:
        sat2stat.save_problem(problem, path := Path(folder, "problem.json"))
        return json.loads(path.read_text())


def reduced_pairs(count):
    """So many small formulas through each reduction, with the certificates of their functions."""
    formulas = [random_ksat(3 + seed % 3, seed, ratio=5) for seed in range(count)]
    problems = [document_of(sat2stat.reduce(f, to).problem) for f in formulas for to in REDUCTIONS]
    return [(problem, edits.certificate_of(problem, engine=ENGINE)) for problem in problems]


def function_pairs(count):
    """So many random graphs and abs-linear functions, at the origin and elsewhere."""
    rng, problems = random.Random(0), []
    for seed in range(count):
        graph, fields = edits.random_function(rng, 2, 3), random_abs_linear(seed)
        problems += [graph, {"kind": "abs-linear", **fields}]
        if seed % 3 == 0:
            graph["point"] = [rng.randint(-1, 1) for _ in range(2)]
            problems[-1]["point"] = [rng.randint(-1, 1) for _ in fields["a"]]
    return [(problem, edits.certificate_of(problem, engine=ENGINE)) for problem in problems]


def covered_sources(count):
    """Lists of valid pairs to edit. Proofs of no descent, which have more rules, count twice."""
    stored = [pair for pair in edits.stored_pairs() if not uncovered(*pair)]
    sources = [stored, reduced_pairs(count), function_pairs(3 * count)]
    return sources + [[pair for pair in pairs if pair[1]["upper"]] for pairs in sources]


def compare(check, pairs):
    """How often each pair of outcomes (Python's, Lean's) occurred, and the faults."""
    counts, faults = Counter(), []
    for pair in pairs:
        texts = [json.dumps(document) for document in pair]
        python = edits.package_outcome(*texts), edits.referee_outcome(*texts)
        code, message = judge(check, pair)
        lean = edits.OUTCOMES[code] if code in range(3) else "crashed"
        counts[python[0], lean] += 1
        is_valid = python == ("valid", "valid")
        if lean in ("crashed", "invalid" if is_valid else "valid"):
            faults.append((f"Python: {python}; Lean: {code}, {message.strip()}", *texts))
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pairs = edits.edited_pairs(covered_sources(12), options.count, options.seed)
    counts, faults = compare(CHECK, pairs)
    for fault in faults:
        print(*fault, sep="\n  ")
    for (python, lean), count in sorted(counts.items()):
        print(f"{count} {python} in Python and {lean} in Lean")
    print(f"{len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
