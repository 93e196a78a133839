"""Write a comparison as CSV, LaTeX, PDF plots and one self-contained HTML page."""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from sat2stat.bench import latex
from sat2stat.bench.scores import Row, Scores, csv_files, flat, score, shown
from solvers.kernel.errors import InputError, import_extra
from solvers.kernel.memory import lazy_collection
from stationarity.files import files, output
from stationarity.files.files import PathLike

if TYPE_CHECKING:
    from sat2stat.bench.figures import Plot

_LONGEST_STEM = 100
_LARGEST_PLOT = 2**24  # bytes
_TITLE = "<title>Stationarity testers compared</title>"
_SHOWN_ROWS = 500
_UNSCROLLED_ROWS = 20
_MEDIANS = (
    "Medians, with bars between the quartiles. A bar ends in dots if its upper quartile was not "
    "measured. A hollow mark above the limit means that too few runs were solved for a median."
)
_CAPTIONS = {
    "cactus": ("Cactus plot", "Correct answers, sorted by time. The grey dashes are the limit."),
    "scatter": (
        "Pairwise times",
        "Each point is an instance that both testers ran. Below the diagonal, the tester on the "
        "vertical axis was faster. Points beyond a dashed line were not solved by that tester.",
    ),
    "profile": (
        "Performance profile",
        "The share of all instances that a tester solved within a factor of the fastest tester.",
    ),
    "scaling": ("Time against size", _MEDIANS),
    "by": (
        "Time and answers against {by}",
        f"{_MEDIANS} A share is of the known answers; its bar shows how far unknown ones could "
        "move it.",
    ),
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


def write_report(
    results: PathLike | Sequence[PathLike],
    folder: PathLike | None = None,
    *,
    by: str | None = None,
    cpu: bool = False,
) -> Scores:
    """Score one or more results files; with a folder, write the report's files into it.

    Parameters
    ----------
    results : path or sequence of paths
        Files that `run_campaign` wrote.
    folder : path, optional
        Gets index.html, the tables as CSV and LaTeX, and the plots as PDF.
    by : str, optional
        An option of the instances, such as "ratio", to plot times and answers against.
    cpu : bool
        Compare CPU seconds, which other work on the machine disturbs less than elapsed time.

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
        scores = score(inputs, by, cpu)
        if folder is not None:
            _write_files(scores, inputs, folder)
    return scores


def _write_files(scores: Scores, inputs: Sequence[PathLike], folder: PathLike) -> None:
    import_extra("matplotlib", "bench")
    from sat2stat import plots
    from sat2stat.bench import figures

    drawing = figures.Plots(scores)
    singles = dict(zip(_file_names(p.name for p in drawing.singles), drawing.singles, strict=True))
    overviews = {f"{plot.name}.pdf": plot for plot in drawing.overviews}
    tables = csv_files(scores)
    marks = {
        **{name: ",".join(text.split(",", 3)[:3]).encode() for name, text in tables.items()},
        "index.html": _TITLE.encode(),
        **dict.fromkeys(("table.tex", "families.tex"), latex.MARK.encode()),
        **dict.fromkeys((*overviews, *singles), plots.MARK),
    }
    tables |= {"table.tex": latex.summary_table(scores), "families.tex": latex.family_table(scores)}
    inner = Path(folder, "figures")
    if inner.is_symlink() or (inner.exists() and not inner.is_dir()):
        raise InputError(f"{inner}: is a link or a file, but the figures go there; move it")
    for name, mark in marks.items():
        output.require_not_input(Path(folder, name), *inputs)
        output.require_side_file(Path(folder, name), mark)
    stale = [  # they show an earlier report's runs
        path
        for path in {*(Path(folder, f"{name}.pdf") for name in _CAPTIONS), *inner.glob("*.pdf")}
        - {Path(folder, name) for name in marks}
        if not path.is_symlink()
        and os.fsencode(f"({figures.signature(path)})") in files.leading_bytes(path, _LARGEST_PLOT)
    ]
    inner.mkdir(parents=True, exist_ok=True)
    with output.together((Path(folder, name) for name in marks), stale):
        for name, text in tables.items():
            output.write_text(Path(folder, name), text)
        for name, plot in singles.items():
            drawing.save(plot, Path(folder, name))
        pictures = {
            plot: figures.png(drawing.save(plot, Path(folder, name)))
            for name, plot in overviews.items()
        }
        index = _page(scores, pictures)
        output.write_text(Path(folder, "index.html"), index)


def _file_names(names: Iterable[str]) -> list[str]:
    """Different names that any file system and LaTeX take."""
    stems: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:_LONGEST_STEM]
        stems[f"{stem}--{number}" if stem in stems else stem] = None
    return [f"figures/{stem}.pdf" for stem in stems]


def _page(scores: Scores, pictures: dict["Plot", bytes]) -> str:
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
            _html_table([dict(zip(header, row, strict=True)) for row in rows], "runs.csv"),
        ]
    else:
        parts.append("<h2>No wrong answer</h2>")
    cpu = {name: "unknown" if s is None else f"{s:.2f} s" for name, s in scores.cpu_seconds.items()}
    versions = [
        {"tester": name, "version": version, "total CPU time": cpu[name]}
        for name, version in scores.versions.items()
    ]
    parts += [
        "<h2>Scores</h2>",
        _html_table(scores.summary, "summary.csv"),
        f"<p>PAR-2 is the mean time in {scores.unit}, with anything but a correct answer counted "
        "as twice the limit. <i>Alone</i> counts what no other tester solved. The virtual best "
        "takes the fastest correct answer to each instance. Testers with wrong answers are listed "
        "first. For a paper, see table.tex and families.tex.</p>",
        "<h2>By family</h2>",
        _html_table(flat(scores.families), "families.csv"),
    ]
    for plot, picture in pictures.items():
        title, caption = _CAPTIONS[plot.name]
        title = escape(title.format(by=scores.by))
        if plot.left_out:
            caption += f" The folder figures has these and {plot.left_out} more."
        source = "data:image/png;base64," + base64.b64encode(picture).decode()
        parts.append(f'<h2>{title}</h2><p>{caption}</p><img alt="{title}" src="{source}">')
    parts += [
        "<h2>Growth with size</h2>",
        "<p>Time is fitted as factor<sup>size</sup> and as size<sup>degree</sup>, with 95% "
        "intervals. A timeout counts as a time that is at least as long. A law that the times "
        "contradict is left out, and none holds beyond these sizes.</p>",
        _html_table([_growth_row(row) for row in flat(scores.growth)], "growth.csv"),
        "<h2>Versions and machines</h2>",
        _html_table(versions, "summary.csv"),
        _html_table([{"machine": machine} for machine in scores.machines], "runs.csv"),
    ]
    return "\n".join([*parts, "</html>\n"])


def _growth_row(row: Row) -> Row:
    def interval(name: str) -> str:
        ends = f"{shown(row[f'{name}_low'])}\xa0to\xa0{shown(row[f'{name}_high'])}"
        return "-" if row[name] is None else f"{shown(row[name])} ({ends})"

    sizes = f"{row['from_size']} to {row['to_size']}" if row["from_size"] else "-"
    fits = {name: interval(name) for name in ("factor", "degree")}
    names = {"family": row["family"], "tester": row["tester"]}
    return {**names, "sizes": sizes, **fits, "note": row["note"]}


def _html_table(rows: Sequence[Row], whole: str) -> str:
    kinds = ["" if isinstance(value, str) else ' class="number"' for value in rows[0].values()]

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (escape(shown(cell)) for cell in cells)
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{t}</{tag}>" for k, t in zip(kinds, texts, strict=True))
            + "</tr>"
        )

    body = "".join(line("td", row.values()) for row in rows[:_SHOWN_ROWS])
    rest = f"<p>{whole} lists the rest.</p>" if len(rows) > _SHOWN_ROWS else ""
    start = "<div>"
    if len(rows) > _UNSCROLLED_ROWS:
        start = f'<p>{len(rows)} rows; scroll the table for more.</p><div class="long">'
    return f"{start}<table>{line('th', rows[0])}{body}</table></div>{rest}"
