"""The reductions by name. A built-in one is a module and one entry here."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from reductions.catalogue import anft, clarke, gap, max_min, nnt, plt, two_layer
from reductions.catalogue.layout import lay_out
from reductions.instance import Instance
from reductions.reduction import Reduction, from_script, problem_of
from reductions.sources.cnf import Cnf, Rewriting, rewrite
from reductions.sources.dimacs import as_cnf
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from solvers.runtime.watchdog import within_memory
from stationarity.files.files import PathLike, suggestion
from stationarity.files.user_code import script_member

Choice: TypeAlias = str | Reduction | Callable[[Any], Any]
"""A built-in name, "file.py:function", a `Reduction` or a bare function."""

REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        plt.PLT,
        max_min.MAX_MIN,
        nnt.NNT,
        anft.ANFT,
        anft.ANFT_CHAIN,
        gap.GAP,
        clarke.CLARKE,
        two_layer.TWO_LAYER,
    )
}


def reduction_named(to: Choice) -> Reduction:
    if isinstance(to, Reduction):
        return to
    if callable(to):
        return Reduction(to)
    if not isinstance(to, str):
        raise InputError(f"expected a reduction's name, a function or a Reduction, not {brief(to)}")
    if (named := script_member(to, "build")) is not None:
        return from_script(*named)
    if to not in REDUCTIONS:
        hint = suggestion(to, REDUCTIONS)
        raise InputError(f"unknown reduction {brief(to)}{hint} (or FILE.py:FUNCTION for your own)")
    return REDUCTIONS[to]


def reduction_names(to: Choice | Iterable[Choice]) -> list[str | Reduction]:
    """Checked choices from one, from a list, from "plt,nnt" or from "all".

    Names stay names, and a function becomes a `Reduction`.
    """
    given = to.split(",") if isinstance(to, str) else to if isinstance(to, Iterable) else [to]
    chosen: list[str | Reduction] = []
    for item in given:
        if not isinstance(item, str):
            chosen.append(reduction_named(item))
        elif item.strip() == "all":
            chosen += REDUCTIONS
        else:
            chosen.append(reduction_named(item.strip()).name)
    return [item for position, item in enumerate(chosen) if item not in chosen[:position]]


def require_scrambling(reduction: Reduction, scramble: int | None) -> None:
    if scramble is not None and not reduction.scrambles:
        raise InputError(f"{reduction.name} takes a plain formula, so --scramble cannot be used")


@within_memory
def reduce(
    formula: Cnf | PathLike | Iterable[Iterable[int]],
    to: Choice = "plt",
    *,
    three_sat: bool = False,
    scramble: int | None = None,
    dense: bool = False,
) -> Instance:
    """Turn a formula into a stationarity problem.

    Parameters
    ----------
    formula : Cnf, path, list of clauses or PySAT CNF
        A path names a DIMACS file.
    to : str, function or Reduction
        "plt", "max-min", "nnt", "anft", "anft-chain", "gap", "clarke" or "two-layer"; or your
        own, as "file.py:function", a function from a `Cnf` to a problem, or a `Reduction`.
    three_sat : bool
        First give every clause exactly three literals.
    scramble : int, optional
        Seeds a change of variables that hides the clauses from generic solvers.
    dense : bool
        Make that change dense, not sparse.

    Returns
    -------
    Instance
        The problem, the question to ask of it, and the maps between witnesses.

    Raises
    ------
    InputError
        If the formula or an option cannot be used, or the problem would pass a size limit.
        An exception in your own reduction becomes one too, with its file and line.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), for the paper's own
    reductions; `docs/mathematics.md` proves the others.

    Examples
    --------
    An unsatisfiable formula gives a stationary point.

    >>> from sat2stat import reduce, test
    >>> print(test(reduce([[1], [-1]], "plt").problem).verdict)
    stationary
    """
    reduction = reduction_named(to)
    if dense and scramble is None:
        raise InputError("a dense change of variables needs a scramble seed")
    require_scrambling(reduction, scramble)
    formula = as_cnf(formula)
    split, tidy = three_sat or reduction.splits_clauses, reduction.tidies_clauses
    with located(reduction.name):
        rewriting = Rewriting(formula, ())
        if split or tidy or reduction.scrambles:
            rewriting = rewrite(formula, split=split, pad=three_sat and not tidy, tidy=tidy)
        layout = lay_out(rewriting.formula, scramble, dense=dense)
        source = layout if reduction.scrambles else rewriting.formula
        problem = copy.copy(problem_of(reduction, source))  # `build` may return one object twice
    problem.provenance = {
        "reduction": reduction.name,
        "variables": formula.variables,
        "clauses": len(formula.lists),
        "three_sat": three_sat,
        "scramble": scramble,
        "dense": dense,
        "notion": str(reduction.notion),
        "eps": str(rational(reduction.eps)),
    }
    return Instance(formula, problem, reduction, rewriting, layout)
