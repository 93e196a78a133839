"""Read certificates from JSON. `docs/certificates.md` describes the format."""

import math
from typing import Any

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.proof import Boolean, Lemma, Merge, Part, Proof, Refutation, Step, Weights
from solvers.kernel.rational import Q, brief, rational
from stationarity.exact.check.certificate import (
    KINDS,
    Ascent,
    Cases,
    Certificate,
    Claim,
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
)
from stationarity.exact.check.fields import (
    read_each,
    read_form,
    read_integer,
    read_integers,
    read_pairs,
    regular_steps,
)
from stationarity.files import files
from stationarity.files.arrays import as_list, vector
from stationarity.files.files import PathLike, require_keys
from stationarity.problems.notions import Notion, Verdict

FORMAT = "sat2stat-certificate"
VERSION = 3
# How many integers follow each kind of row in its name.
ROW_NUMBERS = {"goal": 0, "floor": 2, "ceiling": 2, "sign": 1, "atom": 1}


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
        dimension = read_integer(document["dimension"])
    with located("lower"):
        lower = None if document.get("lower") is None else _lower(document["lower"])
    with located("upper"):
        upper = None if document.get("upper") is None else _upper(document["upper"])
    certificate = Certificate(claim, dimension, lower, upper)
    parts = (part for proof in certificate.proofs().values() for part in proof.parts)
    if document["version"] < 2 and not all(isinstance(part, Refutation) for part in parts):
        raise InputError("a part with a 'type' needs version 2 of the certificate format")
    if document["version"] < 3 and is_about_constraints(certificate):
        raise InputError("a penalty or a tangent needs version 3 of the certificate format")
    return certificate


def _claim(document: Any) -> Claim:
    require_keys(document, ["notion", "eps", "verdict", "lower_sq", "upper_sq"])
    if document["verdict"] not in list(Verdict):
        raise InputError(f"unknown verdict {brief(document['verdict'])}")
    bounds = (document["lower_sq"], document["upper_sq"])
    low, high = (math.inf if bound == "inf" else rational(bound) for bound in bounds)
    notion, eps = Notion.named(document["notion"]), rational(document["eps"])
    return Claim(notion, eps, Verdict(document["verdict"]), low, high)


def _lower(document: Any) -> Lower:
    if (kind := _type(document, "slopes", "secants", "tangent")) == "tangent":
        require_keys(document, ["type", "direction", "inward"])
        return Tangent(read_form(document["direction"]), read_form(document["inward"]))
    if kind == "slopes":
        require_keys(document, ["type", "directions"])
        return Slopes(read_each(document, "directions", read_form))
    require_keys(document, ["type", "direction", "merges", "parts"])
    merges = read_each(document, "merges", _merge)
    return Secants(read_form(document["direction"]), merges, read_each(document, "parts", _ascent))


def _upper(document: Any) -> Upper:
    if (kind := _type(document, "subgradient", "hull", "penalty")) == "penalty":
        require_keys(document, ["type", "weight", "margin", "proof"])
        weight, margin = rational(document["weight"]), rational(document["margin"])
        return Penalty(weight, margin, _proof(document["proof"]))
    if kind == "hull":
        require_keys(document, ["type", "points", "weights"])
        return Hull(
            read_each(document, "points", read_form), vector(document["weights"], "weights")
        )
    require_keys(document, ["type", "vector", "face", "proof"])
    return Subgradient(
        read_form(document["vector"]), _proof(document["proof"]), read_form(document["face"])
    )


def _type(document: Any, *allowed: str) -> str:
    if not isinstance(document, dict) or document.get("type") not in allowed:
        raise InputError(f"expected an object whose 'type' is {' or '.join(allowed)}")
    return str(document["type"])


def _ascent(document: Any) -> Ascent:
    require_keys(document, ["goal", "rate", "proof"])
    proof: Proof | Cases | None = None
    if isinstance(document["proof"], list):
        proof = Cases(read_each(document, "proof", lambda e: None if e is None else _boolean(e)))
    elif document["proof"] is not None:
        proof = _proof(document["proof"])
    return Ascent(read_form(document["goal"]), rational(document["rate"]), proof)


def _proof(document: Any) -> Proof:
    require_keys(document, ["merges", "parts"])
    return Proof(read_each(document, "merges", _merge), read_each(document, "parts", _part))


def _merge(entry: Any) -> Merge:
    if not isinstance(entry, list) or len(entry) != 3:
        raise InputError(f"expected [node, into, factor], found {brief(entry)}")
    return Merge(read_integer(entry[0]), read_integer(entry[1]), rational(entry[2]))


def _part(document: Any) -> Part:
    if isinstance(document, dict) and "type" in document:
        part: Part = rule_of(_type(document, *KINDS)).from_json(document)
        return part
    return _refutation(document)


def _refutation(document: Any) -> Refutation:
    require_keys(document, ["goal", "booleans", "lemmas", "steps"])
    return Refutation(
        read_form(document["goal"]),
        read_each(document, "booleans", _boolean),
        read_each(document, "lemmas", _lemma),
        regular_steps(as_list(document["steps"], "steps")) or read_each(document, "steps", _step),
    )


def _boolean(entry: Any) -> Boolean:
    return read_form(entry) if isinstance(entry, dict) else read_integer(entry)


def _lemma(document: Any) -> Lemma:
    require_keys(document, ["clause", "cases"], ["split"])
    split = None if document.get("split") is None else read_integer(document["split"])
    return Lemma(
        read_each(document, "clause", read_integer), read_each(document, "cases", _weights), split
    )


def _weights(document: Any) -> Weights:
    weights: dict[Any, Q] = {}
    for name, weight in read_pairs(document):
        kind, _, rest = name.partition(" ")
        numbers = read_integers(rest)
        if ROW_NUMBERS.get(kind) != len(numbers):
            raise InputError(f"{brief(name)} is not a row")
        weights[(kind, *numbers, 0, 0)[:3]] = rational(weight)
    if len(weights) < len(document):
        raise InputError("one row is given twice, in two spellings")
    return weights


def _step(line: Any) -> Step:
    numbers = read_integers(line)
    if 0 not in numbers:
        raise InputError(f"expected literals, 0 and hints, found {brief(line)}")
    middle = numbers.index(0)
    return Step(tuple(numbers[:middle]), numbers[middle + 1 :])
