"""Keep rounding out of a certificate that was built in Python instead of read from a file.

The rules are right in exact arithmetic only. One float among the multipliers makes their sum a
float, in which a small remainder rounds to zero; a NumPy integer can overflow to zero. An iterator
in place of a tuple is empty by the time that its proofs are checked. So evidence may hold only
exact numbers in plain containers. The claim's own numbers are converted: a float means its binary
value.

Merges and steps may be held in arrays. Array code trusts their shape, so that is checked here: a
negative denominator would turn a factor's sign, and the absolute value of -2**63 is negative.
The parts in `KINDS` may also hold text and integer arrays; their own rules must prevent overflow.
"""

import math
from array import array
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.lists import Lists
from solvers.kernel.proof import Merges, Steps
from solvers.kernel.rational import ONE, Q, rational
from solvers.kernel.rows import Rows
from stationarity.exact.check.certificate import KINDS, Claim
from stationarity.exact.check.outcome import Invalid, require

_WHOLE = frozenset({int, type(ONE.numerator)})
_EXACT = _WHOLE | {Q, Fraction, type(None)}
_MALFORMED = "its arrays are malformed"


def exact_claim(claim: Claim) -> Claim:
    try:
        bounds = (claim.lower_sq, claim.upper_sq)
        low, high = (math.inf if bound == math.inf else rational(bound) for bound in bounds)
        return replace(claim, eps=rational(claim.eps), lower_sq=low, upper_sq=high)
    except InputError as error:
        raise Invalid(f"the claim: {error}") from None


def require_exact(level: list[Any], deadline: Deadline, *, in_part: bool = False) -> None:
    """Look at all that the objects hold. Taking objects of one type together keeps this fast."""
    for kind in set(map(type, level)) - _EXACT:
        deadline.check()
        holders: list[Any] = [item for item in level if type(item) is kind]
        contents: Iterable[Iterable[Any]] = holders
        if issubclass(kind, dict):
            contents = map(dict.values, holders)
        elif kind is array:  # a step's hints: too many to look at, and all of one type
            require(all(a.typecode not in "fd" for a in holders), "it holds an array of floats")
            contents = ()
        elif issubclass(kind, Steps | Merges):
            for holder in holders:
                (_check_steps if issubclass(kind, Steps) else _check_merges)(holder)
            contents = ()
        elif in_part and kind in (str, np.ndarray):
            require(kind is str or all(map(_is_whole, holders)), _MALFORMED)
            contents = ()
        elif kind in KINDS.values():
            fields = [field for holder in holders for field in vars(holder).values()]
            require_exact(fields, deadline, in_part=True)
            contents = ((holder.goal,) for holder in holders)
        elif is_dataclass(kind):
            contents = (vars(holder).values() for holder in holders)
        else:
            plain = issubclass(kind, tuple | list)
            require(plain, f"it holds a {kind.__name__}; use exact numbers, tuples and dicts")
        require_exact(list(chain.from_iterable(contents)), deadline, in_part=in_part)


def _is_whole(values: Any) -> bool:
    if values.dtype == object:
        return set(map(type, values.flat)) <= _WHOLE
    if values.dtype.kind == "i":
        return bool(values.min(initial=0) > np.iinfo(values.dtype).min)
    return bool(values.dtype == bool)


def _check_steps(steps: Steps) -> None:
    for lists in (steps.clauses, steps.hints):
        require(type(lists) is Lists, _MALFORMED)
        _check_runs(lists.starts, lists.items)
    require(len(steps.clauses) == len(steps.hints), _MALFORMED)


def _check_merges(merges: Merges) -> None:
    rows = merges.targets
    require(type(rows) is Rows, _MALFORMED)
    _check_runs(rows.starts, rows.symbols)
    _check_integers(merges.nodes)
    _check_integers(rows.numerators, may_be_big=True)
    _check_integers(rows.denominators, may_be_big=True)
    require(len(merges.nodes) == len(rows) == len(rows.denominators), _MALFORMED)
    require(bool(len(rows.numerators) == len(rows.symbols) and rows.numerators.all()), _MALFORMED)
    require(bool((rows.lengths <= 1).all() and (rows.denominators > 0).all()), _MALFORMED)


def _check_runs(starts: Any, items: Any) -> None:
    _check_integers(starts)
    _check_integers(items)
    require(starts[:1].tolist() == [0] and starts[-1] == len(items), _MALFORMED)
    require((starts[1:] >= starts[:-1]).all(), _MALFORMED)


def _check_integers(values: Any, *, may_be_big: bool = False) -> None:
    require(type(values) is np.ndarray and values.ndim == 1, _MALFORMED)
    if may_be_big and values.dtype == object:
        require(set(map(type, values)) <= _WHOLE, _MALFORMED)
    else:
        require(values.dtype == np.int64 and values.min(initial=0) > -(2**63), _MALFORMED)
