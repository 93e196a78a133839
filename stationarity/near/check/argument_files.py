"""The function, the point and the constraints in the files and flags of the command line.

Each named array is the point, a parameter of the function or a constraint. Any other is reported,
or refused if its name may be meant as one of these, so that no part of a question is lost silently.
Arrays come from .npy, .npz, JSON or a text table, and decimals are read as doubles.
"""

import difflib
import inspect
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from stationarity.files import files
from stationarity.files.archive import Array, arrays_in, format_of
from stationarity.files.tables import Warn, decimal_mark, read_table
from stationarity.files.user_code import script_member
from stationarity.functions.expression import Expression
from stationarity.functions.function import Constraints
from stationarity.functions.function_file import StoredFunction, read_function
from stationarity.functions.operations import Shape
from stationarity.near.check.arguments import bound_rows, matrix_rows, point_from, region_from

_LOWER, _UPPER = ("lower", "lb"), ("upper", "ub")
_ROWS = (("A_ub", "b_ub"), ("A_eq", "b_eq"))
_CONSTRAINTS = (*_LOWER, *_UPPER, "bounds", *_ROWS[0], *_ROWS[1])
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")
_LIKE_CONSTRAINT = re.compile(
    r"(x_?)?(lo|low|lower|hi|high|up|upper|[lu]b?)s?|x_?(min|max)|.*(bound|bnd|constraint).*"
    r"|[ab]_?(eq|ub|lb|ineq)",
    re.IGNORECASE,
)


@contextmanager
def arguments_in(
    function: str,
    point: str | None,
    data: str | None,
    lower: str | None,
    upper: str | None,
    layout: dict[str, Any],
    warn: Warn,
    sample: Array | None = None,
) -> Iterator[tuple[Any, Array | None, list[Constraints] | None]]:
    """f, x and the constraints, while f's script can run. `sample` has a witness's shape of x."""
    arrays, has_second_x = _arrays(point, data, layout)
    sources = " and ".join(filter(None, (point, data)))
    script, member = script_member(function, "objective") or (None, "")
    with script.running() if script else nullcontext():
        f = script.member(member) if script else read_function(function)
        with located(point or data):
            x = point_from(arrays.pop("x")) if "x" in arrays else None
        if isinstance(f, StoredFunction):
            shape = f.function.variables.shape if x is None else x.shape
        elif (example := sample if x is None else x) is not None:
            shape = example.shape
        else:
            raise InputError(f"{function}: needs a point; name its file after the function")
        if callable(f) and not isinstance(f, Expression):
            with located(function):
                f = _with_parameters(f, arrays, has_second_x)
        if has_second_x:
            warn(f"{data}: its x is not used, as the point is that of {point}")
        with located(sources):
            rows = _constraints(arrays, shape)
        if meant := next(filter(_LIKE_CONSTRAINT.fullmatch, arrays), None):
            raise InputError(
                f"{sources}: the array {meant} may be meant as a constraint; "
                f"remove it, or name it one of {', '.join(_CONSTRAINTS)}"
            )
        if arrays:
            warn(
                f"not used: {', '.join(arrays)}. An array counts if it is x, a parameter of the "
                f"function, or one of {', '.join(_CONSTRAINTS)}"
            )
        if lower is not None or upper is not None:
            sides = _side(lower, _LOWER, shape), _side(upper, _UPPER, shape)
            with located("--lower and --upper"):
                rows.append(bound_rows(*sides, shape))
        # Files with a point state a whole question, so they also say that there are no other rows.
        is_stated = rows or x is not None
        with located(function):
            yield f, x, rows if is_stated else None


def _arrays(
    point: str | None, data: str | None, layout: dict[str, Any]
) -> tuple[dict[str, Any], bool]:
    """The arrays of both files, and whether the data hold an x that the point replaces."""
    if point is None and (given := [name for name, value in layout.items() if value is not None]):
        raise InputError(f"--{given[0]} describes the table of the point")
    arrays = {} if point is None else read_named(point, "x", **layout)
    if point is not None and "x" not in arrays:
        raise InputError(f"{point}: expected a point named x, found {', '.join(arrays) or 'none'}")
    more = {} if data is None or data == point else read_named(data, "")
    if "" in more:
        raise InputError(f"{data}: expected named arrays, in an .npz file or a JSON object")
    has_second_x = point is not None and more.pop("x", None) is not None
    if twice := sorted(arrays.keys() & more.keys()):
        raise InputError(f"{twice[0]} is in both {point} and {data}")
    return arrays | more, has_second_x


def _with_parameters(f: Callable[..., Any], arrays: dict[str, Any], has_second_x: bool) -> Any:
    """The function of x alone. The arrays that it takes leave `arrays`."""
    try:
        parameters = list(inspect.signature(f).parameters.values())[1:]
    except (TypeError, ValueError):  # a built-in function need not have a signature
        parameters = []
    named = {}
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        name = parameter.name
        if has_second_x and name.lower() == "x" and name not in arrays:
            raise InputError(
                f"the array x in --data may be a point, or meant for its parameter {name}; "
                "give the array and the parameter another name"
            )
        if name in arrays:
            if name in _CONSTRAINTS:
                raise InputError(
                    f"the array {name} may be a constraint, or meant for its parameter {name}; "
                    "rename the parameter, and give it an array of the new name"
                )
            with located(name):
                named[name] = _parameter(arrays.pop(name))
        elif parameter.default is parameter.empty:
            raise InputError(
                f"its parameter {name} needs an array of that name, beside the point or in --data"
            )
    for name in {parameter.name for parameter in parameters} - named.keys():
        spellings = {given.lower(): given for given in arrays if given not in _CONSTRAINTS}
        if close := difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.65):
            raise InputError(
                f"the array {spellings[close[0]]} may be meant for its parameter {name}, which "
                "would keep its default; rename or remove the array"
            )
    return partial(f, **named)


def _parameter(value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError("its rows differ in length") from None
    return array if array.shape else array.item()


def _constraints(arrays: dict[str, Any], shape: Shape) -> list[Constraints]:
    """The arrays that it takes leave `arrays`."""
    rows = []
    for names in zip(_LOWER, _UPPER, strict=True):
        if not arrays.keys().isdisjoint(names):
            low, high = (arrays.pop(name, None) for name in names)
            rows.append(bound_rows(low, high, shape))
    if (stated := region_from(arrays.pop("bounds", None), None, shape)) is not None:
        rows.append(stated)
    for matrix, sides in _ROWS:
        if (matrix in arrays) != (sides in arrays):
            raise InputError(f"{matrix} and {sides} are needed together")
        if matrix in arrays:
            A, b = arrays.pop(matrix), arrays.pop(sides)
            with located(f"{matrix} and {sides}"):
                low = b if sides == "b_eq" else None
                rows.append(matrix_rows(A, low, b, math.prod(shape)))
    return rows


def _side(flag: str | None, names: tuple[str, ...], shape: Shape) -> Any:
    if flag is None:
        return None
    if not os.path.exists(flag):
        try:
            return float(flag)
        except ValueError:
            raise InputError(f"--{names[0]}: {flag} is neither a number nor a file") from None
    arrays = read_named(flag, names[0], math.prod(shape))
    if len(found := [name for name in names if name in arrays]) != 1:
        raise InputError(f"{flag}: expected one array, or one named {names[0]}")
    return arrays[found[0]]


# Named arrays in one file


def read_named(path: str, name: str, size: int | None = None, **layout: Any) -> dict[str, Any]:
    """The arrays in a file by their names. One that has none is called `name`.

    `size` is the number of its entries, if that is known.
    """
    with located(path):
        is_binary = files.leading_bytes(path).startswith((b"PK", b"\x93NUMPY"))
        content = files.read_bytes(path, limits.ARRAY_BYTES if is_binary else None)
        if (found := _structured(content)) is None:
            return {name: _table(files.decode_text(content), size, **layout)}
        if given := [option for option, value in layout.items() if value is not None]:
            raise InputError(f"--{given[0]} is for text tables")
        return {name: found["arr_0"]} if list(found) == ["arr_0"] else found


def _structured(content: bytes) -> dict[str, Any] | None:
    if (arrays := arrays_in(content)) is not None:
        if format_of(arrays) is not None:
            raise InputError("is a function file or a witness, where a point or data are expected")
        return arrays
    text = files.decode_text(content).lstrip()
    if text.startswith("{") or (text.startswith("[") and "," in text):
        document = files.parse_json(content, binary_floats=True)
        return document if isinstance(document, dict) else {"arr_0": document}
    return None


def _table(
    text: str,
    size: int | None,
    separator: str | None = None,
    header: bool | None = None,
    drop: list[str] | None = None,
    decimal: str | None = None,
) -> Array:
    """One row or one column is a vector."""
    mark = decimal_mark(decimal)
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):  # as NumPy prints an array
        text = "\n".join(" ".join(row.split()) for row in text.replace("[", "").split("]"))
        header = bool(header)
    if separator is None and mark == "," and not re.search(r"[;|\t]", text):
        separator = "space"
    table = read_table(text, separator, header, size=size)
    is_open = separator is None and mark is None and table.separator == "," and table.lines[1:]
    rows = map(",".join, table.text)
    if is_open and not any(table.names) and all(map(_DECIMAL_COMMA.fullmatch, rows)):
        raise InputError(
            "may be one column with decimal commas, or two columns; give --decimal comma or "
            "--separator comma"
        )
    dropped = {column for given in drop or () for column in table.find_all(given)}
    if not (columns := [column for column in table.columns if column not in dropped]):
        raise InputError("has no column of numbers")
    numbers = np.asarray(table.with_mark(mark, columns).numbers(columns))
    if 1 in numbers.shape:
        return numbers.reshape(-1)
    counts = table.cells(columns[0])[:2] in (["0", "1"], ["1", "2"])
    if counts and not drop and size != numbers.size:
        table.require_no_identifier(columns[:1], rows=2)
    return numbers
