"""Write a problem's question for other tools. The file's suffix picks the format."""

import io
import math
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.io

from sat2stat.exporters import verifiers
from sat2stat.exporters.scaling import require_narrow_spread, rescaled
from solvers.backends.bigm import big_m_program, value_ranges
from solvers.backends.smtlib import smtlib_query
from solvers.engines.normalise import normalise
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import ONE, ZERO, Q, approximate, brief, rational
from stationarity.exact.check.constrained import has_constraints
from stationarity.exact.constrained import Posed, posed
from stationarity.files.archive import archive_bytes
from stationarity.files.files import PathLike
from stationarity.files.output import require_side_file, together, whole_file, writing
from stationarity.problems import Nnt, Problem
from stationarity.problems.base import matrices_of
from stationarity.problems.notions import Notion
from stationarity.problems.problem_file import as_problem

FORMATS = ("smt2", "mps", "lp", "npz", "mat", "onnx")
UNUSED_VARIABLES = 1_000_000
"""Arrays and networks keep a place for every variable, even one that the function ignores."""
_CONSTRAINED = ("smt2", "mps", "lp")
_LARGEST_BOUND = 10**12  # HiGHS rejects a big-M of 1e15

Storage = Callable[[float], float | str]


def export(
    problem: Problem | PathLike, path: PathLike, *, force: bool = False, convolution: bool = False
) -> list[Path]:
    """Write the problem's question, with its own notion and eps, and return the files written.

    Parameters
    ----------
    problem : Problem or path
        The problem, or its file.
    path : path
        Its suffix picks the format: .smt2, .mps, .lp, .npz, .mat or .onnx.
    force : bool
        Write a file that may change the answer: with rounded numbers, terms too small for a
        floating-point solver, a box that is not proved large enough, the descent question
        where the format cannot ask the problem's own, or a linearisation that may not settle it.
    convolution : bool
        Write an `nnt` problem as the paper's convolutional network, in .onnx.

    Returns
    -------
    list of Path
        `path`, and then the .vnnlib property that comes with an .onnx file.

    Raises
    ------
    InputError
        If the suffix is unknown, the format cannot ask the question, the answer might change, or
        the file would be too large.

    Warns
    -----
    UserWarning
        If the network has doubles, which some verifiers do not read, or `force` kept a small box
        or changed the question.

    Examples
    --------
    >>> from sat2stat import export, variables
    >>> [path.name for path in export(abs(variables(2)).sum().at(), "descent.smt2")]
    ['descent.smt2']
    """
    target = Path(path)
    notes: list[str] = []
    problem = as_problem(problem)
    if problem.warnings and not (force or convolution):
        raise InputError(f"{problem.warnings[0]}; --force exports it as written")
    suffix = target.suffix.lower()[1:]
    contents = exported(problem, suffix, *problem.question(), force, convolution, notes.append)
    paths = [target, *(target.with_suffix(f".{suffix}") for suffix in list(contents)[1:])]
    for beside in paths[1:]:
        require_side_file(beside, verifiers.MARK)
    stale = []
    if convolution:
        with suppress(InputError):  # a property that the user wrote stays
            require_side_file(earlier := target.with_suffix(".vnnlib"), verifiers.MARK)
            stale.append(earlier)
    with together(paths, stale):
        for name, content in zip(paths, contents.values(), strict=True):
            with whole_file(name) as stream:
                stream.write(content)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return paths


def _obstacle(problem: Problem, suffix: str, notion: Notion, eps: Q) -> str | None:
    """Why a format cannot ask a question; None if it can."""
    asked = f"it records the {notion.label} question at eps = {eps}"
    if has_constraints(problem) or notion == Notion.SHARP:
        if eps or notion not in (Notion.FRECHET, Notion.SHARP):
            return f"{asked}, which is not asked under constraints or of a sharp minimum"
        return None if suffix in _CONSTRAINED else f"{asked}, which .{suffix} cannot ask"
    if notion not in problem.notions:
        return f"{asked}, but {problem.kind} answers Fréchet questions only"
    if suffix in ("npz", "mat") or (notion == Notion.FRECHET and not eps):
        return None
    if notion == Notion.LIMITING and eps:
        return f"{asked}, which only .npz and .mat can hold"
    return None if suffix == "smt2" else f"{asked}, which .smt2 can ask but .{suffix} cannot"


def exported(
    problem: Problem,
    suffix: str,
    notion: str,
    tolerance: object,
    force: bool = False,
    convolution: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> dict[str, bytes]:
    """File contents by suffix, the main one first."""
    if suffix not in FORMATS:
        raise InputError(f"the output's name must end in one of .{', .'.join(FORMATS)}")

    def require_exact(values: Iterable[Q], holder: str, stored: Storage) -> None:
        for value in set(values):
            if (held := _held(value, stored)) is None:
                raise InputError(f"{brief(str(value))} is too large for {holder}")
            if not force and held != value:
                raise InputError(
                    f"{holder} cannot hold {brief(str(value))} exactly, and rounding may change "
                    "the answer; .smt2 is exact, and --force rounds"
                )

    if convolution:
        if suffix != "onnx" or not isinstance(problem, Nnt):
            raise InputError("only an nnt problem has a convolutional network, and only as .onnx")
        entries = (value for row in problem.Y.rows for value in row.values())
        require_exact(entries, "float32", _single)
        return {suffix: verifiers.convolutional(problem)}
    notion, eps = Notion.named(notion), rational(tolerance)
    if has_constraints(problem) and suffix not in _CONSTRAINED:
        raise InputError(f".{suffix} cannot hold constraints; use .{', .'.join(_CONSTRAINED)}")
    if obstacle := _obstacle(problem, suffix, notion, eps):
        if not force:
            raise InputError(f"{obstacle}; --force asks whether there is descent instead")
        note(f"{obstacle}; the file asks whether there is descent instead")
        notion, eps = Notion.FRECHET, ZERO
    local, constraints, doubt = question = posed(problem, notion)
    if doubt:
        if not force:
            raise InputError(f"{doubt}; --force asks about the linearisation instead")
        note(f"{doubt}; the file is about the linearisation, so only stationary carries over")
    model = local if constraints else normalise(local, NEVER)[0]
    if suffix == "smt2":
        return {suffix: smtlib_query(model, notion, eps, constraints=constraints).encode()}
    if constraints:
        model = local = _bundled(question)
    storages: dict[str, Storage] = {"mps": _text, "lp": _text, "onnx": _single}
    stored = storages.get(suffix, float)
    base = {"mps": 10, "lp": 10, "onnx": 2}.get(suffix)  # arrays are read as they are written
    model = rescaled(model, base) if base else model
    if not _fits(model, stored):  # merging abs(3x) and abs(x) may have brought in a third
        unmerged = local.with_output(local.output)
        unmerged = rescaled(unmerged, base) if base else unmerged
        model = unmerged if _fits(unmerged, stored) else model
    if suffix in ("mps", "lp"):
        bounds = [Q(math.ceil(abs(end))) for ends in value_ranges(model).values() for end in ends]
        require_exact(_coefficients(model), "the 12 digits that PuLP writes", _text)
        if 2 * max(bounds, default=0) >= _LARGEST_BOUND:
            raise InputError("its big-M constants are too large for a MILP solver; .smt2 is exact")
        if not force:
            require_narrow_spread(model)
        if constraints:
            model, constraints, _ = _unbundled(model)
        return {suffix: _program(model, constraints, suffix, notion)}
    unused = model.dimension - len(model.variables())
    limits.require_within(
        unused, UNUSED_VARIABLES, "unused variables (.smt2, .mps and .lp omit them)"
    )
    if suffix != "mat":
        switches = sum(max(1, len(node) - 1) for node in model.nodes.values())
        cells = (1 + switches) * (model.dimension + switches)
        limits.require_within(
            cells, limits.DENSE_CELLS, "dense entries (.mat and .smt2 are sparse)"
        )
    switched = abs_normal(model)
    require_exact(_coefficients(switched), "a double", float)
    if suffix != "onnx":
        return {suffix: _arrays(switched, suffix, notion, eps)}
    if not force:
        require_narrow_spread(model)
    single, widest = _fits(switched, _single), verifiers.widest_box(model)
    rounds = force and not single and all(_held(v, _single) for v in set(_coefficients(switched)))
    is_exact = not rounds and _fits(switched, float)
    box = verifiers.sufficient_box(model, widest) if is_exact else None
    if box is None:
        if not force:
            raise InputError(
                f"{verifiers.caveat(widest)}; .smt2 is exact, and --force writes it anyway"
            )
        note(verifiers.caveat(widest))
    if not (single or rounds):
        note("float32 cannot hold the weights, and Marabou reads no doubles; --force rounds")
    return {
        suffix: verifiers.relu_network(switched, single=single or rounds),
        "vnnlib": verifiers.property_text(
            model.dimension, box or widest, is_proved=box is not None
        ),
    }


def _bundled(question: Posed) -> Model:
    """The objective and the constraints as arms of a last node, to be scaled and checked as one."""
    model = question.model
    top = max(model.nodes, default=model.dimension - 1) + 1
    nodes = {**model.nodes, top: (model.output, *question.constraints)}
    return Model(model.dimension, nodes, {top: ONE})


def _unbundled(model: Model) -> Posed:
    nodes = dict(model.nodes)
    _, (output, *constraints) = nodes.popitem()
    return Posed(Model(model.dimension, nodes, output), constraints)


def _single(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _text(number: float) -> str:
    return f"{number:.12g}"


def _held(value: Q, stored: Storage) -> Q | None:
    """What a file would hold in place of a number; None if it overflows."""
    held = stored(approximate(value))
    return rational(held) if math.isfinite(float(held)) else None


def _fits(model: Model, stored: Storage) -> bool:
    return all(_held(value, stored) == value for value in set(_coefficients(model)))


def _coefficients(model: Model) -> list[Q]:
    return [value for form in model.forms() for value in form.values()]


def _program(model: Model, constraints: Sequence[Form], suffix: str, notion: Notion) -> bytes:
    program, _ = big_m_program(model, whole_bounds=True, constraints=constraints)
    with (
        tempfile.TemporaryDirectory() as folder,
        writing(path := Path(folder, f"descent.{suffix}")),
    ):
        if suffix == "mps":
            program.writeMPS(str(path))
        else:
            program.writeLP(str(path))
        claim = "B-stationary" if constraints else "Frechet stationary at eps = 0"
        claim = "a sharp minimum" if notion == Notion.SHARP else claim
        meaning = f"The point is {claim} unless the minimum is negative."
        comment = "*" if suffix == "mps" else "\\"
        first, rest = path.read_bytes().split(b"\n", 1)  # PuLP reads the sense from the first line
        return b"\n".join([first, f"{comment} {meaning}".encode(), rest])


def _arrays(model: Model, suffix: str, notion: Notion, eps: Q) -> bytes:
    labels = {"version": 1, "notion": notion.value, "eps": str(eps)}
    arrays = {name: np.array(label) for name, label in labels.items()}
    arrays |= matrices_of(model, sparse=suffix == "mat")._asdict()
    if suffix == "npz":
        return archive_bytes(arrays)
    stream = io.BytesIO()
    scipy.io.savemat(stream, arrays, oned_as="column")
    return stream.getvalue()
