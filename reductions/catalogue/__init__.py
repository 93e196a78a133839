"""The reductions and their sources, by name. A new one is a module and an entry in `CATALOGUE`."""

from reductions.catalogue import (
    anft,
    clique,
    copositivity,
    dc,
    gap,
    interval_matrix,
    max_cut,
    mpec,
    null_space,
    p_matrix,
    partition,
    plt,
    two_layer,
)
from reductions.sources import Source, source_in
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.files.files import suggestion
from stationarity.files.user_code import script_member

CATALOGUE = {
    reduction.name: reduction
    for reduction in (
        plt.PLT,
        plt.MAX_MIN,
        plt.NNT,
        anft.ANFT,
        anft.ANFT_CHAIN,
        gap.GAP,
        gap.CLARKE,
        two_layer.TWO_LAYER,
        dc.DC,
        mpec.MPEC,
        partition.PARTITION,
        max_cut.MAX_CUT,
        clique.CLIQUE,
        clique.STABLE_SET,
        copositivity.COPOSITIVITY,
        p_matrix.P_MATRIX,
        interval_matrix.INTERVAL_MATRIX,
        null_space.NULL_SPACE,
    )
}
SOURCES: dict[str, Source] = {each.source.name: each.source for each in CATALOGUE.values()}


def ways_from(source: Source) -> list[str]:
    """What "all" runs. `dc` is hard even when small, and not every tester takes constraints."""
    return [n for n, each in CATALOGUE.items() if each.source == source and n not in ("dc", "mpec")]


REDUCTIONS = ways_from(SAT)


def source_named(source: str | Source) -> Source:
    if isinstance(source, Source):
        return source
    if not isinstance(source, str):
        raise InputError(f"expected a Source or its name, found {brief(source)}")
    if (named := script_member(source, "SOURCE")) is not None:
        return source_in(*named)
    if source not in SOURCES:
        hint = suggestion(source, SOURCES)
        raise InputError(f"unknown source {brief(source)}{hint} (or FILE.py:NAME for your own)")
    return SOURCES[source]
