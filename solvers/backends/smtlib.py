"""Stationarity questions in SMT-LIB. Every script is satisfiable exactly when the answer is no.

The model f is positively homogeneous and piecewise linear. The scripts speak only of its values, so
a piece without interior adds no false gradient.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, negated
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ZERO, Q

_ALL_DECLARED = 10_000  # up to here a script may ask for any d by name, even an unused one


class _Copy(NamedTuple):
    """The model at one point: terms that can be as low as the goals' values there, but no lower."""

    goals: list[str]
    unknowns: list[str]
    definitions: dict[str, str]
    """The value of each unknown that is an `ite`."""
    constraints: list[str]

    def commands(self) -> list[str]:
        lines = [
            f"(define-fun {name} () Real {self.definitions[name]})"
            if name in self.definitions
            else f"(declare-fun {name} () Real)"
            for name in self.unknowns
        ]
        return lines + [f"(assert {constraint})" for constraint in self.constraints]


def smtlib_query(
    model: Model,
    notion: str = "frechet",
    eps: Q = ZERO,
    *,
    disjunctions: bool = False,
    strict: bool = True,
    constraints: Sequence[Form] = (),
) -> str:
    """A script that is satisfiable exactly when the subdifferential is farther than eps from 0.

    A node that occurs only convexly is an epigraph. A concave node is an `ite`, or with
    `disjunctions` at most one of its arms. By homogeneity, descent may be asked for as "< 0"
    (`strict`) or as "<= -1". `constraints` are forms that a descent direction keeps at most 0;
    for the notion sharp, they and the model must already spell that question.
    """
    if notion in ("frechet", "sharp") and not eps:
        logic, body = "QF_LRA", _descent(model, constraints, disjunctions, strict)
    elif constraints:
        raise InputError("under constraints, a query asks only for descent")
    elif notion == "frechet":
        logic, body = "QF_NRA", _steep_envelope(model, eps, disjunctions)
    elif notion == "clarke":
        logic, body = "NRA" if eps else "LRA", _descent_everywhere(model, eps, disjunctions)
    elif not eps:
        logic, body = "LRA", _no_local_minimum(model, disjunctions)
    else:
        raise InputError("no query asks the limiting question at an eps above 0")
    lines = [
        f"; Is the point stationary, for the notion {notion} at eps = {eps}?",
        "; sat means that it is not stationary, and unsat that it is.",
        f"(set-logic {logic})",
    ]
    if notion != "limiting":
        declared: Iterable[int] = range(model.dimension)
        if model.dimension > _ALL_DECLARED:
            declared = sorted({*model.variables()}.union(*map(model.linear_part, constraints)))
        lines += [f"(declare-fun d{symbol} () Real)" for symbol in declared]
    return "\n".join([*lines, *body, "(check-sat)", ""])


def _descent(
    model: Model, constraints: Sequence[Form], disjunctions: bool, strict: bool
) -> list[str]:
    """f(d) < 0. A maximum at the top is a conjunction."""
    goals = [model.output]
    if len(model.output) == 1:
        ((top, weight),) = model.output.items()
        if weight > 0 and len(model.nodes.get(top, ())) > 1:
            goals = list(model.nodes[top])
    copy = _copy(model, [*goals, *constraints], "d{}".format, "t", disjunctions)
    relation, bound = ("<", "0") if strict else ("<=", "(- 1)")
    falls = [f"(assert ({relation} {goal} {bound}))" for goal in copy.goals[: len(goals)]]
    return copy.commands() + falls + [f"(assert (<= {row} 0))" for row in copy.goals[len(goals) :]]


def _steep_envelope(model: Model, eps: Q, disjunctions: bool) -> list[str]:
    """The slopes along n + 1 directions, whose sum is shorter than 1, add up to less than -eps.

    Fréchet's set is that of the largest convex function below f, whose values are such sums.
    """
    used = model.variables()
    what = "nonzeros in the query for an eps above 0"
    limits.require_within((len(used) + 1) * model.nonzeros(), limits.NONZEROS, what)
    stems = ["d", *(f"e{index}_" for index in range(len(used)))]
    lines = [f"(declare-fun {stem}{symbol} () Real)" for stem in stems[1:] for symbol in used]
    slopes = []
    for stem in stems:
        copy = _copy(model, [model.output], f"{stem}{{}}".format, f"t{stem}", disjunctions)
        lines += copy.commands()
        slopes += copy.goals
    for symbol in used:
        total = _joined("+", [f"{stem}{symbol}" for stem in stems])
        lines += [f"(declare-fun s{symbol} () Real)", f"(assert (= s{symbol} {total}))"]
    return [
        *lines,
        _shorter_than_one(f"s{symbol}" for symbol in used),
        f"(assert (< {_joined('+', slopes)} {_number(-eps)}))",
        f"(assert (< {slopes[0]} 0))",  # one of them descends; let it be d, which is read back
    ]


def _descent_everywhere(model: Model, eps: Q, disjunctions: bool) -> list[str]:
    """f(x + d) < f(x) - eps for every x, where d is shorter than 1 unless eps is 0.

    The largest f(x + d) - f(x) is the largest g.d over Clarke's set. So d separates that set from
    the ball of radius eps.
    """
    used = model.variables()
    holds_up = _step(model, negated(model.output), disjunctions, "<=", eps, "x", [])
    bound = [_shorter_than_one(f"d{symbol}" for symbol in used)] if eps else []
    return [*bound, f"(assert (not {holds_up}))"]


def _no_local_minimum(model: Model, disjunctions: bool) -> list[str]:
    """For every x, some d in the unit cube has f(x + d) < f(x).

    0 is a limiting subgradient exactly when f has a local minimum, which scaling makes as wide as
    the cube.
    """
    used = model.variables()
    cube = [f"(<= (- 1) d{symbol}) (<= d{symbol} 1)" for symbol in used]
    falls = _step(model, model.output, disjunctions, "<", ZERO, "d", cube)
    return [f"(assert {_quantified('forall', [f'x{symbol}' for symbol in used], falls)})"]


def _step(
    model: Model,
    goal: Form,
    disjunctions: bool,
    relation: str,
    bound: Q,
    chosen: str,
    conditions: list[str],
) -> str:
    """For some x or d, as `chosen`, goal(x + d) - goal(x) stands in the relation to the bound."""
    after = _copy(model, [goal], "(+ x{0} d{0})".format, "t", disjunctions)
    before = _copy(model, [negated(goal)], "x{}".format, "u", disjunctions)
    unknowns, facts = [f"{chosen}{symbol}" for symbol in model.variables()], list(conditions)
    for copy in (after, before):
        unknowns += copy.unknowns
        facts += [f"(= {name} {value})" for name, value in copy.definitions.items()]
        facts += copy.constraints
    facts.append(f"({relation} (+ {after.goals[0]} {before.goals[0]}) {_number(bound)})")
    return _quantified("exists", unknowns, _joined("and", [f"\n  {fact}" for fact in facts]))


def _copy(
    model: Model, goals: list[Form], variable: Callable[[int], str], stem: str, disjunctions: bool
) -> _Copy:
    def name(symbol: int) -> str:
        return variable(symbol) if symbol < model.dimension else f"{stem}{symbol}"

    def term(form: Form) -> str:
        parts = [name(s) if v == 1 else f"(* {_number(v)} {name(s)})" for s, v in form.items()]
        return _joined("+", parts or ["0"])

    copy, concave = _Copy(list(map(term, goals)), [], {}, []), set(model.concave_nodes(goals))
    for symbol in model.support(goals):
        value, choices = name(symbol), [term(arm) for arm in arms(model.nodes[symbol])]
        copy.unknowns.append(value)
        if symbol in concave and len(choices) == 2 and not disjunctions:
            first, second = choices
            other = "0" if len(model.nodes[symbol]) == 1 else second
            copy.definitions[value] = f"(ite (>= {first} {other}) {first} {second})"
            continue
        copy.constraints.extend(f"(>= {value} {arm})" for arm in choices)
        if symbol in concave:
            copy.constraints.append(_joined("or", [f"(<= {value} {arm})" for arm in choices]))
    return copy


def _shorter_than_one(names: Iterable[str]) -> str:
    return f"(assert (< {_joined('+', [f'(* {name} {name})' for name in names] or ['0'])} 1))"


def _quantified(quantifier: str, names: list[str], body: str) -> str:
    bound = " ".join(f"({name} Real)" for name in names)
    return f"({quantifier} ({bound}) {body})" if names else body


def _joined(operator: str, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"


def _number(value: Q) -> str:
    size = abs(value)
    text = str(size) if size.denominator == 1 else f"(/ {size.numerator} {size.denominator})"
    return text if value >= 0 else f"(- {text})"
