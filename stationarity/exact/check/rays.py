"""The rule `rays`: a goal is nowhere negative if it is not on the rays of its cells.

`docs/rules/rays.md` states the rule, with its reason.
"""

from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import LimitError
from solvers.kernel.model import Model
from solvers.kernel.proof import Rays
from solvers.kernel.rays import MOST_VECTORS, Cells, Generators, convex_pieces
from stationarity.exact.check import Invalid, require


def check(model: Model, part: Rays, deadline: Deadline) -> None:
    generators = Generators(model, cells_of(model, part, deadline))
    require(generators.falling_line() is None, "the goal is negative on a line")
    for batch in generators.batches(deadline):
        if batch.signs:
            found = generators.heights.falling(batch.points())
            require(found is None, "the goal is negative on a ray")


def cells_of(model: Model, part: Rays, deadline: Deadline) -> Cells:
    try:
        pieces = convex_pieces(model, deadline)
    except LimitError as error:
        raise Invalid(f"the part is too large for the rule 'rays': {error}") from None
    if part.norm is not None:
        require(part.norm in pieces, "the norm is not a convex node")
        require(pieces[part.norm].is_plain, "the norm is not a maximum of linear forms")
        require(pieces[part.norm].is_symmetric, "the norm lacks the negation of one of its pieces")
    cells = Cells.of(model, pieces, part.norm, deadline)
    require(cells.count <= MOST_VECTORS, f"the part has more than {MOST_VECTORS:,} rays")
    return cells
