"""Write the folder from which a referee checks a claim without installing sat2stat."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from importlib import resources
from pathlib import Path

from sat2stat.checking import refuse_witness
from sat2stat.referee import page
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.proof import Clause, Refutation
from solvers.runtime.watchdog import within_memory
from stationarity.exact.check import Check
from stationarity.exact.check.bounds import check_as_cited
from stationarity.exact.check.certificate import Certificate
from stationarity.exact.check.certificate_file import certificate_from_document, certificate_text
from stationarity.files import files, output
from stationarity.files.files import PathLike, is_archive
from stationarity.networks.check.witness import Witness
from stationarity.problems import Problem
from stationarity.problems.problem_file import as_problem, problem_from_document, problem_text

_PAGE_NAME = "README.md"
_NO_MARK = rb"(?!)"  # matches no content
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]|\\.)*+"|-?\d+(\.\d+)?([eE][-+]?\d+)?')
_NO_WITNESS = (
    "a network's witness needs ball arithmetic, which the referee's checker lacks; "
    "verify it with check-certificate"
)


@within_memory
def write_referee_folder(
    problem: Problem | PathLike,
    certificate: Certificate | PathLike,
    folder: PathLike,
    *,
    floats: str = "decimal",
) -> Check:
    """Write a folder from which a claim can be checked with Python alone.

    It holds `problem.json`, `certificate.json`, the checker `check.py`, a `README.md` that states
    the claim and the rules, and a DIMACS and an LRAT file for each refutation.

    Parameters
    ----------
    problem : Problem or path
        The function and the point.
    certificate : Certificate or path
        The evidence, as `test` gives it with `certificate=True`.
    folder : path
        It is created if need be. Only unchanged files of an earlier call are replaced or removed.
    floats : {"decimal", "binary"}
        Whether 0.1 in a problem file is 1/10 or the nearest double. The folder needs no such flag.

    Returns
    -------
    Check
        Whether the certificate is valid, and why. If it is not, nothing is written.

    Raises
    ------
    InputError
        If a file cannot be read or written, if another's file would be overwritten, or if the
        evidence is a network's witness.

    Examples
    --------
    >>> import os, tempfile, sat2stat
    >>> problem = sat2stat.AbsLinear(a=[2], b=[1], Z=[[1]])
    >>> certificate = sat2stat.test(problem, certificate=True).certificate
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_referee_folder(problem, certificate, folder).valid, sorted(os.listdir(folder))
    (True, ['README.md', 'certificate.json', 'check.py', 'problem.json'])
    """
    refuse_witness(certificate)
    binary = files.wants_binary_floats(floats) and not isinstance(problem, Problem)
    evidence, certificate_data = _certificate(certificate)
    function, problem_data = _problem(problem, binary)
    outcome, cited = check_as_cited(function, evidence)
    if not outcome:
        return outcome
    if cited is not function:
        function, problem_data = _problem(cited, binary)
    checker = resources.files("sat2stat.referee").joinpath("check.py").read_bytes()
    contents = {
        "problem.json": problem_data,
        "certificate.json": certificate_data,
        "check.py": checker,
    }
    for name, proof in evidence.proofs().items():
        for place, part in enumerate(proof.parts):
            if isinstance(part, Refutation):
                contents[f"{name}-{place}.cnf"] = dimacs_text(part).encode()
                contents[f"{name}-{place}.lrat"] = lrat_text(part).encode()
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    text = page.page_text(function, evidence.claim, checker.decode(), digests, binary=binary)
    inputs = [path for path in (problem, certificate) if isinstance(path, str | os.PathLike)]
    try:
        _write(Path(folder), contents | {_PAGE_NAME: text.encode()}, digests, inputs)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror or error}") from None
    return outcome


def _certificate(source: object) -> tuple[Certificate, bytes]:
    if isinstance(source, Certificate):
        return source, certificate_text(source).encode()
    if isinstance(source, Witness):
        raise InputError(_NO_WITNESS)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a certificate or a path, found {type(source).__name__}")
    with located(source):
        if is_archive(source):
            raise InputError(_NO_WITNESS)
        data = files.read_bytes(source, limits.CERTIFICATE_BYTES)
        return certificate_from_document(files.parse_json(data)), data


def _problem(source: object, binary: bool) -> tuple[Problem, bytes]:
    if not isinstance(source, str | os.PathLike):
        problem = as_problem(source)
        return problem, problem_text(problem).encode()
    with located(source):
        data = files.read_bytes(source)
        problem = problem_from_document(files.parse_json(data, binary_floats=binary))
    return problem, _STRING_OR_NUMBER.sub(_in_full, data) if binary else data


def _in_full(token: re.Match[bytes]) -> bytes:
    """A decimal as all the digits of its double. Every other token stays as it is."""
    if (token[1] or token[2]) and math.isfinite(value := float(token[0])):
        return str(Decimal(value)).encode()
    return token[0]


def _write(
    folder: Path, contents: dict[str, bytes], digests: dict[str, str], inputs: list[PathLike]
) -> None:
    """A user's own problem.json looks like ours, so the earlier page's digests tell them apart."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder")
    old_page = folder / _PAGE_NAME
    output.require_side_file(old_page, rb"\A" + re.escape(page.TITLE.encode()))
    earlier = page.listed_digests(old_page.read_text("latin-1")) if old_page.exists() else {}
    ours = [name for name, digest in earlier.items() if _digest(folder / name) == digest]
    stale = [name for name in ours if name not in contents]
    for name in [*contents, *stale]:
        output.require_not_input(folder / name, *inputs)
    for name in digests.keys() - ours:
        if _digest(folder / name) != digests[name]:  # equal after a run that was interrupted
            output.require_side_file(folder / name, _NO_MARK)
    output.write_folder(folder, contents, stale)


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def dimacs_text(part: Refutation) -> str:
    """The lemmas' clauses, under the certificate's own numbers."""
    clauses = [_distinct(lemma.clause) for lemma in part.lemmas]
    every_clause = [*clauses, *(step.clause for step in part.steps)]
    variables = max([1, *(abs(literal) for clause in every_clause for literal in clause)])
    return f"p cnf {variables} {len(clauses)}\n" + "".join(_line(*c, 0) for c in clauses)


def lrat_text(part: Refutation) -> str:
    """The proof for `dimacs_text(part)`, if the part is valid.

    LRAT checkers are stricter than a certificate's rule for steps, so what they would refuse is
    left out: repeated literals, steps that are tautologies, hints that are already satisfied, and
    hints after the conflict. None of these contributes to a conflict.
    """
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
