"""Keep rounding out of a certificate that was built in Python instead of read from a file.

The rules are right in exact arithmetic only. One float among the multipliers makes their sum a
float, in which a small remainder rounds to zero; a NumPy integer can overflow to zero. An iterator
in place of a tuple is empty by the time that its proofs are checked. So evidence may hold only
exact numbers in plain containers. The claim's own numbers are converted: a float means its binary
value.
"""

import math
from array import array
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.rational import ONE, Q, rational
from stationarity.checker.certificate import Claim
from stationarity.checker.outcome import Invalid, require

_EXACT = frozenset({int, Q, type(ONE.numerator), Fraction, type(None)})


def exact_claim(claim: Claim) -> Claim:
    try:
        bounds = (claim.lower_sq, claim.upper_sq)
        low, high = (math.inf if bound == math.inf else rational(bound) for bound in bounds)
        return replace(claim, eps=rational(claim.eps), lower_sq=low, upper_sq=high)
    except InputError as error:
        raise Invalid(f"the claim: {error}") from None


def require_exact(level: list[Any], deadline: Deadline) -> None:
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
        elif is_dataclass(kind):
            contents = (vars(holder).values() for holder in holders)
        else:
            plain = issubclass(kind, tuple | list)
            require(plain, f"it holds a {kind.__name__}; use exact numbers, tuples and dicts")
        require_exact(list(chain.from_iterable(contents)), deadline)
