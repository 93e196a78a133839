"""The distance from 0 to a subdifferential: bounded block by block, with the evidence joined.

A model that is a sum of blocks in separate variables has the product of their subdifferentials as
its own, for all three notions. So squared distances add, and the blocks' vectors and directions can
be put side by side. This turns one search over all the kinks into several small ones.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from solvers.engines import NoDescent
from solvers.engines.epigraph import is_convex
from solvers.engines.normalise import blocks, normalise
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.forms import Form, combination, dot, primitive, primitive_factor, scaled
from solvers.kernel.model import Model
from solvers.kernel.proof import Merge, Proof
from solvers.kernel.rational import ONE, ZERO, Q, bit_size
from stationarity.exact.check.certificate import Ascent, Hull, Secants, Slopes, Subgradient
from stationarity.exact.distances import clarke, frechet, limiting
from stationarity.exact.distances.inquiry import (
    DistanceBounds,
    Inquiry,
    Refiner,
    refine_together,
    total,
)
from stationarity.problems.notions import Notion

_REFINERS: dict[Notion, Refiner] = {
    Notion.FRECHET: frechet.refine,
    Notion.CLARKE: clarke.refine,
    Notion.LIMITING: limiting.refine,
}
_LONG_BITS = 256
_GRACE_SECONDS = 0.5  # after a time limit, for the evidence of the bounds already reached


def bound_distance(model: Model, notion: Notion, inquiry: Inquiry, bounds: DistanceBounds) -> None:
    """Tighten `bounds` until they settle the inquiry. They stay valid if time runs out."""
    if notion == Notion.FRECHET:
        frechet.zero_test(model, inquiry, bounds)
        if inquiry.settles(bounds.lower_sq, bounds.upper_sq):
            return
    merged, merges = normalise(model, inquiry.deadline)
    parts = [(block, DistanceBounds(direction=bounds.direction)) for block in blocks(merged)]
    large = (frechet.is_large_and_convex(block) for block, _ in parts)
    is_regular = notion == Notion.CLARKE and any(large) and is_convex(merged)
    if is_regular:
        notion = Notion.LIMITING  # the same set, whose evidence needs no hull of many pieces
    try:
        refine_together(parts, partial(_refine, notion), inquiry, inquiry.settles)
    finally:
        _join_lower(parts, merges, bounds)
        with suppress(OutOfTime):
            _join_upper(model, merges, notion, [part for _, part in parts], inquiry, bounds)
        if is_regular and bounds.subgradient is not None and not bounds.pieces:
            bounds.pieces = ((ONE, {}),)


def _refine(
    notion: Notion, block: Model, inquiry: Inquiry, bounds: DistanceBounds
) -> Iterator[None]:
    if notion != Notion.CLARKE and frechet.is_large_and_convex(block):
        yield from frechet.refine_by_programs(block, notion, inquiry, bounds)
    if bounds.lower_sq < bounds.upper_sq:
        yield from _REFINERS[notion](block, inquiry, bounds)


def _join_lower(
    parts: Sequence[tuple[Model, DistanceBounds]], merges: Sequence[Merge], whole: DistanceBounds
) -> None:
    """Each block's evidence is scaled so that its vector's squared norm is its bound."""
    whole.raise_lower(total(part.lower_sq for _, part in parts))
    whole.is_positive = any(part.is_positive for _, part in parts)
    certified = total(part.certified_lower_sq for _, part in parts)
    if certified == math.inf:
        parts = [next(pair for pair in parts if pair[1].certified_lower_sq == math.inf)]
    evidence = [part.lower for _, part in parts]
    if slopes := [lower.directions for lower in evidence if isinstance(lower, Slopes)]:
        directions = tuple(map(_added, zip_longest(*slopes, fillvalue=Form())))
        whole.raise_lower(certified, Slopes(directions))
    elif secants := [lower.direction for lower in evidence if isinstance(lower, Secants)]:
        ascents = tuple(
            lower.parts[0] if isinstance(lower, Secants) else Ascent(block.output, ZERO, None)
            for (block, _), lower in zip(parts, evidence, strict=True)
        )
        whole.raise_lower(certified, _in_integers(Secants(_added(secants), merges, ascents)))


def _in_integers(evidence: Secants) -> Secants:
    """The same bound without long denominators, which would slow the checker's every sum."""
    factor = primitive_factor(evidence.direction)
    if bit_size(factor) < _LONG_BITS or any(part.proof is not None for part in evidence.parts):
        return evidence
    parts = tuple(part._replace(rate=part.rate * factor) for part in evidence.parts)
    return Secants(scaled(factor, evidence.direction), evidence.merges, parts)


def _join_upper(
    model: Model,
    merges: Sequence[Merge],
    notion: Notion,
    parts: Sequence[DistanceBounds],
    inquiry: Inquiry,
    whole: DistanceBounds,
) -> None:
    if any(part.subgradient is None for part in parts):
        return
    vector = _added([part.subgradient or {} for part in parts])
    pieces = _overlay([part.pieces for part in parts])
    whole.offer(vector, None, pieces if any(point for _, point in pieces) else ())
    if not inquiry.exact or not inquiry.prove:
        return
    late = replace(inquiry, deadline=Deadline(inquiry.deadline.remaining() + _GRACE_SECONDS))
    proofs = [part.upper.proof for part in parts if isinstance(part.upper, Subgradient)]
    if proofs and len(proofs) == len(parts):
        whole.upper = Subgradient(vector, Proof(merges, sum((p.parts for p in proofs), ())))
    elif notion == Notion.CLARKE:
        whole.pieces = tuple(
            (weight, clarke.generic_point_near(model, point, late.deadline))
            for weight, point in pieces
        )
        whole.upper = Hull(tuple(p for _, p in whole.pieces), tuple(w for w, _ in whole.pieces))
    else:
        face = primitive(pieces[0][1])
        outcome = late.search(model.localised(face).tilted(vector))
        assert isinstance(outcome, NoDescent)
        whole.upper = None if outcome.proof is None else Subgradient(vector, outcome.proof, face)
    assert dot(vector, vector) == whole.upper_sq


def _overlay(mixtures: Sequence[Sequence[tuple[Q, Form]]]) -> tuple[tuple[Q, Form], ...]:
    """One convex mixture of points that agrees with each block's own mixture on that block."""
    stacks = [list(mixture) for mixture in mixtures if mixture]
    joined = []
    while stacks and stacks[0]:
        weight = min(stack[-1][0] for stack in stacks)
        joined.append((weight, _added([stack[-1][1] for stack in stacks])))
        for stack in stacks:
            left, point = stack.pop()
            if left > weight:
                stack.append((left - weight, point))
    return tuple(joined) or ((ONE, {}),)


def _added(vectors: Sequence[Form]) -> Form:
    return combination((ONE, vector) for vector in vectors)
