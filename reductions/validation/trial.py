"""One instance through one chain: reduce, test, compare with the oracle, check the proof."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from reductions.catalogue import CATALOGUE
from reductions.chain import STATIONARITY, Chain
from reductions.instance import Instance, reduced
from reductions.sources import Decision, k_of, plain
from reductions.sources.sat import SAT
from solvers.display import Displayed
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.limits import lazy_collection
from solvers.kernel.model import Model
from solvers.kernel.rational import Q, brief, rational, spell
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate import Claim
from stationarity.exact.decide import decide
from stationarity.exact.result import Result
from stationarity.files.user_code import UserCodeError
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


@dataclass(frozen=True, repr=False)
class Validation(Displayed):
    """One instance through one reduction. The fields are those of `validate --json`.

    It counts as true exactly if both sides answered and agree, and nothing went wrong. From other
    sources, the JSON has `size`, `answer` and `solution` in place of the fields of formulas.

    Attributes
    ----------
    file : str or None
        The formula's file, if it came from one.
    reduction, variables, clauses
        The reduction's name, and the formula's size.
    sat : bool or None
        PySAT's answer; None if time ran out.
    verdict : Verdict
        The stationarity test's answer.
    agree : bool or None
        Whether the answers match, the witnesses translate and any promised gap is kept;
        None if that stayed open.
    certificate : {"valid", "invalid", "none"}
        What the checker said.
    certified : bool
        Whether that is "valid".
    assignment : tuple of int, or None
        The satisfying assignment decoded from the test's witness.
    warnings, faults : tuple of str
        What was assumed or cut short, and what went wrong.
    seconds : dict
        The time of each stage: "reduce", "test", "check" and "sat".
    reproducer : str or None
        The folder with the files that reproduce a fault or an error.
    error : str or None
        The place and cause of an error in your own code. That is no disagreement.
    chain : tuple of str
        The problems on the way, from the source to "stationarity".
    size : dict
        The instance's counts, by name.
    k : int, str or None
        The source's parameter; a fraction is text.

    Examples
    --------
    >>> from sat2stat import validate
    >>> (row,) = validate([[1, 2], [-1]], "plt")
    >>> row.sat, row.assignment, row.to_json()["certificate"]
    (True, (-1, 2), 'valid')
    """

    file: str | None
    reduction: str
    variables: int
    clauses: int
    sat: bool | None
    verdict: Verdict
    agree: bool | None
    certificate: Literal["valid", "invalid", "none"]
    certified: bool
    assignment: Any
    warnings: tuple[str, ...]
    faults: tuple[str, ...]
    seconds: dict[str, float]
    reproducer: str | None = None
    error: str | None = None
    chain: tuple[str, ...] = (SAT.name, STATIONARITY)
    size: dict[str, int] = field(default_factory=dict)
    k: Any = None

    @property
    def answer(self) -> bool | None:
        """The oracle's answer; None if time ran out."""
        return self.sat

    @property
    def solution(self) -> Any:
        """The source's own solution, decoded from the test's witness and checked; or None."""
        return self.assignment

    def __bool__(self) -> bool:
        return bool(self.agree) and not self.faults

    def to_json(self) -> dict[str, Any]:
        """The row as `sat2stat validate --json` prints it.

        Returns
        -------
        dict
            Every field, ready for `json.dumps`.

        Examples
        --------
        >>> from sat2stat import validate
        >>> validate([[1]], "plt")[0].to_json()["agree"]
        True
        """
        row = dict(vars(self))
        if self.chain[0] == SAT.name:
            unused = ("size", "k") if self.chain[2:] else ("size", "k", "chain")
            return {key: value for key, value in row.items() if key not in unused}
        row["seconds"] = {("oracle" if s == "sat" else s): t for s, t in self.seconds.items()}
        row["assignment"] = plain(self.assignment)
        del row["variables"], row["clauses"]
        names = {"sat": "answer", "assignment": "solution"}
        return {names.get(key, key): value for key, value in row.items()}


def is_undecided(row: Validation) -> bool:
    """Whether a limit stopped the oracle, the test or the check of its certificate."""
    return row.agree is None or (row.certificate == "none" and row.seconds["check"] > 0)


class Case(NamedTuple):
    """An instance as it is validated."""

    file: str | None
    given: Any
    compact: Any
    """An equivalent one that is cheaper to validate. `expand` maps its solutions back."""
    expand: Callable[[Any], Any]


class Trial:
    """Runs the stages in turn. What was found stays when time runs out, or a user's code fails."""

    def __init__(self, chain: Chain, engine: str, timeout: float | None) -> None:
        self.chain, self._engine, self._timeout = chain, engine, timeout
        self.instance: Instance | None = None
        self.results: list[Result] = []
        self._stage, self._seconds = "the reduction", {"reduce": 0.0, "test": 0.0, "check": 0.0}
        self._warnings, self._faults = list[str](), list[str]()
        self._solution: Any = None
        self._agree: bool | None = None

    @lazy_collection()
    def run(self, case: Case, oracle: Callable[[], Decision], deadline: Deadline) -> Validation:
        """`deadline` is for reducing and testing. The later stages get their own."""
        source, crash = self.chain.source, None
        status: Literal["valid", "invalid", "none"] = "none"
        try:
            with self._timed("the reduction", "reduce"):
                self.instance = enforce(partial(reduced, case.compact, self.chain), deadline)
            verdict = self._test(self.instance, deadline).verdict
            self._stage, decision = "decoding", oracle()
            if verdict != Verdict.UNKNOWN:
                deadline = Deadline(self._timeout)
            instance = replace(self.instance, problem=_with_kept_model(self.instance.problem))
            enforce(partial(self._compare, instance, decision), deadline)
            is_covered = True
            if self._agree and self.chain.last.gap is not None:
                is_covered = self._prove_gap(self.instance, decision, deadline)
                deadline = Deadline(self._timeout)
            if verdict != Verdict.UNKNOWN and (held := self._check(instance.problem, deadline)):
                status = "invalid" if not all(held) else "valid" if is_covered else "none"
        except UserCodeError as error:
            crash = str(error).removeprefix(self.chain.name + ": ")
        except OutOfTime:
            self._warnings.append(f"{self._stage} reached the time limit")
        is_yes, _, self._seconds["sat"] = oracle()
        if is_yes is None:
            self._warnings.append(f"{source.oracle_name} reached the time limit")
        variables, clauses = source.size(case.given)
        return Validation(
            file=case.file,
            reduction=self.chain.name,
            variables=variables,
            clauses=clauses,
            sat=is_yes,
            verdict=self.results[0].verdict if self.results else Verdict.UNKNOWN,
            agree=self._agree,
            certificate=status,
            certified=status == "valid",
            assignment=None if self._solution is None else case.expand(self._solution),
            warnings=(*source.warnings(case.given), *dict.fromkeys(self._warnings)),
            faults=tuple(self._faults),
            seconds=self._seconds,
            error=crash,
            chain=self.chain.stops,
            size=dict(zip(source.size_names, (variables, clauses), strict=False)),
            k=k_of(source, case.given),
        )

    @contextmanager
    def _timed(self, stage: str, clock: str) -> Iterator[None]:
        self._stage, started = stage, time.perf_counter()
        try:
            yield
        finally:
            self._seconds[clock] = round(self._seconds[clock] + time.perf_counter() - started, 6)

    def _test(self, instance: Instance, deadline: Deadline, **question: Any) -> Result:
        options = {"engine": self._engine, "timeout": self._timeout, "deadline": deadline}
        question = {"notion": instance.notion, "eps": instance.eps, **options, **question}
        with self._timed("the gap's test" if self.results else "the test", "test"):
            self.results.append(result := decide(instance.problem, certificate=True, **question))
        self._warnings += result.notes
        return result

    def _compare(self, instance: Instance, decision: Decision) -> None:
        """Find every way in which the chain's three maps fail."""
        (result,), source, is_yes = self.results, self.chain.source, decision.is_yes
        claims_yes = result.verdict == instance.satisfiable
        both_answered = is_yes is not None and result.verdict != Verdict.UNKNOWN
        if both_answered and claims_yes != is_yes:
            said = f"{source.oracle_name} says {source.no_and_yes[bool(is_yes)]}"
            self._faults.append(f"{said}, but the verdict is {result.verdict}")
        decodes = not instance._lacking("decode")
        if claims_yes and decodes:
            if result.verdict == Verdict.STATIONARY:
                witnesses = [point for _, point in result.pieces]  # one of them should decode
            else:
                witnesses = [] if result.direction is None else [result.direction]
            with self._fault_if_refused("the engine's witness does not decode"):
                if witnesses:
                    self._solution = instance.decode(witnesses)
                elif self.chain.name in CATALOGUE:
                    raise InputError("the test gave none")
                else:
                    self._warnings.append("the test gave no witness to decode")
        solution, whose = decision.solution, f"{source.oracle_name}'s {source.solution_noun}"
        if solution is None and is_yes:
            solution, whose = self._solution, f"the decoded {source.solution_noun}"
        if solution is not None and not instance._lacking("encode"):
            with self._fault_if_refused(f"{whose} does not encode to a witness"):
                witness = instance._witness_of(solution)
                if objection := instance._objection(witness):
                    raise InputError(objection)
                if decodes:
                    instance._solution_at(witness)
        if self._faults or both_answered:
            self._agree = not self._faults

    @contextmanager
    def _fault_if_refused(self, fault: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if isinstance(error, UserCodeError) and not self._faults:
                raise  # code that cannot run says nothing about the reduction
            self._faults.append(f"{fault}: {error}")

    def _prove_gap(self, instance: Instance, decision: Decision, deadline: Deadline) -> bool:
        """Settle the side of the promise that applies, and say whether a certificate does."""
        assert self.chain.last.gap is not None
        (result,), self._agree = self.results, None
        is_near = result.verdict == Verdict.STATIONARY
        bound = self.chain.last.gap[0 if is_near else 1]

        def is_certified(result: Result) -> bool:
            proof = result.certificate
            return proof is not None and _keeps(proof.claim, bound, is_near) is not None

        if not is_certified(result):
            # A tolerance cannot tell a distance of exactly b from a smaller one.
            question = {"eps": bound} if is_near else {"distance": True}
            result = self._test(instance, deadline, **question)
        self._agree = _keeps(result, bound, is_near)
        if self._agree is None:
            self._warnings.append("the gap was neither proved nor refuted")
        elif not self._agree:
            name, promised, found, square = (
                ("too far", "at most", "at least", result.lower_sq)
                if is_near
                else ("too near", "at least", "at most", result.upper_sq)
            )
            answer = self.chain.source.no_and_yes[bool(decision.is_yes)]
            self._faults.append(
                f"{name} for the gap: on {answer} the distance should be {promised} "
                f"{spell(bound)}, but its square is {found} {brief(spell(rational(square)))}"
            )
        return is_certified(result)

    def _check(self, problem: Problem, deadline: Deadline) -> list[bool]:
        """Whether each certificate holds."""
        held = []
        for proof in (each.certificate for each in self.results if each.certificate is not None):
            with self._timed("the certificate check", "check"):
                outcome = enforce(partial(check, problem, proof, deadline), deadline)
            held.append(bool(outcome))
            if not outcome:
                self._faults.append(f"the certificate is invalid: {outcome.reason}")
        return held


def _keeps(bounds: Result | Claim, bound: Q, is_near: bool) -> bool | None:
    """Whether the distance is at most `bound` if near, or else at least that; None if open."""
    ends, square = (bounds.lower_sq, bounds.upper_sq), bound * bound
    lower, upper = (end if isinstance(end, float) else rational(end) for end in ends)
    if upper <= square if is_near else lower >= square:
        return True
    return False if (lower > square if is_near else upper < square) else None


def _with_kept_model(problem: Problem) -> Problem:
    """A copy that builds its local model once, for decoding and checking. No engine gets it."""
    kept: list[Model] = []

    def local_model(deadline: Deadline = NEVER) -> Model:
        if not kept:
            kept.append(problem.local_model(deadline))
        return kept[0]

    twin = copy.copy(problem)
    vars(twin)["local_model"] = local_model
    return twin
