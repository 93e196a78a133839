"""Certificates as JSON. `docs/rules/certificate.md` describes what `_FIELDS` defines."""

import math
import re
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists, starts_of
from solvers.kernel.proof import (
    Boolean,
    Boxes,
    Cut,
    Cuts,
    Lemma,
    Merge,
    Proof,
    Rays,
    Refutation,
    Step,
    Steps,
    Weights,
)
from solvers.kernel.rational import Q, brief, rational, spell
from stationarity.exact.check.certificate import (
    KINDS,
    Ascent,
    Cases,
    Certificate,
    Claim,
    Hull,
    Penalty,
    Secants,
    Slopes,
    Subgradient,
    Tangent,
    is_about_constraints,
)
from stationarity.files import files
from stationarity.files.arrays import as_list, each
from stationarity.files.files import PathLike, require_keys
from stationarity.problems.notions import Notion, Verdict

FORMAT = "sat2stat-certificate"
VERSION = 3

_Reader: TypeAlias = Callable[[Any], Any]

_LOWER = {"slopes": Slopes, "secants": Secants, "tangent": Tangent}
_UPPER = {"subgradient": Subgradient, "hull": Hull, "penalty": Penalty}
_TYPES = {kind: name for kinds in (_LOWER, _UPPER, KINDS) for name, kind in kinds.items()}
_ROW_NUMBERS = {"goal": 0, "floor": 2, "ceiling": 2, "sign": 1, "atom": 1}  # in a row's name
_INDEX_DIGITS = 11  # more than any model has symbols, and few enough to convert quickly
_INTEGER_BOUND = 2**31  # literals and hints are kept in arrays of 32-bit integers
_REGULAR_STEP = re.compile("((?:-?[1-9][0-9]{0,8}+ )*+)0((?: [0-9]{1,9}+)*+)")


def load_certificate(path: PathLike) -> Certificate:
    """Read a certificate. Whether it is valid is for `check_certificate` to say."""
    with located(path):
        document = files.parse_json(files.read_bytes(path, limits.CERTIFICATE_BYTES))
        return certificate_from_document(document)


def certificate_from_document(document: Any) -> Certificate:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"not a certificate: expected an object whose 'format' is {FORMAT!r}")
    files.require_version(document.get("version"), VERSION, "certificate format")
    body = {key: value for key, value in document.items() if key not in ("format", "version")}
    certificate: Certificate = _record(Certificate, body)
    parts = (part for proof in certificate.proofs().values() for part in proof.parts)
    if document["version"] < 2 and not all(isinstance(part, Refutation) for part in parts):
        raise InputError("a part with a 'type' needs version 2 of the certificate format")
    if document["version"] < 3 and is_about_constraints(certificate):
        raise InputError("a penalty or a tangent needs version 3 of the certificate format")
    return certificate


def _record(kind: type, document: Any) -> Any:
    required, optional = _KEYS[kind]
    require_keys(document, required, optional)
    fields = {}
    for key, read in _FIELDS[kind].items():
        if isinstance(read, list):
            fields[key] = each(document[key], key, read[0])
        elif key not in optional or document.get(key) is not None:
            try:  # `located` would double the time for millions of lemmas
                fields[key] = read(document[key])
            except InputError as error:
                raise type(error)(f"{key}: {error}") from None
    return kind(**fields)


def _typed(kinds: dict[str, type], document: Any) -> Any:
    if not isinstance(document, dict) or document.get("type") not in list(kinds):
        raise InputError(f"expected an object whose 'type' is {' or '.join(kinds)}")
    return _record(kinds[document["type"]], document)


def read_part(document: Any) -> Any:
    is_typed = isinstance(document, dict) and "type" in document
    return _typed(KINDS, document) if is_typed else _record(Refutation, document)


def _verdict(word: Any) -> Verdict:
    if word not in list(Verdict):
        raise InputError(f"unknown verdict {brief(word)}")
    return Verdict(word)


def _bound(number: Any) -> Q | float:
    return math.inf if number == "inf" else rational(number)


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


def _numbers_by(read_key: _Reader, document: Any) -> dict[Any, Q]:
    if not isinstance(document, dict):
        raise InputError(f"expected an object, found {brief(document)}")
    numbers = {read_key(key): rational(value) for key, value in document.items()}
    if len(numbers) < len(document):
        raise InputError("one key is given twice, in two spellings")
    return numbers


def _index(key: str) -> int:
    if not (key.isascii() and key.isdigit() and len(key) <= _INDEX_DIGITS):
        raise InputError(f"{brief(key)} is not an index")
    return int(key)


def _row(name: str) -> tuple[Any, ...]:
    kind, _, rest = name.partition(" ")
    numbers = _integers(rest)
    if _ROW_NUMBERS.get(kind) != len(numbers):
        raise InputError(f"{brief(name)} is not a row")
    return (kind, *numbers, 0, 0)[:3]


def _form(document: Any) -> Form:
    return {index: number for index, number in _numbers_by(_index, document).items() if number}


def _boolean(entry: Any) -> Boolean:
    return _form(entry) if isinstance(entry, dict) else _integer(entry)


def _merge(entry: Any) -> Merge:
    if not isinstance(entry, list) or len(entry) != 3:
        raise InputError(f"expected [node, into, factor], found {brief(entry)}")
    return Merge(_integer(entry[0]), _integer(entry[1]), rational(entry[2]))


def _rate_proof(document: Any) -> Any:
    if isinstance(document, list):
        return Cases(each(document, "cases", partial(_unless_null, _boolean)))
    return _unless_null(partial(_record, Proof), document)


def _unless_null(read: _Reader, document: Any) -> Any:
    return None if document is None else read(document)


def _box_entry(entry: Any) -> Any:
    if type(entry) not in (int, str):
        raise InputError(f"expected a symbol's number or a leaf, found {brief(entry)}")
    return entry


def _cut_entry(entry: Any) -> Any:
    if isinstance(entry, dict):
        return _record(Cut, entry)
    return entry if entry is None or isinstance(entry, str) else _integer(entry)


def _steps(document: Any) -> Sequence[Step]:
    """Millions of hints are read at once, into arrays, if they are spelt as we write them."""
    lines = as_list(document, "steps")
    regular = [m for line in lines if type(line) is str and (m := _REGULAR_STEP.fullmatch(line))]
    if len(regular) < len(lines):
        return each(lines, "steps", _step)

    def lists(texts: list[str]) -> Lists:  # each number comes with one blank
        starts = starts_of([text.count(" ") for text in texts])
        return Lists(starts, np.fromstring("".join(texts), np.int64, sep=" "))

    return Steps(lists([match[1] for match in regular]), lists([match[2] for match in regular]))


def _step(line: Any) -> Step:
    numbers = _integers(line)
    if 0 not in numbers:
        raise InputError(f"expected literals, 0 and hints, found {brief(line)}")
    middle = numbers.index(0)
    return Step(tuple(numbers[:middle]), numbers[middle + 1 :])


_FIELDS: dict[type, dict[str, _Reader | list[_Reader]]] = {
    Certificate: {
        "claim": partial(_record, Claim),
        "dimension": _integer,
        "lower": partial(_typed, _LOWER),
        "upper": partial(_typed, _UPPER),
    },
    Claim: {
        "notion": Notion.named,
        "eps": rational,
        "verdict": _verdict,
        "lower_sq": _bound,
        "upper_sq": _bound,
    },
    Slopes: {"directions": [_form]},
    Secants: {"direction": _form, "merges": [_merge], "parts": [partial(_record, Ascent)]},
    Ascent: {"goal": _form, "rate": rational, "proof": _rate_proof},
    Tangent: {"direction": _form, "inward": _form},
    Subgradient: {"vector": _form, "face": _form, "proof": partial(_record, Proof)},
    Hull: {"points": [_form], "weights": [rational]},
    Penalty: {"weight": rational, "margin": rational, "proof": partial(_record, Proof)},
    Proof: {"merges": [_merge], "parts": [read_part]},
    Refutation: {
        "goal": _form,
        "booleans": [_boolean],
        "lemmas": [partial(_record, Lemma)],
        "steps": _steps,
    },
    Lemma: {"clause": [_integer], "split": _integer, "cases": [partial(_numbers_by, _row)]},
    Boxes: {"goal": _form, "scales": [rational], "tree": [_box_entry]},
    Cuts: {
        "goal": _form,
        "lines": [_form],
        "scales": [rational],
        "gauges": [_form],
        "tree": [_cut_entry],
    },
    Cut: {"form": _form, "bound": rational},
    Rays: {"goal": _form, "norm": partial(_unless_null, _integer)},
}
"""Each record's keys, which are its attributes, and their readers. Brackets mean a list."""

_OPTIONAL = ("lower", "upper", "split")  # these may also be null
_KEYS = {
    kind: (
        [key for key in fields if key not in _OPTIONAL] + ["type"] * (kind in _TYPES),
        [key for key in fields if key in _OPTIONAL],
    )
    for kind, fields in _FIELDS.items()
}


def save_certificate(certificate: Certificate, path: PathLike) -> None:
    """Write a certificate, compressed if the name ends in .gz, .xz or .bz2."""
    from stationarity.files.output import write_text  # which no check loads

    write_text(path, certificate_text(certificate))


def certificate_text(certificate: Certificate) -> str:
    from stationarity.files.output import json_text

    # Checkers that referees hold already can go on reading what needs no new rule.
    version = VERSION if is_about_constraints(certificate) else 2
    return json_text({"format": FORMAT, "version": version, **_json(certificate)})


def _json(value: Any) -> Any:
    match value:
        case None | int() | str():
            return value
        case dict():
            return {str(symbol): str(value[symbol]) for symbol in sorted(value)}
        case Lemma(clause, cases, split):
            optional = {} if split is None else {"split": split}
            return {"clause": clause, **optional, "cases": [*map(_weights_json, cases)]}
        case Step(clause, hints):
            return ("%d " * (len(clause) + 1 + len(hints)))[:-1] % (*clause, 0, *hints)
        case Cases(entries):
            return _json(entries)
    if type(value) in _FIELDS:
        named = {"type": _TYPES[type(value)]} if type(value) in _TYPES else {}
        return named | {key: _json(getattr(value, key)) for key in _FIELDS[type(value)]}
    return [*map(_json, value)] if isinstance(value, Sequence) else spell(value)


def _weights_json(weights: Weights) -> dict[str, str]:
    return {
        " ".join(map(str, row[: 1 + _ROW_NUMBERS[row[0]]])): str(weight)
        for row, weight in weights.items()
    }
