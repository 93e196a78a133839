"""What SAT, SMT and MILP solvers print: a claim, and perhaps a model. Nothing here is believed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dense
from solvers.kernel.rational import Q, brief, fraction, rational
from stationarity.exact.check.certificate import Hull, Slopes
from stationarity.exact.check.certificate_file import FORMAT, certificate_from_document
from stationarity.files import files
from stationarity.files.arrays import Vector, as_list, vector
from stationarity.files.tables import read_table
from stationarity.problems.notions import Verdict

_NEGATIVE = -1e-5  # ten times a MILP solver's tolerance; an objective above it is noise around 0
_DENOMINATORS = (1, 10**2, 10**4, 10**6)  # simple fractions that printed digits may stand for
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_WORDS = {
    **dict.fromkeys(["STATIONARY", "UNSATISFIABLE", "UNSAT"], Verdict.STATIONARY),
    **dict.fromkeys(["NOT-STATIONARY", "SATISFIABLE", "SAT"], Verdict.NOT_STATIONARY),
    **dict.fromkeys(["UNKNOWN", "INDETERMINATE", "INDET", "TIMEOUT", "MEMOUT"], Verdict.UNKNOWN),
}
_STATUS = re.compile(
    r"^s[ \t]+(.+)|^c (UNKNOWN)$|^cvc5 interrupted by (timeout)"
    r"|^((?:un)?sat|unknown|[tT]imeout|(?:UN)?SAT(?:ISFIABLE)?|INDET(?:ERMINATE)?)$",
    re.MULTILINE,
)
_TIMESTAMP = re.compile(
    r"^\[?(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:?\d\d)?\]?:?( |$)", re.MULTILINE
)
_MILP_STATUS = re.compile(
    r"^([A-Z][^\n]{0,80}) - objective value"  # CBC's solution file
    r"|^Result - (.+)|^(?:Problem is|Pre-processing says) (infeasible)"  # CBC's log
    r"|^Model +status(?:\n| *: *)(.+)|^(?:  Status|Status:) +(.+)"  # HiGHS and GLPK
    r"|^solution status: (.+)|^SCIP Status +: .*\[(.+)\]"
    r'|solutionStatusString="(.+?)"|^(?:CPLEX> )?MIP - ([^:\n]+?)(?::|\.$)'  # CPLEX
    r"|^(Optimal solution found) \(tolerance|^Model is (infeasible.*)"  # Gurobi's log
    r"|^(\w+ limit reached|Solve interrupted)$",
    re.MULTILINE,
)
# Every other status proves nothing: a limit, a gap that was tolerated, numerical trouble.
_OPTIMAL = re.compile(r"(integer )?optimal( solution( found)?)?")
_INFEASIBLE = re.compile(
    r"(integer |problem proven |linear relaxation )?infeasible( \(final\))?"
    r"|integer empty"
)
_OBJECTIVE = re.compile(
    r"(?:- objective value|^(?:# )?[Oo]bjective(?: value *[:=]|: +\w+ =)?|^ *Primal [bB]ound *:?"
    rf'|^Best objective|: +Objective =|objectiveValue=")[ ]*({_NUMBER})',
    re.MULTILINE,
)
_BOUND = re.compile(rf"(?:Dual [bB]ound *:?|best bound) +({_NUMBER})")
_GUROBI_SOLUTION = re.compile(r"^# (Objective value =|Solution for model)", re.MULTILINE)
_COLUMNS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"^(?:\*\*)? *\d+ +d(?P<index>\d+) +(?:[*A-Z]+ +)?(?P<value>{_NUMBER})",  # CBC and GLPK
        rf"^d(?P<index>\d+)[ \t]+(?P<value>{_NUMBER})",  # HiGHS, SCIP and Gurobi
        rf"^ +\d+ +(?:[A-Z]+ +)?\S+ +\S+ +(?P<value>{_NUMBER}) .{{0,60}} d(?P<index>\d+)$",
        rf'<variable name="d(?P<index>\d+)"[^>]* value="(?P<value>{_NUMBER})"',  # CPLEX
    )
]
_VERIFIER_INPUT = re.compile(rf"^[ \t]*x(?P<index>\d+) = (?P<value>{_NUMBER})$", re.MULTILINE)
_SMT_NAME = re.compile(r"\((?:define-fun\s+|=\s+)?\s*(?:d|X_)(\d+)\s+(?:\(\)\s+Real\s+)?")
_SMT_TOKEN = re.compile(r"[()]|[^\s()]+")
_SMT_DEPTH = 8  # (- (/ 1 4)) has depth 2


@dataclass(frozen=True)
class SolverAnswer:
    claims: frozenset[Verdict | None]
    """What its status lines say. None stands for one that is not understood."""
    text: str = field(repr=False)
    is_milp: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return next(iter(self.claims)) if len(self.claims) == 1 else None

    def listed(self) -> str:
        """The `v` lines, or as one such line the bare literals that follow MiniSat's SAT."""
        bare = re.findall(r"(?m)^(?:SAT|sat)\n([-\d][-\d \n]*)$", self.text)
        lines = re.findall(r"(?m)^v[ \t].*", self.text)
        return "\n".join(lines or [f"v {' '.join(block.split())}" for block in bare[:1]])

    def literals(self) -> list[int] | None:
        """The listed numbers, if they are a DIMACS model: each variable once, and then 0."""
        words = self.listed().replace("v", " ").split()
        if words[-1:] != ["0"] or not all(re.fullmatch(r"-?[1-9]\d{0,8}", w) for w in words[:-1]):
            return None
        literals = list(map(int, words[:-1]))
        return literals if len(set(map(abs, literals))) == len(literals) else None

    def directions(self, dimension: int) -> list[Form]:
        """Readings of the values that it gives by name. A variable that is left out is zero."""
        primal = self.text.partition("# Dual solution values")[0]
        printed = {
            _index(match["index"], dimension): rational(match["value"])
            for pattern in (_COLUMNS if self.is_milp else [_VERIFIER_INPUT])
            for match in pattern.finditer(primal)
        }
        if printed:
            simpler = (
                {i: rational(fraction(v).limit_denominator(d)) for i, v in printed.items()}
                for d in _DENOMINATORS
            )
            return [printed, *simpler]
        exact = {
            _index(match[1], dimension): _smt_value(
                token[0] for token in _SMT_TOKEN.finditer(self.text, match.end())
            )
            for match in _SMT_NAME.finditer(self.text)
        }
        return [exact] if exact and not self.is_milp else []


def read_answer(output: str) -> SolverAnswer:
    text = _TIMESTAMP.sub("", "\n".join(line.rstrip() for line in output.splitlines()))
    words = ("".join(groups).strip().upper() for groups in _STATUS.findall(text))
    claims = frozenset(_WORDS.get(re.sub("[ _]", "-", word)) for word in words)
    statuses = ["".join(groups).lower() for groups in _MILP_STATUS.findall(text)]
    if claims or not (statuses or _GUROBI_SOLUTION.search(text)):
        return SolverAnswer(claims, text)
    claim = _milp_claim(statuses[-1] if statuses else "", text)
    return SolverAnswer(frozenset([claim]), text, is_milp=True)


def _milp_claim(status: str, text: str) -> Verdict:
    """Only a finished search claims anything. The point of another may still be checked."""
    if _INFEASIBLE.fullmatch(status):  # under a cutoff below 0
        return Verdict.STATIONARY
    if not (_OPTIMAL.fullmatch(status) and (objectives := _OBJECTIVE.findall(text))):
        return Verdict.UNKNOWN
    if float(objectives[-1]) < _NEGATIVE:
        return Verdict.NOT_STATIONARY
    has_gap = any(float(bound) < _NEGATIVE for bound in _BOUND.findall(text)[-1:])
    return Verdict.UNKNOWN if has_gap else Verdict.STATIONARY


def _index(digits: str, dimension: int) -> int:
    if len(digits) > 18 or int(digits) >= dimension:
        raise InputError(f"names variable {digits[:20]}, but the problem has only {dimension}")
    return int(digits)


def _smt_value(tokens: Iterator[str]) -> Q:
    """The constant term at the start of the tokens."""
    stack: list[list[str | Q]] = [[]]
    for token in tokens:
        if token == "(" and len(stack) < _SMT_DEPTH:
            stack.append([])
        elif token == ")" and len(stack) > 1:
            match stack.pop():
                case ["-", value]:
                    stack[-1].append(-rational(value))
                case ["/", above, below] if rational(below):
                    stack[-1].append(rational(above) / rational(below))
                case other:
                    raise InputError(f"the model holds {brief(other)}, which is no number")
        else:
            stack[-1].append(token)
        if stack[0]:
            return rational(stack[0][0])
    raise InputError("the model is cut short")


# Directions, as testers print them.


_INLINE = re.compile(r'[-+.\d\s,/eE\[\]"]*\d[-+.\d\s,/eE\[\]"]*')
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def read_source(source: str) -> str:
    """The text of a file, of "-", or `source` itself if that spells out numbers."""
    inline = not os.path.exists(source) and _INLINE.fullmatch(source)
    return source if inline else files.decode_text(files.read_bytes(source))


def direction_in(text: str, dimension: int, *, floats: str = "decimal") -> object:
    """A result or certificate that holds several directions or points gives them all."""
    binary = files.wants_binary_floats(floats)
    if not text.lstrip().startswith("{"):
        return parse_direction(text, dimension, binary=binary)
    document = files.parse_json(text.encode(errors="replace"), binary_floats=binary)
    if document.get("format") == FORMAT:
        certificate = certificate_from_document(document)
        found = certificate.lower.directions if isinstance(certificate.lower, Slopes) else ()
        if isinstance(certificate.upper, Hull):
            found += certificate.upper.points
        fits = all(max(form, default=0) < certificate.dimension == dimension for form in found)
        if found and fits:
            return [dense(form, dimension) for form in found]
    elif document.get("direction") is not None:
        return document["direction"]
    elif document.get("pieces"):
        pieces = as_list(document["pieces"], "pieces")
        return [files.require_keys(piece, ["point"], ["weight"])["point"] for piece in pieces]
    raise InputError(f"holds no direction of {dimension} entries")


def parse_direction(text: str, dimension: int, *, binary: bool = False) -> Vector:
    """Numbers between blanks, commas or brackets; a table; or the `v` lines of solver output."""
    lines = [line.strip() for line in text.splitlines()]
    values = [line[1:] for line in lines if re.match(r"v\b", line)]
    plain = [line for line in lines if not re.match(r"#|[cs]\b", line)]
    tokens = re.findall(r"""[^\s,;\[\]()"']+""", " ".join(values or plain))
    if values and tokens[dimension:] == ["0"]:
        tokens.pop()  # SAT solvers end their v lines with a 0

    def parsed(words: list[str]) -> Vector:
        numbers = [float(t) if binary and _DECIMAL.fullmatch(t) else t for t in words]
        return vector(numbers, "direction", dimension)

    try:
        return parsed(tokens)
    except InputError:
        if values or (cells := _column_or_row(text, dimension)) is None:
            raise
    return parsed(cells)


def _column_or_row(text: str, dimension: int) -> list[str] | None:
    """The entries of a table, which may have a title, a header, an index or decimal commas."""
    with suppress(InputError):
        table = read_table(text, size=dimension)
        table = table.with_mark(None, table.columns)
        if 1 in (len(table.columns), len(table.lines)):
            return [table.plain(cell) or cell for c in table.columns for cell in table.cells(c)]
    return None
