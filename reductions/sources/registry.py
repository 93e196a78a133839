"""The source problems by name. A built-in one is a module and one entry in `SOURCES`."""

from reductions.sources import Source, source_in
from reductions.sources.clique import CLIQUE, STABLE_SET
from reductions.sources.copositivity import COPOSITIVITY
from reductions.sources.interval_matrix import INTERVAL_MATRIX
from reductions.sources.max_cut import MAX_CUT
from reductions.sources.null_space import NULL_SPACE
from reductions.sources.p_matrix import P_MATRIX
from reductions.sources.partition import PARTITION
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.files.files import suggestion
from stationarity.files.user_code import script_member

SOURCES = {
    source.name: source
    for source in (
        SAT,
        PARTITION,
        MAX_CUT,
        CLIQUE,
        STABLE_SET,
        COPOSITIVITY,
        P_MATRIX,
        INTERVAL_MATRIX,
        NULL_SPACE,
    )
}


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
