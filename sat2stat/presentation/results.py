"""Each kind of result as a title and a few labelled lines. Rounding keeps each bound true."""

import html
import math
import textwrap
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

from sat2stat.presentation.notation import Notation
from sat2stat.presentation.pages import counted
from solvers.display import Style
from solvers.kernel.rational import Q
from stationarity.problems.notions import Notion, Verdict

if TYPE_CHECKING:
    from reductions.validation.trial import Validation
    from stationarity.exact.check.certificate import Certificate
    from stationarity.exact.result import Result
    from stationarity.functions.function_file import StoredFunction
    from stationarity.near.check.witness import NearWitness
    from stationarity.near.result import NearResult
    from stationarity.networks.result import NetworkResult

Summary: TypeAlias = tuple[str, list[tuple[str, str]]]

_NOTATION = Notation("glance")
_number = _NOTATION.number
_MOST_ENTRIES, _MOST_NOTES, _MOST_OPERATIONS = 12, 5, 8


def summarised(value: Any, style: Style) -> str | None:
    kinds = [kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _SUMMARIES]
    if not kinds or style == "latex":
        return None
    title, rows = _SUMMARIES[kinds[0]](value)
    rows += _notes("note", getattr(value, "notes", ()))
    if style == "line":
        return title
    if style == "text":
        return "\n".join([title, *(f"  {label}: {text}" for label, text in rows)])
    cell = '<td style="text-align: left">{}</td>'.format
    body = "".join(f"<tr>{cell(label)}{cell(html.escape(text))}</tr>" for label, text in rows)
    # The classes keep MathJax from reading a dollar sign in a file's name as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<b>{html.escape(title)}</b><table>{body}</table></div>"


def _result(result: "Result") -> Summary:
    doubt = "" if result.certified or result.verdict == Verdict.UNKNOWN else ", uncertified"
    title = f"{result.verdict} ({_question(result.notion, result.eps, result.constrained)}{doubt})"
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
    return title, rows


def _certificate(certificate: "Certificate") -> Summary:
    from stationarity.exact.check.certificate import is_about_constraints

    claim = certificate.claim
    question = _question(claim.notion, claim.eps, is_about_constraints(certificate))
    rows = [*_distance(claim.lower_sq, claim.upper_sq), ("variables", f"{certificate.dimension:,}")]
    return f"certificate that claims {claim.verdict} ({question})", rows


def _near_witness(witness: "NearWitness") -> Summary:
    rows = [("claim", _claim(witness)), ("variables", f"{len(witness.x):,}")]
    return f"witness that claims {witness.verdict}", rows


def _stored(stored: "StoredFunction") -> Summary:
    rows = [
        ("nodes", f"{len(stored.function.nodes):,}"),
        ("point", "none" if stored.x is None else f"of shape {stored.x.shape}"),
        ("bounds and constraints", f"{len(stored.constraints or ()):,}"),
    ]
    return f"function of {counted(stored.function.dimension, 'variable')}", rows


def _validation(row: "Validation") -> Summary:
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
    return _NOTATION.prose(title), rows


def _network(result: "NetworkResult") -> Summary:
    title, rows = network_summary(result)
    return title, [("objective", _NOTATION.prose(result.objective)), *rows]


def near_summary(result: "NearResult") -> Summary:
    if result.witness is not None:
        title, rows = f"{result.verdict} (verified)", [("proved", _claim(result.witness))]
    else:
        title, rows = "unknown", [("proved", "neither verdict")]
        rows += [("best reached", _claim(result.best))] if result.best else []
    before, after = _distinct(result.value_at_x, result.value_at_point)
    rows += [
        ("tolerances", _tolerances(result)),
        ("f", f"{before} at x, {after} at the point found"),
    ]
    rows += [("active kinks", repr(kinks)) for kinks in result.kinks[:_MOST_OPERATIONS]]
    if rest := result.kinks[_MOST_OPERATIONS:]:
        count = sum(kinks.count for kinks in rest)
        rows.append(("active kinks", f"and {count:,} more, in {counted(len(rest), 'operation')}"))
    elif not result.kinks and result.verdict == "near-stationary":
        rows.append(("active kinks", "none"))
    return title, [*rows, ("time", f"{result.seconds:.3f} s")]


def _tolerances(result: "NearResult | NetworkResult") -> str:
    return f"eps = {result.asked_eps:g}, delta = {result.asked_delta:g}"


def _distinct(first: float, second: float, digits: int = 12) -> tuple[str, str]:
    """With more digits where fewer would hide a difference."""
    shown = f"{first:.{digits}g}", f"{second:.{digits}g}"
    return (repr(first), repr(second)) if shown[0] == shown[1] and first != second else shown


def _claim(witness: "NearWitness") -> str:
    point = "feasible point" if len(witness.constraints) else "point"
    is_near = witness.verdict == "near-stationary"
    rounding = ROUND_CEILING if is_near else ROUND_FLOOR
    epsilon, delta = (_bound(size, rounding) for size in (witness.epsilon, witness.delta))
    if is_near:
        return (
            f"some {point} within {delta} of x has slope (fastest rate of descent) "
            f"at most {epsilon}"
        )
    return (
        f"f is lower at a {point} at least {delta} from x, by at least {epsilon} times its distance"
    )


def _bound(size: float, rounding: str) -> str:
    # The shortest decimal of a double stands for it, so 1e-06 is not shown as 9.99e-07.
    return f"{float(Context(prec=3, rounding=rounding).create_decimal(repr(float(size)))):.3g}"


def network_summary(result: "NetworkResult") -> Summary:
    epsilon, delta = (_bound(size, ROUND_CEILING) for size in (result.epsilon, result.delta))
    reached = (
        f"epsilon = {epsilon} at delta = {delta} ({result.notion.label}, {result.kinks} kinks)"
    )
    if result.verified:
        rows = [("verified", reached), ("loss", f"{result.value_at_x:.6g}")]
    elif result.witness is not None:
        before, after = _distinct(result.value_at_x, result.value_at_point, 6)
        drop, far = (_bound(s, ROUND_FLOOR) for s in (result.loss_drop, result.witness.delta))
        rows = [("proved", f"the loss is lower by at least {drop} at weights {far} away")]
        rows.append(("loss", f"{before} at the given weights, {after} at the better ones"))
    else:
        rows = [("proved", "neither verdict"), ("best found", reached)]
    if result.saddle:
        drop = _bound(result.saddle_drop, ROUND_FLOOR)
        rows.append(("saddle", f"the loss curves down here, to a point proved {drop} lower"))
    rows += [
        ("gradient norm", f"{result.gradient_norm:.3g}"),
        ("tolerances", _tolerances(result)),
    ]
    return str(result.verdict), [*rows, ("time", f"{result.seconds:.3f} s")]


def _question(notion: Notion, eps: Q | Fraction, is_constrained: bool) -> str:
    if notion == Notion.SHARP:
        return "sharp"
    return "B-stationarity" if is_constrained else f"{notion.label}, eps = {_number(eps)}"


def _distance(lower: Q | Fraction | float, upper: Q | Fraction | float) -> list[tuple[str, str]]:
    if lower == upper:
        return [("squared distance", _number(lower))]
    if upper < math.inf:
        return [("squared distance", f"from {_number(lower)} to {_number(upper)}")]
    return [("squared distance", f"at least {_number(lower)}")] if lower else []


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


# By the name of the class, so that printing one result loads no other kind's solvers.
_SUMMARIES: dict[str, Callable[[Any], Summary]] = {
    "Result": _result,
    "Certificate": _certificate,
    "NearResult": near_summary,
    "NearWitness": _near_witness,
    "NetworkResult": _network,
    "StoredFunction": _stored,
    "Validation": _validation,
}
