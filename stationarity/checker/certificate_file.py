"""Certificates as JSON. `docs/certificates.md` describes the format."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form
from solvers.kernel.proof import Boolean, Lemma, Merge, Proof, Refutation, Step, Weights
from solvers.kernel.rational import Q, brief, rational, spell
from stationarity.checker.certificate import (
    Ascent,
    Cases,
    Certificate,
    Claim,
    Hull,
    Lower,
    Secants,
    Slopes,
    Subgradient,
    Upper,
)
from stationarity.checker.step_text import regular_steps, step_lines
from stationarity.io import files
from stationarity.io.arrays import as_list, vector
from stationarity.io.files import PathLike, require_keys
from stationarity.problems.notions import Notion, Verdict

FORMAT = "sat2stat-certificate"
VERSION = 1
_INDEX_DIGITS = 11  # more than any model has symbols, and few enough to convert quickly
_INTEGER_BOUND = 2**31  # literals and hints are kept in arrays of 32-bit integers
# How many integers follow each kind of row in its name.
_ROW_NUMBERS = {"goal": 0, "floor": 2, "ceiling": 2, "sign": 1, "atom": 1}
_Item = TypeVar("_Item")


def save_certificate(certificate: Certificate, path: PathLike) -> None:
    """Write a certificate, compressed if the name ends in .gz, .xz or .bz2."""
    claim = certificate.claim
    document = {
        "format": FORMAT,
        "version": VERSION,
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
    files.write_text(path, files.json_text(document))


def _evidence_json(evidence: Lower | Upper) -> dict[str, Any]:
    match evidence:
        case Slopes(directions):
            return {"type": "slopes", "directions": [_form_json(d) for d in directions]}
        case Hull(points, weights):
            return {
                "type": "hull",
                "points": [_form_json(point) for point in points],
                "weights": [str(weight) for weight in weights],
            }
        case Subgradient(subgradient, proof, face):
            return {
                "type": "subgradient",
                "vector": _form_json(subgradient),
                "face": _form_json(face),
                "proof": _proof_json(proof),
            }
        case Secants(direction, merges, parts):
            return {
                "type": "secants",
                "direction": _form_json(direction),
                "merges": _merges_json(merges),
                "parts": [
                    {
                        "goal": _form_json(goal),
                        "rate": str(rate),
                        "proof": _ascent_json(proof),
                    }
                    for goal, rate, proof in parts
                ],
            }


def _ascent_json(proof: Proof | Cases | None) -> object:
    if isinstance(proof, Cases):
        return [_form_json(entry) if isinstance(entry, dict) else entry for entry in proof.entries]
    return None if proof is None else _proof_json(proof)


def _form_json(form: Form) -> dict[str, str]:
    return {str(symbol): str(form[symbol]) for symbol in sorted(form)}


def _merges_json(merges: Sequence[Merge]) -> list[tuple[int, int, str]]:
    return [(node, into, str(factor)) for node, into, factor in merges]


def _proof_json(proof: Proof) -> dict[str, Any]:
    parts = [
        {
            "goal": _form_json(part.goal),
            "booleans": [b if isinstance(b, int) else _form_json(b) for b in part.booleans],
            "lemmas": [_lemma_json(lemma) for lemma in part.lemmas],
            "steps": step_lines(part.steps),
        }
        for part in proof.parts
    ]
    return {"merges": _merges_json(proof.merges), "parts": parts}


def _lemma_json(lemma: Lemma) -> dict[str, Any]:
    cases = [
        {" ".join(map(str, row[: 1 + _ROW_NUMBERS[row[0]]])): str(w) for row, w in rows.items()}
        for rows in lemma.cases
    ]
    split = {} if lemma.split is None else {"split": lemma.split}
    return {"clause": lemma.clause, **split, "cases": cases}


def load_certificate(path: PathLike) -> Certificate:
    """Read a certificate. Whether it is valid is for `check_certificate` to say."""
    with located(path):
        document = files.parse_json(files.read_bytes(path, limits.CERTIFICATE_BYTES))
        return certificate_from_document(document)


def certificate_from_document(document: Any) -> Certificate:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"not a certificate: expected an object whose 'format' is {FORMAT!r}")
    files.require_version(document.get("version"), VERSION, "certificate format")
    require_keys(document, ["format", "version", "claim", "dimension"], ["lower", "upper"])
    with located("claim"):
        claim = _claim(document["claim"])
    with located("dimension"):
        dimension = _integer(document["dimension"])
    with located("lower"):
        lower = None if document.get("lower") is None else _lower(document["lower"])
    with located("upper"):
        upper = None if document.get("upper") is None else _upper(document["upper"])
    return Certificate(claim, dimension, lower, upper)


def _claim(document: Any) -> Claim:
    require_keys(document, ["notion", "eps", "verdict", "lower_sq", "upper_sq"])
    if document["verdict"] not in list(Verdict):
        raise InputError(f"unknown verdict {brief(document['verdict'])}")
    bounds = (document["lower_sq"], document["upper_sq"])
    low, high = (math.inf if bound == "inf" else rational(bound) for bound in bounds)
    notion, eps = Notion.named(document["notion"]), rational(document["eps"])
    return Claim(notion, eps, Verdict(document["verdict"]), low, high)


def _lower(document: Any) -> Lower:
    if _type(document, "slopes", "secants") == "slopes":
        require_keys(document, ["type", "directions"])
        return Slopes(_each(document, "directions", _form))
    require_keys(document, ["type", "direction", "merges", "parts"])
    merges = _each(document, "merges", _merge)
    return Secants(_form(document["direction"]), merges, _each(document, "parts", _ascent))


def _upper(document: Any) -> Upper:
    if _type(document, "subgradient", "hull") == "hull":
        require_keys(document, ["type", "points", "weights"])
        return Hull(_each(document, "points", _form), vector(document["weights"], "weights"))
    require_keys(document, ["type", "vector", "face", "proof"])
    return Subgradient(
        _form(document["vector"]), _proof(document["proof"]), _form(document["face"])
    )


def _type(document: Any, *allowed: str) -> object:
    if not isinstance(document, dict) or document.get("type") not in allowed:
        raise InputError(f"expected an object whose 'type' is {' or '.join(allowed)}")
    return document["type"]


def _ascent(document: Any) -> Ascent:
    require_keys(document, ["goal", "rate", "proof"])
    proof: Proof | Cases | None = None
    if isinstance(document["proof"], list):
        proof = Cases(_each(document, "proof", lambda e: None if e is None else _boolean(e)))
    elif document["proof"] is not None:
        proof = _proof(document["proof"])
    return Ascent(_form(document["goal"]), rational(document["rate"]), proof)


def _proof(document: Any) -> Proof:
    require_keys(document, ["merges", "parts"])
    return Proof(_each(document, "merges", _merge), _each(document, "parts", _refutation))


def _merge(entry: Any) -> Merge:
    if not isinstance(entry, list) or len(entry) != 3:
        raise InputError(f"expected [node, into, factor], found {brief(entry)}")
    return Merge(_integer(entry[0]), _integer(entry[1]), rational(entry[2]))


def _refutation(document: Any) -> Refutation:
    require_keys(document, ["goal", "booleans", "lemmas", "steps"])
    return Refutation(
        _form(document["goal"]),
        _each(document, "booleans", _boolean),
        _each(document, "lemmas", _lemma),
        regular_steps(as_list(document["steps"], "steps")) or _each(document, "steps", _step),
    )


def _boolean(entry: Any) -> Boolean:
    return _form(entry) if isinstance(entry, dict) else _integer(entry)


def _lemma(document: Any) -> Lemma:
    require_keys(document, ["clause", "cases"], ["split"])
    split = _integer(document["split"]) if "split" in document else None
    return Lemma(_each(document, "clause", _integer), _each(document, "cases", _weights), split)


def _weights(document: Any) -> Weights:
    weights: dict[Any, Q] = {}
    for name, weight in _pairs(document):
        kind, _, rest = name.partition(" ")
        numbers = _integers(rest)
        if _ROW_NUMBERS.get(kind) != len(numbers):
            raise InputError(f"{brief(name)} is not a row")
        weights[(kind, *numbers, 0, 0)[:3]] = rational(weight)
    if len(weights) < len(document):
        raise InputError("one row is given twice, in two spellings")
    return weights


def _step(line: Any) -> Step:
    numbers = _integers(line)
    if 0 not in numbers:
        raise InputError(f"expected literals, 0 and hints, found {brief(line)}")
    middle = numbers.index(0)
    return Step(tuple(numbers[:middle]), numbers[middle + 1 :])


def _form(document: Any) -> Form:
    form = {}
    for key, value in _pairs(document):
        if not (key.isascii() and key.isdigit() and len(key) <= _INDEX_DIGITS):
            raise InputError(f"{brief(key)} is not an index")
        form[int(key)] = rational(value)
    if len(form) < len(document):
        raise InputError("one index is given twice, in two spellings")
    return form if all(form.values()) else {index: x for index, x in form.items() if x}


def _pairs(document: Any) -> list[tuple[str, Any]]:
    if not isinstance(document, dict):
        raise InputError(f"expected an object, found {brief(document)}")
    return list(document.items())


def _integer(value: Any) -> int:
    if type(value) is not int or abs(value) >= _INTEGER_BOUND:
        raise InputError(f"expected a 32-bit integer, found {brief(value)}")
    return value


def _integers(text: Any) -> "array[int]":
    try:
        if not text.isascii() or "_" in text:  # int() would read these, and other tools not
            raise ValueError
        return array("i", map(int, text.split()))
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"expected a string of 32-bit integers, found {brief(text)}") from None


def _each(document: dict[str, Any], key: str, read: Callable[[Any], _Item]) -> tuple[_Item, ...]:
    items: list[_Item] = []
    for entry in as_list(document[key], key):
        try:
            items.append(read(entry))
        except InputError as error:
            raise type(error)(f"{key}[{len(items)}]: {error}") from None
    return tuple(items)
