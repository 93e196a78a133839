"""A graph that may also have smooth nodes and constraints."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Self

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, sparse
from solvers.kernel.model import CONSTANT, Model
from solvers.kernel.rational import brief, fraction
from stationarity.files.arrays import as_list, vector, vector_of
from stationarity.files.files import require_keys
from stationarity.problems.base import Name, Problem, unless_zero
from stationarity.problems.graph import (
    KINKS,
    GraphReader,
    NamedGraph,
    Terms,
    named_fields,
    numbered_fields,
    numbered_terms,
    read_terms,
    renumbered,
    spelled_terms,
)
from stationarity.problems.linearisation import ELEMENTARY, ChainRule, Constraint, Linearisation
from stationarity.problems.matrices import Matrices

SMOOTH: dict[str, int | None] = {
    **dict.fromkeys(["product", "quotient", "power", "abs_power"], 2),
    **dict.fromkeys(["sqrt", "log", *ELEMENTARY], 1),
    "norm": None,
    "where": 3,
}
"""The further operations, with how many forms each takes; None for one or more."""


class Program(Problem):
    """A `Graph` with smooth nodes and constraints. `Expression.at` builds one.

    Parameters
    ----------
    variables : list of str, or int
        The names, or a count n for the names x0 to x(n-1).
    nodes : list of dict
        Those of a `Graph`, and smooth ones such as "product", "power" and "exp".
        `docs/formats.md` lists them.
    output : form
        The objective.
    constraints : list of dict, optional
        Each has a form as "le" (it is at most 0) or "eq" (it is 0), and perhaps a "name".
    point : vector, optional
        The point to test; by default the origin.

    Attributes
    ----------
    source : NamedGraph or None
        The graph as it was written, if its variables have names.

    Raises
    ------
    InputError
        As for a `Graph`, and if the point is infeasible, or the directional derivative there is
        not a piecewise-linear function with rational coefficients.

    Examples
    --------
    >>> nodes = [{"name": "r", "relu": "y"}, {"name": "p", "product": ["x", "r"]}]
    >>> Program(["x", "y"], nodes, output="p", point=[3, 0]).slope([0, 1])
    Fraction(3, 1)
    """

    kind = "program"
    source: NamedGraph | None = None

    def __init__(
        self,
        variables: object,
        nodes: object,
        output: object,
        constraints: object = (),
        point: object = None,
    ) -> None:
        reader = _ProgramReader(variables)
        graph, self.source = reader.read(nodes, output)
        self._written: list[Terms] = []
        read = []
        for position, constraint in enumerate(as_list(constraints, "constraints")):
            with located(f"constraints[{position}]"):
                fields = require_keys(constraint, [], ["le", "eq", "name"])
                if ("le" in fields) == ("eq" in fields):
                    raise InputError("expected exactly one of le, eq")
                if not isinstance(name := fields.get("name"), str | None):
                    raise InputError(f"name: expected text, found {brief(name)}")
                relation = "le" if "le" in fields else "eq"
                self._written.append(read_terms(fields[relation]))
                read.append(Constraint(relation, reader.form(self._written[-1]), name))
        self._names = reader.node_names
        self._define(graph, reader.operations, read, point)

    @classmethod
    def _of(
        cls,
        graph: Model,
        operations: Mapping[int, str],
        constraints: Sequence[Constraint],
        point: object,
    ) -> Self:
        """With numbered variables, and only the nodes in use."""
        graph, forms, number = renumbered(graph, [constraint.form for constraint in constraints])
        problem = cls(graph.dimension, [], 0)
        problem._define(
            graph,
            {new: operations[old] for old, new in number.items() if old in operations},
            [c._replace(form=form) for c, form in zip(constraints, forms, strict=True)],
            point,
        )
        return problem

    def _define(
        self,
        graph: Model,
        operations: Mapping[int, str],
        constraints: Sequence[Constraint],
        point: object,
    ) -> None:
        # A node of `_graph` is a kink unless `_operations` names it, so this is no model to call.
        self._graph, self._operations, self.constraints = graph, operations, tuple(constraints)
        self.point = vector(point, "point", graph.dimension)
        self._linearised: tuple[Form, Linearisation] | None = None
        self.linearised()

    def linearised(self) -> Linearisation:
        """The directional derivatives of the objective and of the active constraints.

        Returns
        -------
        Linearisation
            Its `model` is the objective's, with the nodes that its `constraints` use as well.

        Examples
        --------
        >>> problem = Program(["x"], [], "x", constraints=[{"le": {"x": 1, "1": -1}}, {"le": "x"}])
        >>> [active.position for active in problem.linearised().constraints]
        [1]
        """
        point = vector_of(self, "point").form
        if self._linearised is None or self._linearised[0] != point:
            chain = ChainRule(self._graph, self._operations, self._names, point)
            self._linearised = point, chain.linearisation(self._graph.output, self.constraints)
        return self._linearised[1]

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        model = self.linearised().model
        return model.with_output(model.output)

    def matrices(self, *, sparse: bool | None = None) -> Matrices:
        if self.linearised().constraints:
            raise InputError(
                "matrices() cannot hold constraints; use linearised(), or export to .lp"
            )
        return super().matrices(sparse=sparse)

    def _has_same_subdifferentials(self, deadline: Deadline) -> bool:
        return self.linearised().has_same_subdifferentials(deadline)

    def value(self, point: object = None) -> Fraction:
        at = sparse(self._or_own(point))
        chain = ChainRule(self._graph, self._operations, self._names, at, differentiates=False)
        return fraction(chain.value(self._graph.output))

    def variable_name(self, index: int) -> Name:
        index = self._position(index)
        return Name(self.source.variables[index] if self.source else f"x{index}")

    def node_names(self) -> Mapping[int, str]:
        return self._names

    def fields(self) -> dict[str, Any]:
        if self.source:
            fields, forms = named_fields(self.source, KINKS | SMOOTH), self._written
        else:
            fields = numbered_fields(self._graph, self._operations, KINKS | SMOOTH)
            forms = [numbered_terms(c.form, self.dimension) for c in self.constraints]
        if self.constraints:
            fields["constraints"] = [
                ({} if name is None else {"name": name}) | {relation: spelled_terms(terms)}
                for (relation, _, name), terms in zip(self.constraints, forms, strict=True)
            ]
        return fields | unless_zero(point=self.point)


class _ProgramReader(GraphReader):
    arities = KINKS | SMOOTH

    def __init__(self, variables: object) -> None:
        super().__init__(variables)
        self.operations: dict[int, str] = {}

    def apply(self, operation: str, forms: list[Form]) -> Form:
        if operation not in SMOOTH:
            return super().apply(operation, forms)
        if operation in ("power", "abs_power") and not forms[1]:
            raise InputError("the exponent must not be 0")
        if operation == "abs_power" and forms[1][CONSTANT] <= 1:
            raise InputError("the exponent must be above 1")
        result = self.builder.node(tuple(forms))
        self.operations[next(iter(result))] = operation
        return result
