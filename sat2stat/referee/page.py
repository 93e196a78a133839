"""The page of a referee's folder. It quotes the rules from the docstrings of `check.py`."""

import ast
import json
import math
import re
from textwrap import indent

from solvers.kernel.rational import spell
from stationarity.exact.check.certificate import Claim
from stationarity.exact.check.constrained import is_constrained
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict

TITLE = "# A sat2stat certificate, for the referee"
_MOST_SHOWN = 2000  # characters of a formula

_PAGE = """\
{title}

## The claim

`problem.json` gives a function of {variables}, of the kind `{kind}`, and a point.

{function}{unchecked}

{claim}

Every number in the files is exact: 0.1 means 1/10.{floats}

## How to check it

    python -I -S check.py problem.json certificate.json

This needs Python 3.11 or later and no package. It prints what is proved and exits with 0. It
exits with 1 if a step does not follow, and with 2 if a file cannot be read. You need to trust
only Python and `check.py`, which is written to be read. Check also that `problem.json` holds the
function that the authors say it holds.

## The rules

All evidence speaks of f, the directional derivative at the point, which is piecewise linear.
`check.py` works it out from `problem.json`. {carry_over}

f is built from *nodes*. A node is the maximum of its *arms*, and each arm is a *form*: a linear
combination of the variables and of earlier nodes. The node |z| has the arms z and -z, and z is
called a *switch*. A *piece* is an open set on which every node follows one arm. We write g.d for
a scalar product.

The Frechet subdifferential is the set of g with g.d <= f(d) for all d. The limiting one is the
union over all points p of the Frechet subdifferentials of f at p. The Clarke one is the convex
hull of the gradients of the pieces. Each of the three lies within the next.

{rules}

## The propositional part

{propositional}

## Files

These are the SHA-256 digests of the files as they were written. No proof depends on them.

{digests}
"""

_DISTANCE = """\
Let D be the Euclidean distance from 0 to the {notion} subdifferential of this function at this
point; it is infinite if that set is empty. `certificate.json` proves that

    {bounds}

{verdict}"""

_TANGENTS = """\
A *tangent* is a limit of (y - x) / t, where x is the point, y is feasible and t falls to 0.
Without constraints, every direction is a tangent. `certificate.json` proves that

    {verdict}"""

_TANGENT_VERDICTS = {  # by whether the notion is sharp
    (False, Verdict.STATIONARY): (
        "no tangent has a negative slope.\n\n"
        "So the point is B-stationary. With smooth pieces it need not be a local minimum."
    ),
    (False, Verdict.NOT_STATIONARY): (
        "some tangent has a negative slope.\n\nSo the point is not B-stationary."
    ),
    (True, Verdict.STATIONARY): (
        "every tangent but 0 has a positive slope.\n\n"
        "So the point is a sharp, and hence a strict, local minimum."
    ),
    (True, Verdict.NOT_STATIONARY): (
        "some tangent other than 0 has a slope of at most 0.\n\n"
        "So the point is not a sharp minimum. It may still be a local minimum."
    ),
}

_SAME_SETS = "Its subdifferential at 0 is that of the function at the point."
_SMALLER_SETS = """\
Its Frechet subdifferential at 0 is that of the
function at the point. Its limiting and Clarke sets lie inside the function's (Rockafellar and Wets,
*Variational Analysis*, 6.27), so upper bounds carry over. The rule of secants says when lower
bounds do. With smooth pieces, a stationary point need not be a local minimum."""

_VERDICTS = {
    Verdict.STATIONARY: "So D <= {eps}: the point is {notion} stationary at the tolerance {eps}.",
    Verdict.NOT_STATIONARY: (
        "So D > {eps}: the point is not {notion} stationary at the tolerance {eps}."
    ),
    Verdict.UNKNOWN: "These bounds do not decide whether D <= {eps}, and no verdict is claimed.",
}

_BINARY = """
The authors' file was read with each decimal as the nearest double, so `problem.json` spells out
those doubles in full."""

_REFUTATIONS = """\
Each refutation has a `.cnf` file, which holds the clauses of its lemmas in DIMACS, and an `.lrat`
file, which holds its steps. `upper-J` is part J of the upper bound's proof, and `lower-I-J` is
part J of the proof of rate I, counting from 0. A verified checker can confirm a pair:

    cake_lpr {name}.cnf {name}.lrat

That proves that the clauses contradict one another, and no more. It does not prove that they
follow from the function, or that the refutations add up to the claim. `check.py` proves these
things from the two JSON files, and checks the steps too; it does not read the `.cnf` files.
Clause k of a `.cnf` file is lemma k of its refutation, without repeated literals."""

_NO_REFUTATION = "This certificate holds no refutation, so there are no DIMACS or LRAT files."


def page_text(
    problem: Problem, claim: Claim, checker: str, digests: dict[str, str], *, binary: bool
) -> str:
    """The page, given the source of `check.py` and the digest of each file by name."""
    tree = ast.walk(ast.parse(checker))
    named = sorted((n.lineno, n) for n in tree if isinstance(n, ast.FunctionDef | ast.ClassDef))
    prose = [(node.name, ast.get_docstring(node) or "") for _, node in named]
    formulas = [name.removesuffix(".cnf") for name in digests if name.endswith(".cnf")]
    return _PAGE.format(
        title=TITLE,
        variables=f"{problem.dimension} variable{'' if problem.dimension == 1 else 's'}",
        kind=problem.kind,
        function=dict(prose)[problem.kind.replace("-", "_")],
        unchecked=_unchecked(problem),
        claim=_claim(problem, claim),
        carry_over=_SMALLER_SETS if problem.kind in ("program", "nnt") else _SAME_SETS,
        floats=_BINARY if binary else "",
        rules="\n\n".join(_section(text) for _, text in prose if text.startswith("Rule (")),
        propositional=_REFUTATIONS.format(name=formulas[0]) if formulas else _NO_REFUTATION,
        digests="\n".join(f"    {digest}  {name}" for name, digest in digests.items()),
    )


def listed_digests(page: str) -> dict[str, str]:
    """The digest of each file that an earlier page lists, by name."""
    lines = re.findall(r"^    ([0-9a-f]{64})  (\w[\w.-]*)\r?$", page, re.MULTILINE)
    return {name: digest for digest, name in lines}


def _unchecked(problem: Problem) -> str:
    """What ties the problem file to a paper."""
    text = ""
    if len(shown := indent(str(problem), "    ")) <= _MOST_SHOWN:
        text += f"\n\n`sat2stat show` prints it as follows. This text is unchecked.\n\n{shown}"
    if problem.provenance:
        origin = json.dumps(dict(problem.provenance), default=str)
        text += f"\n\nThe file says this of its origin, which is unchecked.\n\n    {origin}"
    return text


def _claim(problem: Problem, claim: Claim) -> str:
    if is_constrained(problem, claim.notion):
        verdict = _TANGENT_VERDICTS[claim.notion == Notion.SHARP, claim.verdict]
        return _TANGENTS.format(verdict=verdict)
    verdict = _VERDICTS[claim.verdict].format(eps=spell(claim.eps), notion=claim.notion.label)
    return _DISTANCE.format(notion=claim.notion.label, bounds=_bounds(claim), verdict=verdict)


def _bounds(claim: Claim) -> str:
    low, high = (
        spell(b) if b != math.inf else "infinity" for b in (claim.lower_sq, claim.upper_sq)
    )
    if low == high:
        return f"D^2 = {low}"
    return f"D^2 >= {low}" if claim.upper_sq == math.inf else f"{low} <= D^2 <= {high}"


def _section(rule: str) -> str:
    title, _, body = rule.removeprefix("Rule (").partition("). ")
    return f"### {title[0].upper()}{title[1:]}\n\n{body}"
