"""Find the guards of a checker in its syntax tree, and run it with one of them removed.

A guard is any of these, inside a function or method:

- a call of `require`, or of a helper named `require_...` or `_require_...`;
- a `raise`, or a `return` of `False` or of `Check(False, ...)`;
- each separate demand in the condition of a `require`, or of an `if` that ends in a refusal: a
  conjunct of an `and` that must hold, a disjunct of an `or` that must not, and each link of a
  chain such as `0 <= i < n`. They are followed through `not`, `bool`, `all`, `any` and variables.

    for guard in guards_of(module):
        with guard.removed():
            ...

Removal swaps the code of one live function, so it reaches every module that imported it.
"""

import ast
import copy
import inspect
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType

_REQUIRE = re.compile(r"_?require(_\w+)?")


@dataclass(frozen=True, eq=False)
class Guard:
    module: ModuleType
    path: tuple[str, ...]  # the names that lead from the module to the function
    definition: ast.FunctionDef
    node: ast.AST
    replacement: ast.AST
    text: str

    def __str__(self):
        return f"{Path(self.module.__file__).name}:{self.node.lineno}: {self.text}"

    @contextmanager
    def removed(self):
        function = self.module
        for name in self.path:
            function = vars(function)[name]
        function = inspect.unwrap(getattr(function, "fget", function))
        intact = function.__code__
        function.__code__ = self._weakened_code()
        try:
            yield
        finally:
            function.__code__ = intact

    def _weakened_code(self):
        # deepcopy takes what its memo holds for an object in place of a copy.
        definition = copy.deepcopy(self.definition, {id(self.node): self.replacement})
        tree = ast.fix_missing_locations(ast.Module([definition], []))
        constants = compile(tree, self.module.__file__, "exec").co_consts
        return next(c for c in constants if isinstance(c, CodeType) and c.co_name == self.path[-1])


def guards_of(*modules):
    """Every guard of the modules."""
    return [
        Guard(module, path, definition, node, replacement, text)
        for module in modules
        for path, definition in _functions(ast.parse(Path(module.__file__).read_bytes()))
        for node, replacement, text in _removals(definition)
    ]


def outcome(accepts, *arguments, refusals=()):
    """Run a checker: "accepted", "rejected" (falsy, or one of `refusals` raised) or "crashed"."""
    try:
        return "accepted" if accepts(*arguments) else "rejected"
    except refusals:
        return "rejected"
    except Exception:
        return "crashed"


def _functions(scope, path=()):
    for node in scope.body:
        if isinstance(node, ast.FunctionDef):
            yield (*path, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node, (*path, node.name))


def _removals(definition):
    variables = {
        node.targets[0].id: node.value
        for node in ast.walk(definition)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    for node in ast.walk(definition):
        called = _called(node.value) if isinstance(node, ast.Expr) else ""
        if _REQUIRE.fullmatch(called) or _refuses(node):
            yield node, ast.Pass(), ast.unparse(node)
        if called == "require":
            yield from _demands(node.value.args[0], True, variables)
        elif isinstance(node, ast.If) and _refuses(node.body[-1]):
            yield from _demands(node.test, False, variables)


def _called(node):
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _refuses(statement):
    if not isinstance(statement, ast.Return):
        return isinstance(statement, ast.Raise)
    value = statement.value.args[0] if _called(statement.value) == "Check" else statement.value
    return isinstance(value, ast.Constant) and value.value is False


def _demands(node, passing, variables):
    """The ways to drop one part of a condition that lets a proof through if it is `passing`."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And if passing else ast.Or):
        for part in node.values:
            yield part, ast.Constant(passing), ast.unparse(part)
            yield from _demands(part, passing, variables)
    elif isinstance(node, ast.Compare) and passing and len(node.ops) > 1:
        terms = [node.left, *node.comparators]
        links = [ast.Compare(terms[i], [op], [terms[i + 1]]) for i, op in enumerate(node.ops)]
        for link in links:
            others = [other for other in links if other is not link]
            yield node, ast.BoolOp(ast.And(), [*others, ast.Constant(True)]), ast.unparse(link)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from _demands(node.operand, not passing, variables)
    elif _called(node) in ("bool", "all" if passing else "any") and node.args:
        yield from _demands(getattr(node.args[0], "elt", node.args[0]), passing, variables)
    elif isinstance(node, ast.Name) and node.id in variables:
        others = {name: value for name, value in variables.items() if name != node.id}
        yield from _demands(variables[node.id], passing, others)
