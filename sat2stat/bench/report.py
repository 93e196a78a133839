"""Write a comparison as CSV, LaTeX, PDF plots and one self-contained HTML page."""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from html import escape
from operator import attrgetter
from pathlib import Path

from sat2stat.bench import latex
from sat2stat.bench.results import RUN_FIELDS
from sat2stat.bench.scores import COLUMNS, FAMILY_COLUMNS, Scores, csv_text, score
from solvers.kernel.errors import InputError, import_extra
from solvers.kernel.memory import lazy_collection
from stationarity.files import files, output
from stationarity.files.files import PathLike

_LONGEST_STEM = 100
_LARGEST_PLOT = 2**24  # bytes
_TITLE = "<title>Stationarity testers compared</title>"
_SHOWN_ROWS = 500
_UNSCROLLED_ROWS = 20
_CAPTIONS = {
    "cactus": ("Cactus plot", "Correct answers, sorted by time. The grey dashes are the limit."),
    "scatter": (
        "Pairwise times",
        "Each point is an instance that both testers ran. Below the diagonal, the tester on the "
        "vertical axis was faster. Points beyond a dashed line were not solved by that tester.",
    ),
    "scaling": ("Time against size", "Medians; an unsolved run counts as twice the limit."),
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
       color: #1b1b1b; background: #fff }
div { overflow: auto; margin: 1rem 0 } div.long { max-height: 36rem; border: 1px solid #ddd }
table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .4rem; font-size: .9rem; border-bottom: 1px solid #ddd; text-align: left }
td { overflow-wrap: anywhere; min-width: 9rem } td.number { min-width: 0; white-space: nowrap }
th { position: sticky; top: 0; background: #f3f3f3 } img { max-width: 100% }
.number { text-align: right; font-variant-numeric: tabular-nums }
.caveat { background: #fff3cd; border-left: 4px solid #c77700; padding: .5rem .8rem }
.wrong { color: #b00020 }
"""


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
    with lazy_collection():  # the garbage collector would take a tenth of a large report's time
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
        "index.html": _TITLE.encode(),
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
        index = _page(scores, pictures, figures.OVERVIEW_PANELS)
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


def _page(scores: Scores, pictures: dict[str, bytes], most_panels: int) -> str:
    """It is self-contained, and its size does not grow with the runs."""
    wrong = scores.wrong
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{_TITLE}<style>{_STYLE}</style>",
        "<h1>Stationarity testers compared</h1>",
        f"<p>{len(scores.testers)} testers on {scores.instances} instances, with a time limit of "
        f"{scores.timeout:g} s.</p>",
        *(f'<p class="caveat">{escape(note)}</p>' for note in scores.caveats),
    ]
    if wrong:
        rows = [(r.tester, r.label, r.family, r.instance, r.verdict, r.detail) for r in wrong]
        header = ("tester", "instance", "family", "name in the suite", "it said", "but")
        parts += [
            f'<h2 class="wrong">Wrong answers: {len(wrong)}</h2>',
            _html_table(header, rows, "runs.csv"),
        ]
    else:
        parts.append("<h2>No wrong answer</h2>")
    cpu = {name: "unknown" if s is None else f"{s:.2f} s" for name, s in scores.cpu_seconds.items()}
    versions = [(name, version, cpu[name]) for name, version in scores.versions.items()]
    parts += [
        "<h2>Scores</h2>",
        _html_table(COLUMNS, scores.table, "summary.csv"),
        "<p>PAR-2 is the mean time in seconds, with anything but a correct answer counted as twice "
        "the limit. Testers with wrong answers are listed first. For a paper, see table.tex and "
        "families.tex.</p>",
        "<h2>By family</h2>",
        _html_table(FAMILY_COLUMNS, scores.by_family, "families.csv"),
        "<h2>Versions and machines</h2>",
        _html_table(("tester", "version", "total CPU time"), versions, "summary.csv"),
        _html_table(("machine",), [(machine,) for machine in scores.machines], "runs.csv"),
    ]
    for name, picture in pictures.items():
        title, caption = _CAPTIONS[name]
        if name != "cactus":
            caption += f" Up to {most_panels} are shown; the folder figures has a PDF of every one."
        source = "data:image/png;base64," + base64.b64encode(picture).decode()
        parts.append(f'<h2>{title}</h2><p>{caption}</p><img alt="{title}" src="{source}">')
    return "\n".join([*parts, "</html>\n"])


def _html_table(header: Sequence[str], rows: Sequence[Sequence[object]], whole: str) -> str:
    kinds = ["" if isinstance(value, str) else ' class="number"' for value in rows[0]]

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell)) for cell in cells)
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{t}</{tag}>" for k, t in zip(kinds, texts, strict=True))
            + "</tr>"
        )

    body = "".join(line("td", row) for row in rows[:_SHOWN_ROWS])
    rest = f"<p>{whole} lists the rest.</p>" if len(rows) > _SHOWN_ROWS else ""
    start = "<div>"
    if len(rows) > _UNSCROLLED_ROWS:
        start = f'<p>{len(rows)} rows; scroll the table for more.</p><div class="long">'
    return f"{start}<table>{line('th', header)}{body}</table></div>{rest}"
