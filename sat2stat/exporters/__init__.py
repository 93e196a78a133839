"""Write a problem's question for other tools. The file's suffix picks the format."""

import io
import math
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.io

from sat2stat.exporters import verifiers
from sat2stat.exporters.scaling import (
    DOUBLE,
    SINGLE,
    TEXT,
    Storage,
    coefficients,
    require_narrow_spread,
)
from solvers.backends.bigm import big_m_program, value_ranges
from solvers.backends.smtlib import smtlib_query
from solvers.engines.normalise import normalise
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import ONE, ZERO, Q, rational
from stationarity.exact.check.constrained import has_constraints
from stationarity.exact.constrained import posed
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
    if convolution:
        if suffix != "onnx" or not isinstance(problem, Nnt):
            raise InputError("only an nnt problem has a convolutional network, and only as .onnx")
        SINGLE.require((value for row in problem.Y.rows for value in row.values()), rounds=force)
        return {suffix: verifiers.convolutional(problem)}

    def concede(doubt: str, remedy: str, outcome: str = "") -> None:
        if not force:
            raise InputError(f"{doubt}; {remedy}")
        note(f"{doubt}; {outcome}" if outcome else doubt)

    notion, eps = Notion.named(notion), rational(tolerance)
    if has_constraints(problem) and suffix not in _CONSTRAINED:
        raise InputError(f".{suffix} cannot hold constraints; use .{', .'.join(_CONSTRAINED)}")
    if obstacle := _obstacle(problem, suffix, notion, eps):
        instead = "asks whether there is descent instead"
        concede(obstacle, f"--force {instead}", f"the file {instead}")
        notion, eps = Notion.FRECHET, ZERO
    local, constraints, doubt = posed(problem, notion)
    if doubt:
        outcome = "the file is about the linearisation, so only stationary carries over"
        concede(doubt, "--force asks about the linearisation instead", outcome)
    if suffix == "smt2":
        model = local if constraints else normalise(local, NEVER)[0]
        return {suffix: smtlib_query(model, notion, eps, constraints=constraints).encode()}
    if suffix in ("mps", "lp"):
        return {suffix: _program(local, constraints, suffix, notion, force)}
    model = _prepared(local, SINGLE if suffix == "onnx" else DOUBLE)
    _require_room(model, is_dense=suffix != "mat")
    switched = abs_normal(model)
    numbers = coefficients(switched)
    DOUBLE.require(numbers, rounds=force)
    if suffix != "onnx":
        return {suffix: _arrays(switched, suffix, notion, eps)}
    if not force:
        require_narrow_spread(model)
    is_single, widest = SINGLE.holds(numbers), verifiers.widest_box(model)
    rounds = force and not is_single and all(map(SINGLE.held, numbers))
    box = verifiers.sufficient_box(model, widest) if not rounds and DOUBLE.holds(numbers) else None
    if box is None:
        concede(verifiers.caveat(widest), ".smt2 is exact, and --force writes it anyway")
    if not (is_single or rounds):
        note("float32 cannot hold the weights, and Marabou reads no doubles; --force rounds")
    bounds = verifiers.property_text(model.dimension, box or widest, is_proved=box is not None)
    return {suffix: verifiers.relu_network(switched, single=is_single or rounds), "vnnlib": bounds}


def _prepared(local: Model, storage: Storage) -> Model:
    """With like terms merged, unless that spoils the numbers, as abs(3x) and abs(x) may."""
    merged = storage.rescaled(normalise(local, NEVER)[0])
    if storage.holds(coefficients(merged)):
        return merged
    unmerged = storage.rescaled(local.with_output(local.output))
    return unmerged if storage.holds(coefficients(unmerged)) else merged


def _require_room(model: Model, *, is_dense: bool) -> None:
    unused = model.dimension - len(model.variables())
    what = "unused variables (.smt2, .mps and .lp omit them)"
    limits.require_within(unused, UNUSED_VARIABLES, what)
    if is_dense:
        switches = sum(max(1, len(node) - 1) for node in model.nodes.values())
        cells = (1 + switches) * (model.dimension + switches)
        limits.require_within(
            cells, limits.DENSE_CELLS, "dense entries (.mat and .smt2 are sparse)"
        )


def _program(local: Model, rows: Sequence[Form], suffix: str, notion: Notion, force: bool) -> bytes:
    if rows:  # the objective and the constraints become arms of a last node, to be scaled as one
        top = max(local.nodes, default=local.dimension - 1) + 1
        nodes = {**local.nodes, top: (local.output, *rows)}
        model = TEXT.rescaled(Model(local.dimension, nodes, {}).with_output({top: ONE}))
    else:
        model = _prepared(local, TEXT)
    TEXT.require(coefficients(model), rounds=force)
    bounds = [math.ceil(abs(end)) for ends in value_ranges(model).values() for end in ends]
    if 2 * max(bounds, default=0) >= _LARGEST_BOUND:
        raise InputError("its big-M constants are too large for a MILP solver; .smt2 is exact")
    if not force:
        require_narrow_spread(model)
    if rows:
        nodes = dict(model.nodes)
        output, *rows = nodes.pop(top)
        model = Model(model.dimension, nodes, output)
    program, _ = big_m_program(model, whole_bounds=True, constraints=rows)
    with (
        tempfile.TemporaryDirectory() as folder,
        writing(path := Path(folder, f"descent.{suffix}")),
    ):
        (program.writeMPS if suffix == "mps" else program.writeLP)(str(path))
        claim = "B-stationary" if rows else "Frechet stationary at eps = 0"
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
