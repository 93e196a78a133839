"""Hunt for an instance on which a reduction fails, and shrink it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import Any

from reductions.catalogue import Choice, reduction_named
from reductions.probes import probes, smaller_formulas
from reductions.sources.cnf import Cnf
from reductions.sources.dimacs import as_cnf, dimacs_text
from reductions.trials import FormulaTrial, OracleTrial, Outcome, problem_if_any
from sat2stat.presentation.problems import show
from solvers.engines import load_engine
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, located
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import in_order
from stationarity.files.user_code import blamed
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

_SHRINK_SECONDS = 30  # also ends a user's `shrink` that goes round in circles
_SHOWN_LINES = 30


@dataclass(frozen=True, repr=False)
class Hunt:
    """What `hunt` found. Printing it shows any counterexample with its function and both answers.

    Attributes
    ----------
    reduction : str
        The reduction's name.
    tried, undecided : int
        How many instances were tried, and how many of them met a limit before an answer.
    found : bool
        Whether one failed.
    faults : tuple of str
        What went wrong on the counterexample.
    counterexample : Cnf, your own instance, or None
        The failing instance, after shrinking.
    problem : Problem or None
        What it reduces to, unless the reduction raised an exception.
    answer : bool or None
        PySAT's or the oracle's answer on it.
    verdict, expected : Verdict or None
        The test's verdict, and the one that `answer` calls for.
    minimal : bool
        Whether shrinking went on until no smaller instance failed in the same way.

    Examples
    --------
    >>> from sat2stat import hunt
    >>> print(hunt("plt", [[[1], [-1]], [[1, 2]]]))
    plt: no counterexample in 2 instances
    """

    reduction: str
    tried: int
    undecided: int
    faults: tuple[str, ...] = ()
    counterexample: Any = None
    problem: Problem | None = None
    answer: bool | None = None
    verdict: Verdict | None = None
    expected: Verdict | None = None
    minimal: bool = False

    @property
    def found(self) -> bool:
        """Whether an instance failed."""
        return bool(self.faults)

    def __bool__(self) -> bool:
        raise TypeError("true could mean that a hunt passed or that it found a fault; read .found")

    def __repr__(self) -> str:
        if not self.found:
            undecided = f"; {self.undecided} undecided within the limits" if self.undecided else ""
            return f"{self.reduction}: no counterexample in {self.tried} instances{undecided}"
        is_formula = isinstance(self.counterexample, Cnf)
        shown = _text(self.counterexample).splitlines()
        shown[_SHOWN_LINES:] = ["..."] if shown[_SHOWN_LINES:] else []
        size = "minimal" if self.minimal else "perhaps not minimal"
        lines = [f"{self.reduction}: a counterexample at instance {self.tried}, {size}", ""]
        lines += [*shown, ""]
        if self.problem is not None:
            lines += [show(self.problem).rstrip(), ""]
        if self.answer is not None:
            no, yes = ("UNSAT", "SAT") if is_formula else ("no", "yes")
            answer = yes if self.answer else no
            lines.append(f"answer:  {answer}, so the verdict should be {self.expected}")
        lines.append(f"verdict: {'none' if self.problem is None else self.verdict}")
        return "\n".join(lines + [f"fault:   {fault}" for fault in self.faults])


def hunt(
    to: Choice,
    instances: Iterable[Any] | None = None,
    oracle: Callable[[Any], object] | None = None,
    *,
    shrink: Callable[[Any], Iterable[Any]] | None = None,
    solves: Callable[[Any, Any], object] | None = None,
    engine: str = "search",
    timeout: float | None = 10,
) -> Hunt:
    """Validate a reduction on one instance after another, and shrink the first that fails.

    Parameters
    ----------
    to : str, function or Reduction
        The reduction, as in `reduce`.
    instances : iterable, optional
        Formulas, or with an oracle anything. By default tiny, awkward and random formulas.
    oracle : function, optional
        Takes an instance and returns True for yes and False for no. By default PySAT.
    shrink : function, optional
        Takes an instance and yields smaller ones. Formulas need none.
    solves : function, optional
        With an oracle: takes an instance and what the reduction's `decode` returned, and says
        whether that is a solution. The reduction's `encode` is then tried on it.
    engine : str
        As in `test`.
    timeout : float, optional
        Seconds for each reduction with its test, and again for its check.

    Returns
    -------
    Hunt
        The counterexample, if any. An exception in the reduction counts as one.

    Raises
    ------
    InputError
        If an argument cannot be used, there are no instances, or the oracle or `shrink` fails.

    Examples
    --------
    abs(x) - n x descends when n > 1, so it is no reduction from "is n positive?".

    >>> from sat2stat import hunt, variables
    >>> x = variables(1)
    >>> hunt(lambda n: abs(x) - n * x, range(5), lambda n: n > 0).counterexample
    1
    """
    reduction = reduction_named(to)
    load_engine(engine)
    Deadline(timeout)
    if oracle is not None:
        if instances is None:
            raise InputError("an oracle needs your own instances")
        return search(OracleTrial(reduction, engine, timeout, oracle, solves), instances, shrink)
    if solves is not None:
        raise InputError("`solves` needs an oracle")
    formulas = probes() if instances is None else map(_formula, instances)
    return search(FormulaTrial(reduction, engine, timeout), formulas, shrink or smaller_formulas)


def _formula(instance: object) -> Cnf:
    with located("without an oracle, instances are formulas"):
        return as_cnf(instance)


def search(
    trial: FormulaTrial | OracleTrial,
    instances: Iterable[Any],
    shrink: Callable[[Any], Iterable[Any]] | None,
    jobs: int | None = 1,
    progress: Callable[[int], None] = lambda _: None,
    keep: Callable[[Any], None] = lambda _: None,
) -> Hunt:
    """The first failure in the instances' order, whatever the number of jobs.

    `keep` gets the failing instance at once, and then each smaller one.
    """
    reduction, tried, undecided = trial.reduction, 0, 0
    ours, theirs = tee(instances)
    with closing(in_order(trial, theirs, jobs)) as outcomes:
        for outcome in outcomes:
            instance = next(ours)
            tried += 1
            if outcome.faults:
                keep(instance)
                break
            undecided += not outcome.is_decided
            progress(tried)
        else:
            if not tried:
                raise InputError("there are no instances to try")
            return Hunt(reduction.name, tried, undecided)
    minimal = False
    if shrink is not None:
        instance, outcome, minimal = _shrunk(trial, shrink, instance, outcome, keep)
    descends = outcome.answer == (reduction.satisfiable == Verdict.NOT_STATIONARY)
    expected = Verdict.NOT_STATIONARY if descends else Verdict.STATIONARY
    return Hunt(
        reduction.name,
        tried,
        undecided,
        faults=outcome.faults,
        counterexample=instance,
        problem=problem_if_any(trial, instance),
        answer=outcome.answer,
        verdict=outcome.verdict,
        expected=None if outcome.answer is None else expected,
        minimal=minimal,
    )


def _shrunk(
    trial: Callable[[Any], Outcome],
    shrink: Callable[[Any], Iterable[Any]],
    instance: Any,
    outcome: Outcome,
    keep: Callable[[Any], None],
) -> tuple[Any, Outcome, bool]:
    """Move to a smaller instance with the same symptom, while there is one and time remains."""
    deadline = Deadline(_SHRINK_SECONDS)
    candidates, end = _candidates(shrink, instance), object()
    try:
        while (candidate := enforce(partial(next, candidates, end), deadline)) is not end:
            deadline.check()
            if (smaller := trial(candidate)).symptom == outcome.symptom:
                instance, outcome, candidates = candidate, smaller, _candidates(shrink, candidate)
                keep(instance)
    except OutOfTime:
        return instance, outcome, False
    except BaseException as error:  # Ctrl-C, or a fault in `shrink` or the oracle
        error.add_note(f"The counterexample so far ({outcome.faults[0]}):\n{_text(instance)}")
        raise
    return instance, outcome, True


def _candidates(shrink: Callable[[Any], Iterable[Any]], instance: Any) -> Iterator[Any]:
    with located("shrink"), blamed():
        yield from shrink(instance)


def _text(instance: object) -> str:
    return dimacs_text(instance) if isinstance(instance, Cnf) else repr(instance)
