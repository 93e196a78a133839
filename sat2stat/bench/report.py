"""Write a comparison as CSV, PDF plots and one self-contained HTML page."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from html import escape
from pathlib import Path
from typing import Any

from sat2stat.bench.results import Run
from sat2stat.bench.scores import COLUMNS, Scores, csv_text, score
from solvers.kernel.errors import import_extra
from stationarity.io import files
from stationarity.io.files import PathLike

_SHOWN_RUNS = 200
_CAPTIONS = {
    "cactus": ("Cactus plot", "Each tester's correct answers, sorted by time."),
    "scatter": ("Pairwise times", "Points beyond a dashed line were not solved by that tester."),
    "scaling": ("Time against size", "Medians; an unsolved run counts as twice the limit."),
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1b1b1b; background: #fff }
div { overflow: auto; max-height: 26rem } table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
td:not(:last-child) { white-space: nowrap }
th { position: sticky; top: 0; background: #f3f3f3 } img { max-width: 100% }
.number { text-align: right; font-variant-numeric: tabular-nums } .wrong { color: #b00020 }
"""


def write_report(results: PathLike | Sequence[PathLike], folder: PathLike | None = None) -> Scores:
    """Score one or more results files; with a folder, write the report's files into it.

    Parameters
    ----------
    results : path or sequence of paths
        Files that `run_campaign` wrote.
    folder : path, optional
        Gets index.html, summary.csv, runs.csv and the plots as PDF.

    Returns
    -------
    Scores
        The `table` of scores, all the `runs`, and those that were `wrong`.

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
    scores = score(inputs)
    if folder is None:
        return scores
    import_extra("matplotlib", "bench")
    from sat2stat import plots
    from sat2stat.bench import figures

    header = [field.name for field in fields(Run)]
    marks = {
        "summary.csv": ",".join(COLUMNS[:3]).encode(),
        "runs.csv": ",".join(header[:3]).encode(),
        "index.html": b"<title>Stationarity testers compared</title>",
        **{f"{name}.pdf": plots.MARK for name in _CAPTIONS},
    }
    for name, mark in marks.items():
        files.require_not_input(Path(folder, name), *inputs)
        files.require_side_file(Path(folder, name), mark)
    Path(folder).mkdir(parents=True, exist_ok=True)
    files.write_text(Path(folder, "summary.csv"), csv_text(COLUMNS, scores.table))
    files.write_text(Path(folder, "runs.csv"), csv_text(header, map(astuple, scores.runs)))
    drawn = {name: getattr(figures, name)(scores) for name in _CAPTIONS}
    drawn = {name: figure for name, figure in drawn.items() if figure is not None}
    for name, figure in drawn.items():
        plots.save(figure, Path(folder, f"{name}.pdf"))
    files.write_text(Path(folder, "index.html"), _page(scores, drawn))
    return scores


def _page(scores: Scores, drawn: dict[str, Any]) -> str:
    wrong = scores.wrong
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Stationarity testers compared</title><style>{_STYLE}</style>",
        "<h1>Stationarity testers compared</h1>",
        f"<p>{len(scores.testers)} testers on {scores.instances} instances, with a time limit of "
        f"{scores.timeout:g} s.</p>",
        f'<h2 class="wrong">Wrong answers: {len(wrong)}</h2>'
        if wrong
        else "<h2>No wrong answer</h2>",
    ]
    if wrong:
        rows = [(r.tester, r.family, r.size, r.instance, r.verdict, r.detail) for r in wrong]
        parts.append(
            _table(("tester", "family", "size", "instance", "it said", "but"), rows[:_SHOWN_RUNS])
        )
        if len(wrong) > _SHOWN_RUNS:
            parts.append("<p>runs.csv lists the rest.</p>")
    parts += [
        "<h2>Scores</h2>",
        _table(COLUMNS, scores.table),
        "<p>PAR-2 is the mean time in seconds, with anything but a correct answer counted as twice "
        "the limit. Testers with wrong answers are listed first.</p>",
    ]
    for name, figure in drawn.items():
        title, caption = _CAPTIONS[name]
        image = io.BytesIO()
        figure.savefig(image, format="svg")
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        parts.append(f'<h2>{title}</h2><p>{caption}</p><img alt="{title}" src="{source}">')
    return "\n".join([*parts, "</html>\n"])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    kinds = ["" if isinstance(value, str) else ' class="number"' for value in rows[0]]

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell)) for cell in cells)
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{t}</{tag}>" for k, t in zip(kinds, texts, strict=True))
            + "</tr>"
        )

    return (
        f"<div><table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table></div>"
    )
