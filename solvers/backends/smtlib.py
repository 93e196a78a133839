"""The descent question as an SMT-LIB query over linear real arithmetic."""

from solvers.kernel.forms import Form
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import Q

_ALL_DECLARED = 10_000  # up to here a script may ask for any d by name, even an unused one


def smtlib_query(model: Model, *, disjunctions: bool = False, strict: bool = True) -> str:
    """A QF_LRA script that is satisfiable exactly when the model has descent.

    A maximum at the top is a conjunction, and any other node that occurs only convexly is an
    epigraph. A concave node is an `ite`, or with `disjunctions` at most one of its arms. By
    homogeneity the goal may be "< 0" (`strict`) or "<= -1".
    """

    def name(symbol: int) -> str:
        return f"d{symbol}" if symbol < model.dimension else f"t{symbol}"

    def term(form: Form) -> str:
        parts = [name(s) if v == 1 else f"(* {_number(v)} {name(s)})" for s, v in form.items()]
        return _joined("+", parts or ["0"])

    goals = [model.output]
    if len(model.output) == 1:
        ((top, weight),) = model.output.items()
        if weight > 0 and len(model.nodes.get(top, ())) > 1:
            goals = list(model.nodes[top])
    nodes, concave = model.support(goals), set(model.concave_nodes(goals))
    lines = ["(set-logic QF_LRA)"]
    declared = range(model.dimension) if model.dimension <= _ALL_DECLARED else model.variables()
    lines += [f"(declare-fun {name(symbol)} () Real)" for symbol in declared]
    for symbol in nodes:
        value, choices = name(symbol), [term(arm) for arm in arms(model.nodes[symbol])]
        if symbol in concave and len(choices) == 2 and not disjunctions:
            first, second = choices
            other = "0" if len(model.nodes[symbol]) == 1 else second
            lines.append(
                f"(define-fun {value} () Real (ite (>= {first} {other}) {first} {second}))"
            )
            continue
        lines.append(f"(declare-fun {value} () Real)")
        lines += [f"(assert (>= {value} {arm}))" for arm in choices]
        if symbol in concave:
            lines.append(f"(assert {_joined('or', [f'(<= {value} {arm})' for arm in choices])})")
    relation, bound = ("<", "0") if strict else ("<=", "(- 1)")
    lines += [f"(assert ({relation} {term(goal)} {bound}))" for goal in goals]
    return "\n".join([*lines, "(check-sat)", ""])


def _joined(operator: str, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"


def _number(value: Q) -> str:
    size = abs(value)
    text = str(size) if size.denominator == 1 else f"(/ {size.numerator} {size.denominator})"
    return text if value >= 0 else f"(- {text})"
