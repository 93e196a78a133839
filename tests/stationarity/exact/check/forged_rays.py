"""Parts of the type `rays`, as (problem, certificate) pairs like those of `forgeries`.

`TOO_LARGE` ones claim what is true, and pass one limit each.
"""

from tests.stationarity.exact.check.forgeries import edited, no_descent


def by_rays(output, norm=None, variables=("x", "y"), **nodes):
    symbols = {name: number for number, name in enumerate([*variables, *nodes])}
    named = [{"name": name, **node} for name, node in nodes.items()]
    problem = {"kind": "graph", "variables": [*variables], "nodes": named, "output": output}
    goal = {str(symbols[name]): str(value) for name, value in output.items()}
    part = {"type": "rays", "goal": goal, "norm": symbols.get(norm, norm)}
    return problem, {**no_descent(part), "version": 2, "dimension": len(variables)}


def cube(*names):
    return {"max": [{name: sign} for name in names for sign in (1, -1)]}


def names(count):
    return [f"x{index}" for index in range(count)]


def abs_of(**form):
    return {"abs": form}


PART = "upper proof parts 0"
X, Y, SUM = abs_of(x=1), abs_of(y=1), abs_of(x=1, y=1)
BY_NORM = by_rays({"a": -1, "n": 2}, "n", a=SUM, n=cube("x", "y"))

HONEST = {
    "a norm": BY_NORM,
    "a norm as a group": edited(BY_NORM, PART, norm=None),
    "walls": by_rays({"a": 1, "b": 1, "c": -1}, a=X, b=Y, c=SUM),
    "a line": by_rays({"a": 1, "x": 1, "y": 1}, a=SUM),
    "a node that is not plain": by_rays({"c": 1}, a=X, b=Y, c=abs_of(a=1, b=-1)),
}
FALSE = {
    "negative on a line": by_rays({"a": 1, "x": 1}, a=SUM),
    "negative at a vertex": by_rays({"a": -2, "n": 3}, "n", a=SUM, n=cube("x", "y")),
    "negative on one side of a ray": by_rays({"a": 1, "b": 1, "x": 2}, a=X, b=Y),
    "negative where a wall cuts an edge": by_rays(
        {"a": 2, "b": -2, "n": 1}, "n", a=X, b=Y, n=cube("x", "y")
    ),
    "negative where the norm is 0": by_rays({"a": 1, "n": 9, "y": 2}, "n", a=Y, n=cube("x")),
    # The pieces of c are symmetric, but it is least between their ties.
    "a norm that is not plain": by_rays(
        {"c": 4, "d": -1},
        "c",
        a=X,
        b=Y,
        c=abs_of(a=1, b=-1),
        d=abs_of(x=1, y=1),
    ),
    "a norm that is not symmetric": by_rays(
        {"a": -3, "n": 4}, "n", a=Y, n={"max": [{"x": 1}, {"y": 1}, {"x": -1, "y": -1}]}
    ),
}
MALFORMED = {
    "a concave node as the norm": edited(BY_NORM, PART, norm=2),
    "a variable as the norm": edited(BY_NORM, PART, norm=0),
    "no node as the norm": edited(BY_NORM, PART, norm=9),
}
TOO_LARGE = {
    "vectors": by_rays({"n": 1}, "n", names(34), n=cube(*names(34))),
    "variables": by_rays({"a": 1}, None, names(257), a={"abs": dict.fromkeys(names(257), 1)}),
    "forms": by_rays({"n": 1}, None, ["x"], n={"max": [{"x": k} for k in range(-1, 5000)]}),
    "pieces": by_rays(
        {"top": 1},
        None,
        ["x"],
        **{f"a{k}": abs_of(x=2**k) for k in range(9)},
        top={"abs": {f"a{k}": 1 for k in range(9)}},
    ),
}
UNREADABLE = {
    "a norm in words": edited(BY_NORM, PART, norm="3"),
    "an unknown key": edited(BY_NORM, PART, rays=[]),
}
