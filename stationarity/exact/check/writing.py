"""Write certificates as JSON. Whatever is written is checked afresh when it is read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solvers.kernel.integers import Indices
from solvers.kernel.lists import chunks, starts_of
from solvers.kernel.proof import (
    Lemma,
    Merge,
    Part,
    Proof,
    Refutation,
    Step,
    Steps,
)
from solvers.kernel.rational import spell
from stationarity.exact.check.certificate import (
    Cases,
    Certificate,
    Hull,
    Lower,
    Penalty,
    Secants,
    Slopes,
    Subgradient,
    Tangent,
    Upper,
    is_about_constraints,
    rule_of,
    type_of,
)
from stationarity.exact.check.certificate_file import FORMAT, ROW_NUMBERS, VERSION
from stationarity.exact.check.fields import (
    form_json,
)
from stationarity.files import output
from stationarity.files.files import PathLike

_FEW_STEPS = 30  # below this, a loop beats the fixed cost of arrays
_CHUNK = 1 << 18  # numbers at once
_SPACE, _NEWLINE, _MINUS, _ZERO = b" \n-0"


def save_certificate(certificate: Certificate, path: PathLike) -> None:
    """Write a certificate, compressed if the name ends in .gz, .xz or .bz2."""
    output.write_text(path, certificate_text(certificate))


def certificate_text(certificate: Certificate) -> str:
    claim = certificate.claim
    document = {
        "format": FORMAT,
        # Checkers that referees hold already can go on reading what needs no new rule.
        "version": VERSION if is_about_constraints(certificate) else 2,
        "claim": {
            "notion": claim.notion,
            "eps": spell(claim.eps),
            "verdict": claim.verdict,
            "lower_sq": spell(claim.lower_sq),
            "upper_sq": spell(claim.upper_sq),
        },
        "dimension": certificate.dimension,
        "lower": certificate.lower and _evidence_json(certificate.lower),
        "upper": certificate.upper and _evidence_json(certificate.upper),
    }
    return output.json_text(document)


def _evidence_json(evidence: Lower | Upper) -> dict[str, Any]:
    match evidence:
        case Slopes(directions):
            return {"type": "slopes", "directions": [form_json(d) for d in directions]}
        case Tangent(direction, inward):
            return {
                "type": "tangent",
                "direction": form_json(direction),
                "inward": form_json(inward),
            }
        case Penalty(weight, margin, proof):
            return {
                "type": "penalty",
                "weight": str(weight),
                "margin": str(margin),
                "proof": _proof_json(proof),
            }
        case Hull(points, weights):
            return {
                "type": "hull",
                "points": [form_json(point) for point in points],
                "weights": [str(weight) for weight in weights],
            }
        case Subgradient(subgradient, proof, face):
            return {
                "type": "subgradient",
                "vector": form_json(subgradient),
                "face": form_json(face),
                "proof": _proof_json(proof),
            }
        case Secants(direction, merges, parts):
            return {
                "type": "secants",
                "direction": form_json(direction),
                "merges": _merges_json(merges),
                "parts": [
                    {
                        "goal": form_json(goal),
                        "rate": str(rate),
                        "proof": _ascent_json(proof),
                    }
                    for goal, rate, proof in parts
                ],
            }


def _ascent_json(proof: Proof | Cases | None) -> object:
    if isinstance(proof, Cases):
        return [form_json(entry) if isinstance(entry, dict) else entry for entry in proof.entries]
    return None if proof is None else _proof_json(proof)


def _merges_json(merges: Sequence[Merge]) -> list[tuple[int, int, str]]:
    return [(node, into, str(factor)) for node, into, factor in merges]


def _proof_json(proof: Proof) -> dict[str, Any]:
    return {"merges": _merges_json(proof.merges), "parts": [*map(_part_json, proof.parts)]}


def _part_json(part: Part) -> dict[str, Any]:
    if not isinstance(part, Refutation):
        name = type_of(part)
        return {"type": name, **rule_of(name).to_json(part)}
    return {
        "goal": form_json(part.goal),
        "booleans": [b if isinstance(b, int) else form_json(b) for b in part.booleans],
        "lemmas": [_lemma_json(lemma) for lemma in part.lemmas],
        "steps": step_lines(part.steps),
    }


def _lemma_json(lemma: Lemma) -> dict[str, Any]:
    cases = [
        {" ".join(map(str, row[: 1 + ROW_NUMBERS[row[0]]])): str(w) for row, w in rows.items()}
        for rows in lemma.cases
    ]
    split = {} if lemma.split is None else {"split": lemma.split}
    return {"clause": lemma.clause, **split, "cases": cases}


def step_lines(steps: Sequence[Step]) -> list[str]:
    """The lines "literals 0 hints"."""
    if not isinstance(steps, Steps) or len(steps) < _FEW_STEPS:
        return [" ".join(map(str, (*clause, 0, *hints))) for clause, hints in steps]
    lines = []
    starts = starts_of(steps.clauses.lengths + 1 + steps.hints.lengths)
    for first, stop in chunks(starts, _CHUNK):
        chosen, bounds = np.arange(first, stop), starts[first : stop + 1] - starts[first]
        clauses, hints = steps.clauses.take(chosen), steps.hints.take(chosen)
        numbers = np.zeros(bounds[-1], np.int64)
        for lists, shifts in ((clauses, hints.starts[:-1]), (hints, clauses.starts[1:] + 1)):
            places = np.repeat(shifts + chosen - first, lists.lengths)
            numbers[places + np.arange(len(places))] = lists.items
        lines += _text(numbers, bounds[1:] - 1).splitlines()
    return lines


def _text(numbers: Indices, last_in_line: Indices) -> str:
    """Each number gets a row of cells: sign, digits and separator. Cells left at 0 are dropped."""
    rest = np.abs(numbers)
    width = len(str(rest.max()))
    cells = np.zeros((width + 2, len(numbers)), np.uint8)
    cells[0] = (numbers < 0) * _MINUS
    for column in range(width, 0, -1):
        higher = rest // 10
        cells[column] = (rest - 10 * higher + _ZERO) * ((rest > 0) | (column == width))
        rest = higher
    cells[-1] = _SPACE
    cells[-1, last_in_line] = _NEWLINE
    return cells.T.tobytes().translate(None, b"\0").decode()
