"""Write a comparison as CSV, LaTeX, PDF plots and one self-contained HTML page."""

import base64
import os
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from sat2stat.bench import tables
from sat2stat.bench.scores import Row, Scores, score
from sat2stat.bench.tables import html_table, shown
from solvers.kernel.errors import InputError, import_extra
from solvers.kernel.limits import lazy_collection
from stationarity.files import files, output
from stationarity.files.files import PathLike

_OVERVIEW_PANELS = 12
_LONGEST_STEM = 100
_LARGEST_PLOT = 2**24  # bytes
_SIGNATURE = "sat2stat report: {.name}"  # of a PDF; with its name, a renamed copy is the user's
_TITLE = "<title>Stationarity testers compared</title>"
_MEDIANS = (
    "Medians, with bars between the quartiles. A bar ends in dots if its upper quartile was not "
    "measured. A hollow mark in the grey band means that too few runs were solved for a median."
)
_CAPTIONS = {
    "cactus": ("Cactus plot", "Correct answers, sorted by time."),
    "scatter": (
        "Pairwise times",
        "Each point is an instance that both testers ran. Below the diagonal, the tester on the "
        "vertical axis was faster. Points in a grey band were not solved by that tester.",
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
            _write_files(scores, inputs, Path(folder))
    return scores


def _write_files(scores: Scores, inputs: Sequence[PathLike], folder: Path) -> None:
    import_extra("matplotlib", "bench")
    from sat2stat.plots import MARK

    inner = folder / "figures"
    if inner.is_symlink() or (inner.exists() and not inner.is_dir()):
        raise InputError(f"{inner}: is a link or a file, but the figures go there; move it")
    contents, pictures = _plots(scores)
    texts = tables.csv_files(scores) | {"index.html": _page(scores, pictures)}
    texts["table.tex"] = tables.latex_summary(scores)
    texts["families.tex"] = tables.latex_families(scores)
    contents |= {name: text.encode(errors="replace") for name, text in texts.items()}
    marks = {".pdf": MARK, ".tex": tables.LATEX_MARK.encode(), ".html": _TITLE.encode()}
    for name, content in contents.items():
        columns = b",".join(content.split(b",", 3)[:3])  # the mark of a CSV file
        output.require_not_input(folder / name, *inputs)
        output.require_side_file(folder / name, marks.get(Path(name).suffix, columns))
    earlier = [f"{kind}.pdf" for kind in _CAPTIONS]
    earlier += [f"figures/{path.name}" for path in inner.glob("*.pdf")]
    stale = [name for name in earlier if name not in contents and _is_signed(folder / name)]
    output.write_folder(folder, contents, stale)


def _is_signed(path: Path) -> bool:
    signature = os.fsencode(f"({_SIGNATURE.format(path)})")
    return not path.is_symlink() and signature in files.leading_bytes(path, _LARGEST_PLOT)


def _plots(scores: Scores) -> tuple[dict[str, bytes], list[str]]:
    """The PDF files by name, and the page's section for each kind of plot."""
    from sat2stat.bench import figures

    def keep(stem: str, kind: str, names: list[str]) -> Any:
        figure, path = plots.figure(kind, names), f"{stem}.pdf"
        contents[path] = figures.pdf(figure, _SIGNATURE.format(Path(path)))
        return figure

    contents: dict[str, bytes] = {}
    plots, sections = figures.Plots(scores), []
    for kind, panels in plots.panels.items():
        for number, name in enumerate(filter(None, panels), 1):
            words = re.findall(r"[a-z0-9]+", name.lower())  # as any file system and LaTeX take
            stem = "figures/" + "-".join([kind, *words])[:_LONGEST_STEM]
            keep(f"{stem}--{number}" if f"{stem}.pdf" in contents else stem, kind, [name])
        if panels:
            picture = figures.png(keep(kind, kind, [*panels][:_OVERVIEW_PANELS]))
            source = "data:image/png;base64," + base64.b64encode(picture).decode()
            title, caption = _CAPTIONS[kind]
            title = escape(title.format(by=scores.by))
            if (left_out := len(panels) - _OVERVIEW_PANELS) > 0:
                caption += f" The folder figures has these and {left_out} more."
            sections.append(f'<h2>{title}</h2><p>{caption}</p><img alt="{title}" src="{source}">')
    return contents, sections


def _page(scores: Scores, pictures: list[str]) -> str:
    """It is self-contained, and its size does not grow with the runs."""
    header = ("tester", "instance", "family", "name in the suite", "it said", "but")
    cells = ((r.tester, r.label, r.family, r.instance, r.verdict, r.detail) for r in scores.wrong)
    wrong = "<h2>No wrong answer</h2>"
    if rows := [dict(zip(header, row, strict=True)) for row in cells]:
        wrong = f'<h2 class="wrong">Wrong answers: {len(rows)}</h2>\n{html_table(rows, "runs.csv")}'
    cpu = {name: "unknown" if s is None else f"{s:.2f} s" for name, s in scores.cpu_seconds.items()}
    versions = [{"tester": t, "version": scores.versions[t], "total CPU time": cpu[t]} for t in cpu]
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_TITLE}<style>{_STYLE}</style>
<h1>Stationarity testers compared</h1>
<p>{len(cpu)} testers on {scores.instances} instances, with a time limit of {scores.timeout:g} s.
</p>{"".join(f'<p class="caveat">{escape(note)}</p>' for note in scores.caveats)}
{wrong}
<h2>Scores</h2>{html_table(scores.summary, "summary.csv")}
<p>PAR-2 is the mean time in {scores.unit}, with anything but a correct answer counted as twice the
limit. <i>Alone</i> counts what no other tester solved. The virtual best takes the fastest correct
answer to each instance. Testers with wrong answers are listed first. For a paper, see table.tex
and families.tex.</p>
<h2>By family</h2>{html_table(scores.families, "families.csv")}
{"".join(pictures)}
<h2>Growth with size</h2>
<p>Time is fitted as factor<sup>size</sup> and as size<sup>degree</sup>, with 95% intervals. A
timeout counts as a time that is at least as long. A law that the times contradict is left out, and
none holds beyond these sizes.</p>{html_table([*map(_growth_row, scores.growth)], "growth.csv")}
<h2>Versions and machines</h2>{html_table(versions, "summary.csv")}
{html_table([{"machine": machine} for machine in scores.machines], "runs.csv")}
</html>
"""


def _growth_row(row: Row) -> Row:
    def interval(name: str) -> str:
        ends = f"{shown(row[f'{name}_low'])}\xa0to\xa0{shown(row[f'{name}_high'])}"
        return "-" if row[name] is None else f"{shown(row[name])} ({ends})"

    sizes = f"{row['from_size']} to {row['to_size']}" if row["from_size"] else "-"
    fits = {name: interval(name) for name in ("factor", "degree")}
    names = {"family": row["family"], "tester": row["tester"]}
    return {**names, "sizes": sizes, **fits, "note": row["note"]}
