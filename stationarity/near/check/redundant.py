"""Equations that follow from the others, but for the rounding of their right sides.

With such an equation no point at all is feasible. A claim is then made without it, and says so.
"""

from dataclasses import replace

import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.functions.function import Constraints

_ROUNDING = Q(1, 10**12)  # of the right side


def redundant_rows(constraints: Constraints, deadline: Deadline) -> list[int]:
    """Their left sides are exact combinations of equations that stay, and their right sides not.

    Small right sides come first and stay, so that a sum which must be 0 remains so.
    """
    is_equation = (constraints.lower == constraints.upper) & np.isfinite(constraints.lower)
    terms: dict[int, list[tuple[Q, Form]]] = {int(row): [] for row in np.flatnonzero(is_equation)}
    for cell in np.flatnonzero(is_equation[constraints.rows] & (constraints.entries != 0)):
        term = Q(constraints.entries[cell]), {int(constraints.columns[cell]): ONE}
        terms[int(constraints.rows[cell])].append(term)
    forms = {row: form for row, parts in terms.items() if (form := combination(parts))}
    sides = {row: Q(constraints.lower[row]) for row in forms}
    kept, found = list[tuple[int, Form, Q]](), []
    for row in sorted(forms, key=lambda r: abs(sides[r]) / max(map(abs, forms[r].values()))):
        form, side = forms[row], sides[row]
        for column, other, its_side in kept:
            if share := form.get(column, ZERO) / other[column]:
                deadline.check()
                form, side = combination([(ONE, form), (-share, other)]), side - share * its_side
        if form:
            kept.append((min(form), form, side))
        elif 0 < abs(side) <= _ROUNDING * abs(sides[row]):
            found.append(row)
    return sorted(found)


def without(constraints: Constraints, rows: list[int]) -> Constraints:
    """These rows lose their sides, and all keep their numbers."""
    lower, upper = constraints.lower.copy(), constraints.upper.copy()
    lower[rows], upper[rows] = -np.inf, np.inf
    return replace(constraints, lower=lower, upper=upper)


def omission_text(rows: list[int]) -> str:
    listed = ", ".join(map(str, rows[:6])) + ", ..." * (len(rows) > 6)
    return (
        "no point meets all equations exactly, so the claim leaves out what follows from the "
        f"others up to rounding: constraint{'s' * (len(rows) > 1)} {listed}"
    )
