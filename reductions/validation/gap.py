"""Does the distance keep the gap that a reduction promises?"""

from collections.abc import Callable
from typing import NamedTuple

from solvers.kernel.rational import Q, brief, rational, spell
from stationarity.exact.check.certificate import Claim
from stationarity.exact.result import Result
from stationarity.problems.notions import Verdict


class Side(NamedTuple):
    """The promise for one answer: a distance of at most `bound` if near, or else at least that."""

    is_near: bool
    bound: Q

    def is_kept(self, bounds: Result | Claim) -> bool | None:
        """None if these bounds on the squared distance do not tell."""
        ends = bounds.lower_sq, bounds.upper_sq
        lower, upper = (end if isinstance(end, float) else rational(end) for end in ends)
        square = self.bound * self.bound
        if upper <= square if self.is_near else lower >= square:
            return True
        return False if (lower > square if self.is_near else upper < square) else None

    def is_certified(self, result: Result) -> bool:
        return result.certificate is not None and self.is_kept(result.certificate.claim) is not None

    def sharpened(self, result: Result, test: Callable[..., Result]) -> Result:
        """A result that settles the promise, if time allows. `test` takes `decide`'s options."""
        if self.is_certified(result):
            return result
        # A tolerance cannot tell a distance of exactly b from a smaller one.
        return test(eps=self.bound) if self.is_near else test(distance=True)

    def fault(self, result: Result, answer: str) -> str:
        name, promised, found, value = (
            ("too far", "at most", "at least", result.lower_sq)
            if self.is_near
            else ("too near", "at least", "at most", result.upper_sq)
        )
        return (
            f"{name} for the gap: on {answer} the distance should be {promised} "
            f"{spell(self.bound)}, but its square is {found} {brief(spell(rational(value)))}"
        )


def side_of(gap: tuple[Q, Q], verdict: Verdict) -> Side:
    return Side(True, gap[0]) if verdict == Verdict.STATIONARY else Side(False, gap[1])
