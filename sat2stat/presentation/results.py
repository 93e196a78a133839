"""Each kind of result as a title and a few labelled lines."""

import math
import textwrap
from collections.abc import Sequence
from fractions import Fraction
from functools import singledispatch
from typing import NamedTuple

from reductions.validation.trial import Validation
from sat2stat.presentation.notation import Rounding
from sat2stat.presentation.pages import counted
from sat2stat.presentation.summaries import claim_of, near_summary, network_summary
from solvers.kernel.rational import Q, rational
from stationarity.exact.check.certificate import Certificate
from stationarity.exact.result import Result
from stationarity.functions.function_file import StoredFunction
from stationarity.near.check.witness import NearWitness
from stationarity.near.result import NearResult
from stationarity.networks.result import NetworkResult
from stationarity.problems.notions import Notion, Verdict

_NOTATION = Rounding()
_MOST_ENTRIES, _MOST_NOTES = 12, 5


class Summary(NamedTuple):
    title: str
    rows: Sequence[tuple[str, str]]


@singledispatch
def summary_of(value: object) -> Summary | None:
    return None


@summary_of.register
def _result(result: Result) -> Summary:
    doubt = "" if result.certified or result.verdict == Verdict.UNKNOWN else ", uncertified"
    title = f"{result.verdict} ({_question(result.notion, result.eps)}{doubt})"
    rows = _distance(result.lower_sq, result.upper_sq)
    if result.subgradient is not None and result.upper_sq:
        label = "a subgradient" if result.distance_sq is None else "nearest subgradient"
        rows.append((label, _vector(result.subgradient)))
    if result.direction is not None:
        label = "direction that does not rise" if result.notion == "sharp" else "descent direction"
        rows.append((label, _vector(result.direction)))
    for name in ("likq", "sq", "liad"):
        if result.details.get(name) is not None:
            rows.append((name.upper(), "holds" if result.details[name] else "fails"))
    if not result.exact:
        rows.append(("not exact", "the answer rests on floating point"))
    rows.append(("engine", f"{result.engine}, {result.seconds:.3f} s"))
    return Summary(title, rows + _notes("note", result.notes))


@summary_of.register
def _certificate(certificate: Certificate) -> Summary:
    claim = certificate.claim
    question = _question(claim.notion, claim.eps)
    rows = [*_distance(claim.lower_sq, claim.upper_sq), ("variables", f"{certificate.dimension:,}")]
    return Summary(f"certificate that claims {claim.verdict} ({question})", rows)


@summary_of.register
def _network(result: NetworkResult) -> Summary:
    title, rows = network_summary(result)
    rows.insert(0, ("objective", _NOTATION.prose(result.objective)))
    return Summary(title, rows + _notes("note", result.notes))


@summary_of.register
def _near(result: NearResult) -> Summary:
    title, rows = near_summary(result)
    return Summary(title, rows + _notes("note", result.notes))


@summary_of.register
def _near_witness(witness: NearWitness) -> Summary:
    rows = [("claim", claim_of(witness)), ("variables", f"{len(witness.x):,}")]
    return Summary(f"witness that claims {witness.verdict}", rows)


@summary_of.register
def _stored(stored: StoredFunction) -> Summary:
    rows = [
        ("nodes", f"{len(stored.function.nodes):,}"),
        ("point", "none" if stored.x is None else f"of shape {stored.x.shape}"),
        ("bounds and constraints", f"{len(stored.constraints or ()):,}"),
    ]
    return Summary(f"function of {counted(stored.function.dimension, 'variable')}", rows)


@summary_of.register
def _validation(row: Validation) -> Summary:
    outcome = {True: "agree", False: "DISAGREE", None: "undecided"}[row.agree]
    answer = {True: "satisfiable", False: "unsatisfiable", None: "unknown"}[row.sat]
    start = "formula" if row.chain[0] == "sat" else row.chain[0]
    title = f"{row.file or start} to {row.reduction}: {outcome}"
    if row.certificate == "invalid":
        title += ", INVALID certificate"
    size = f"{counted(row.clauses, 'clause')} in {counted(row.variables, 'variable')}"
    if start != "formula":
        answer = {True: "yes", False: "no", None: "unknown"}[row.answer]
        counts = row.size | ({} if row.k is None else {"k": row.k})
        size = ", ".join(f"{name} = {count}" for name, count in counts.items())
    rows = [(start, f"{answer}, {size}" if size else answer), ("point", str(row.verdict))]
    rows.append(("certificate", row.certificate))
    if row.solution is not None and start == "formula":
        rows.append(("assignment", _vector(row.solution)))
    elif row.solution is not None:
        rows.append(("solution", textwrap.shorten(str(row.to_json()["solution"]), 80)))
    rows += _notes("fault", row.faults) + _notes("warning", row.warnings)
    rows += _notes("reproducer", [row.reproducer] if row.reproducer else [])
    return Summary(_NOTATION.prose(title), rows)


def _question(notion: Notion, eps: Q | Fraction) -> str:
    return "sharp" if notion == Notion.SHARP else f"{notion.label}, eps = {_number(eps)}"


def _distance(lower: Q | Fraction | float, upper: Q | Fraction | float) -> list[tuple[str, str]]:
    if lower == upper:
        return [("squared distance", _number(lower))]
    if upper < math.inf:
        return [("squared distance", f"from {_number(lower)} to {_number(upper)}")]
    return [("squared distance", f"at least {_number(lower)}")] if lower else []


def _number(value: Q | Fraction | float) -> str:
    return _NOTATION.number(math.inf if value == math.inf else rational(value))


def _vector(values: Sequence[Fraction | int]) -> str:
    entries = [*map(_number, values[:_MOST_ENTRIES])]
    if len(entries) == len(values):
        return _NOTATION.listed(entries)
    return f"{_NOTATION.listed([*entries, '...'])}, {len(values):,} entries"


def _notes(label: str, notes: Sequence[str]) -> list[tuple[str, str]]:
    rows = [(label, _NOTATION.prose(note)) for note in notes[:_MOST_NOTES]]
    if rest := len(notes) - len(rows):
        rows.append((label, f"and {rest:,} more"))
    return rows
