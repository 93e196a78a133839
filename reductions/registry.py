"""The reductions by name. A new one is a module and one entry here."""

from collections.abc import Iterable

from reductions import anft, clarke, gap, max_min, nnt, plt, two_layer
from reductions.cnf import Cnf, rewrite
from reductions.dimacs import as_cnf
from reductions.reduction import Instance, Reduction
from reductions.scramble import lay_out
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from solvers.kernel.watchdog import within_memory
from stationarity.io.files import PathLike, suggestion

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


def reduction_named(name: str) -> Reduction:
    if name not in REDUCTIONS:
        raise InputError(f"unknown reduction {brief(name)}{suggestion(name, REDUCTIONS)}")
    return REDUCTIONS[name]


def reduction_names(names: str | Iterable[str]) -> list[str]:
    """Checked names from a list, from "plt,nnt" or from "all"."""
    listed = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if "all" in listed:
        return list(REDUCTIONS)
    return [reduction_named(name).name for name in dict.fromkeys(listed)]


@within_memory
def reduce(
    formula: Cnf | PathLike | Iterable[Iterable[int]],
    to: str = "plt",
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
    to : str
        "plt", "max-min", "nnt", "anft", "anft-chain", "gap", "clarke" or "two-layer".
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
    formula = as_cnf(formula)
    with located(to):
        rewriting = rewrite(
            formula,
            split=three_sat or reduction.splits_clauses,
            pad=three_sat and not reduction.tidies_clauses,
            tidy=reduction.tidies_clauses,
        )
        layout = lay_out(rewriting.formula, scramble, dense=dense)
        problem = reduction.build(layout)
    problem.provenance = {
        "reduction": to,
        "variables": formula.variables,
        "clauses": len(formula.clauses),
        "three_sat": three_sat,
        "scramble": scramble,
        "dense": dense,
        "notion": reduction.notion.value,
        "eps": str(reduction.eps),
    }
    return Instance(formula, problem, reduction, rewriting, layout)
