"""Write a comparison as CSV, LaTeX, PDF plots and one self-contained HTML page."""

import gc
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from sat2stat.bench import latex
from sat2stat.bench.page import TITLE, page
from sat2stat.bench.results import RUN_FIELDS
from sat2stat.bench.scores import COLUMNS, FAMILY_COLUMNS, Scores, csv_text, score
from solvers.kernel.errors import InputError, import_extra
from stationarity.files import files, output
from stationarity.files.files import PathLike

_LONGEST_STEM = 100
_LARGEST_PLOT = 2**24  # bytes
_OBJECTS_PER_COLLECTION = 200_000


@contextmanager
def _rare_collections() -> Iterator[None]:
    """At its usual pace, the garbage collector takes a tenth of a large report's time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def write_report(results: PathLike | Sequence[PathLike], folder: PathLike | None = None) -> Scores:
    """Score one or more results files; with a folder, write the report's files into it.

    Parameters
    ----------
    results : path or sequence of paths
        Files that `run_campaign` wrote.
    folder : path, optional
        Gets index.html, the tables as CSV and LaTeX, and the plots as PDF.

    Returns
    -------
    Scores
        The `table` of scores, all the `runs`, and those that were `wrong`; also `by_family`,
        `versions`, `machines` and `caveats`.

    Raises
    ------
    InputError
        If a results file cannot be used, or the report would overwrite a file that is not its own.
    ImportError
        If a folder is given and matplotlib is missing.

    Examples
    --------
    >>> from sat2stat import generate, run_campaign, write_report
    >>> entries = generate("pigeonhole", "suite", sizes=[2])
    >>> outcomes = run_campaign("suite", ["enumerate"], "runs.jsonl", jobs=1)
    >>> scores = write_report("runs.jsonl")
    >>> len(scores.runs), len(scores.wrong)
    (1, 0)
    """
    inputs = [results] if isinstance(results, str | os.PathLike) else list(results)
    with _rare_collections():
        scores = score(inputs)
        if folder is not None:
            _write_files(scores, inputs, folder)
    return scores


def _write_files(scores: Scores, inputs: Sequence[PathLike], folder: PathLike) -> None:
    import_extra("matplotlib", "bench")
    from sat2stat import plots
    from sat2stat.bench import figures

    drawing = figures.Plots(scores)
    singles = dict(zip(_file_names(p.name for p in drawing.singles), drawing.singles, strict=True))
    marks = {
        "summary.csv": ",".join(COLUMNS[:3]).encode(),
        "families.csv": ",".join(FAMILY_COLUMNS[:4]).encode(),
        "runs.csv": ",".join(RUN_FIELDS[:3]).encode(),
        "index.html": TITLE.encode(),
        **dict.fromkeys(("table.tex", "families.tex"), latex.MARK.encode()),
        **dict.fromkeys(("cactus.pdf", "scatter.pdf", "scaling.pdf", *singles), plots.MARK),
    }
    inner = Path(folder, "figures")
    if inner.is_symlink() or (inner.exists() and not inner.is_dir()):
        raise InputError(f"{inner}: is a link or a file, but the figures go there; move it")
    for name, mark in marks.items():
        output.require_not_input(Path(folder, name), *inputs)
        output.require_side_file(Path(folder, name), mark)
    drawn = [*singles, *(f"{plot.name}.pdf" for plot in drawing.overviews)]
    stale = [  # they show an earlier report's runs
        path
        for path in {Path(folder, "scatter.pdf"), *inner.glob("*.pdf")}
        - {Path(folder, name) for name in drawn}
        if not path.is_symlink()
        and os.fsencode(f"({figures.signature(path)})") in files.leading_bytes(path, _LARGEST_PLOT)
    ]
    inner.mkdir(parents=True, exist_ok=True)
    with output.together((Path(folder, name) for name in marks), stale):
        for name, text in _tables(scores).items():
            output.write_text(Path(folder, name), text)
        for name, plot in singles.items():
            drawing.save(plot, Path(folder, name))
        pictures = {
            plot.name: figures.png(drawing.save(plot, Path(folder, f"{plot.name}.pdf")))
            for plot in drawing.overviews
        }
        index = page(scores, pictures, figures.OVERVIEW_PANELS)
        output.write_text(Path(folder, "index.html"), index)


def _tables(scores: Scores) -> dict[str, str]:
    summary = (
        (*row, scores.versions[name], scores.cpu_seconds[name])
        for name, row in zip(scores.testers, scores.table, strict=True)
    )
    return {
        "summary.csv": csv_text((*COLUMNS, "version", "cpu_seconds"), summary),
        "families.csv": csv_text(FAMILY_COLUMNS, scores.by_family),
        "runs.csv": csv_text(RUN_FIELDS, map(attrgetter(*RUN_FIELDS), scores.runs)),
        "table.tex": latex.summary_table(scores),
        "families.tex": latex.family_table(scores),
    }


def _file_names(names: Iterable[str]) -> list[str]:
    """Different names that any file system and LaTeX take."""
    stems: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:_LONGEST_STEM]
        stems[f"{stem}--{number}" if stem in stems else stem] = None
    return [f"figures/{stem}.pdf" for stem in stems]
