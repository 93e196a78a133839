"""The propositional part of a refutation, as DIMACS and as LRAT for verified checkers.

The lemmas are the formula and the steps are its proof, under the certificate's own numbers.
LRAT checkers are stricter than a certificate's rule for steps, so what they would refuse is left
out: repeated literals, steps that are tautologies, hints that are already satisfied, and hints
after the conflict. None of these contributes to a conflict.
"""

from collections.abc import Iterable, Iterator

from solvers.kernel.proof import Clause, Refutation
from stationarity.exact.check.certificate import Certificate


def refutations(certificate: Certificate) -> Iterator[tuple[str, Refutation]]:
    """Each refutation, with a name that gives its place in the certificate."""
    for name, proof in certificate.proofs().items():
        for place, part in enumerate(proof.parts):
            if isinstance(part, Refutation):
                yield f"{name}-{place}", part


def dimacs_text(part: Refutation) -> str:
    clauses = [_distinct(lemma.clause) for lemma in part.lemmas]
    every_clause = [*clauses, *(step.clause for step in part.steps)]
    variables = max([1, *(abs(literal) for clause in every_clause for literal in clause)])
    return f"p cnf {variables} {len(clauses)}\n" + "".join(_line(*c, 0) for c in clauses)


def lrat_text(part: Refutation) -> str:
    """The proof for `dimacs_text(part)`, if the part is valid."""
    clauses = {number: _distinct(lemma.clause) for number, lemma in enumerate(part.lemmas, 1)}
    for number, clause in clauses.items():
        if not clause:  # checkers want the empty clause derived, even where it is given
            return _line(len(clauses) + 1, 0, number, 0)
    lines = []
    for number, step in enumerate(part.steps, len(clauses) + 1):
        clause = clauses[number] = _distinct(step.clause)
        if set(clause).isdisjoint(-literal for literal in clause):
            lines.append(_line(number, *clause, 0, *_needed(step.hints, clause, clauses), 0))
        if not clause:
            break
    return "".join(lines)


def _needed(hints: Iterable[int], clause: Clause, clauses: dict[int, Clause]) -> Iterator[int]:
    false = set(clause)
    for hint in hints:
        left = [literal for literal in clauses[hint] if literal not in false]
        if not left:
            yield hint
            return
        if -left[0] not in false:
            false.add(-left[0])
            yield hint


def _distinct(clause: Clause) -> Clause:
    return tuple(dict.fromkeys(literal for literal in clause if literal))


def _line(*numbers: int) -> str:
    return " ".join(map(str, numbers)) + "\n"
