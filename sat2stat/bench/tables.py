"""A report's tables: as CSV, for a terminal, for a page, and in LaTeX that needs no package."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import fields
from html import escape
from itertools import chain
from operator import attrgetter, call
from string import Template
from typing import Any

import numpy as np

from sat2stat.bench.results import Run, hardware
from sat2stat.bench.scores import Row, Scores, Setting
from sat2stat.presentation.notation import latex_character

LATEX_MARK = "% Written by sat2stat report."
_FORMULA_STARTS = frozenset("=+-@")
_SHOWN_ROWS, _UNSCROLLED_ROWS = 500, 20  # of a table on a page
_LINES = 36  # of a LaTeX table, so that it fits a page with its caption
_TESTERS = 4  # the most columns of one table by family
_LINE_LETTERS, _WORD_LETTERS = 18, 10  # about what the first column holds in a line, and at least
_LATEX = Template(r"""\begin{table}[tp]
\caption{$caption}\label{tab:sat2stat-$label}
\smallskip\centering\footnotesize\setlength{\tabcolsep}{1.5pt}
\def\rows{\hline\noalign{\smallskip}
$header \\ \noalign{\smallskip}\hline\noalign{\smallskip}
$body \\
\noalign{\smallskip}\hline}
\def\fit#1{\sbox0{\begin{tabular}{@{}l$columns@{}}\rows\end{tabular}}\ifdim\wd0>\linewidth#1\fi}
\fit\scriptsize\fit\tiny
\begin{tabular*}{\linewidth}{@{\extracolsep{\fill}}l$columns@{}}\rows\end{tabular*}\par\smallskip
\parbox{\linewidth}{\raggedright $note}
\end{table}
""")


def csv_files(scores: Scores) -> dict[str, str]:
    """Those about instances end with a column for each option."""

    def with_options(header: list[str], rows: Iterable[tuple[Iterable[Any], str]]) -> str:
        """Each row comes with an instance that has its options."""
        for name in scores.options:
            column = name
            while column in header or (column != name and column in scores.options):
                column = f"option_{column}"
            header.append(column)
        return csv_text(header, ((*cells, *values.get(name, blank)) for cells, name in rows))

    blank = [None] * len(scores.options)
    values = {name: [*map(r.options.get, scores.options)] for name, r in scores.examples.items()}
    files = {}
    for name in ("families", "medians", "growth", "answers"):
        table = getattr(scores, name)
        rows = (((str(s), *rest), scores.settings[s][0]) for s, *rest in map(dict.values, table))
        files[f"{name}.csv"] = with_options([*table[0]], rows)
    header = [field.name for field in fields(Run) if field.name != "options"]
    cells = attrgetter(*header)
    files["runs.csv"] = with_options(header, ((cells(run), run.instance) for run in scores.runs))
    summary = [
        [tester, *counts, scores.versions.get(tester), scores.cpu_seconds.get(tester), alone]
        for tester, *counts, alone in map(dict.values, scores.summary)
    ]
    header = [*list(scores.summary[0])[:-1], "version", "cpu_seconds", "alone"]
    return files | {"summary.csv": csv_text(header, summary)}


def shown(value: object) -> str:
    """A cell of a table for people."""
    form = (".4f" if 0 < value < 0.001 else ".3f") if isinstance(value, float) else ""
    return "-" if value is None else format(value, form)


def text_table(rows: Sequence[Row]) -> list[str]:
    lines = [list(rows[0]), *([*map(shown, row.values())] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if isinstance(v, str | Setting) else str.rjust for v in rows[0].values()]
    return ["  ".join(map(call, pads, line, widths)) for line in lines]


def html_table(rows: Sequence[Row], whole: str) -> str:
    """`whole` names the file that has the rows which are not shown."""
    kinds = ["" if isinstance(v, str | Setting) else ' class="number"' for v in rows[0].values()]

    def line(tag: str, cells: Iterable[object]) -> str:
        pairs = zip(kinds, map(escape, map(shown, cells)), strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in pairs) + "</tr>"

    body = "".join(line("td", row.values()) for row in rows[:_SHOWN_ROWS])
    rest = f"<p>{whole} lists the rest.</p>" if len(rows) > _SHOWN_ROWS else ""
    start = "<div>"
    if len(rows) > _UNSCROLLED_ROWS:
        start = f'<p>{len(rows)} rows; scroll the table for more.</p><div class="long">'
    return f"{start}<table>{line('th', rows[0])}{body}</table></div>{rest}"


def latex_summary(scores: Scores) -> str:
    header = ["Tester", "Solved", "Alone", "Wrong", "Timeout", "Other", "PAR-2", "CPU"]
    versions, rows = scores.versions, {}
    for row in sorted(scores.summary, key=lambda r: (r["tester"] not in versions, r["PAR-2"])):
        counts = [row[column] for column in ("solved", "alone", "wrong", "timeout")]
        other = scores.instances - row["solved"] - row["wrong"] - (row["timeout"] or 0)
        cpu = scores.cpu_seconds.get(row["tester"])
        cells = [*counts, other, row["PAR-2"], None if cpu is None else f"{cpu:.2f}"]
        rows[row["tester"]] = ["--" if cell is None else shown(cell) for cell in cells]
    caption = (
        f"Testers on {scores.instances} instances. PAR-2 is the mean time in {scores.unit}, with "
        "anything but a correct answer counted as twice the limit; CPU is the total in seconds. "
        "Alone counts what no other tester solved. "
        "Other runs gave no answer, ran out of memory, crashed or were not made. "
        f"{_escaped(scores.pooled)}"
    )
    return _latex(scores, "testers", caption.strip(), [(header, rows)], versions)


def latex_families(scores: Scores) -> str:
    cells = {}
    for row in scores.families:
        alone = f"$^{{{row['alone']}}}$" if row["alone"] and len(scores.testers) > 1 else ""
        par2 = format(row["PAR-2"], ".2g" if row["PAR-2"] < 0.1 else ".2f")
        wrong = f"\\par\\textbf{{{row['wrong']} wrong}}" if row["wrong"] else ""
        cells[row["family"], row["tester"]] = f"{row['solved']}{alone} ({par2}){wrong}"
    caption = (
        f"Instances solved in each family, with PAR-2 in {scores.unit} in parentheses. "
        "A superscript counts those that no other tester solved."
    )
    tables = []
    for testers in _even_parts([row["tester"] for row in scores.summary], _TESTERS):
        header = ["Family", "Of", *(_name(name, anchor="b") for name in testers)]
        width = round(0.64 / len(testers), 2)
        rows = {
            str(setting): [str(len(names)), *(_box(cells[setting, t], width) for t in testers)]
            for setting, names in scores.settings.items()
        }
        tables.append((header, rows))
    return _latex(scores, "families", caption, tables, {})


def _latex(
    scores: Scores,
    label: str,
    caption: str,
    tables: list[tuple[list[str], dict[str, list[str]]]],
    versions: dict[str, str],
) -> str:
    """Each table is a header and named rows, and is split so that every part fits a page."""
    machines = "; ".join(sorted({hardware(machine) for machine in scores.machines}))
    note = f"\\textbf{{{_escaped(scores.incomplete)}}} " if scores.incomplete else ""
    note += f"Time limit: {scores.timeout:g}~s. Machine: {_escaped(machines)}."
    parts, width = [], 0.2 if versions else 0.24
    for header, rows in tables:
        letters = max(len(name) + len(versions.get(name, "")) // 4 for name in rows)
        most = max(1, _LINES // (2 + letters // _LINE_LETTERS))
        parts += [(header, rows, names) for names in _even_parts([*rows], most)]
    texts = [LATEX_MARK]
    for number, (header, rows, names) in enumerate(parts, 1):
        used = "; ".join(f"{name}: {versions[name]}" for name in names if name in versions)
        lines = ([_name(name, width=width, ragged="right"), *rows[name]] for name in names)
        text = _LATEX.substitute(
            caption=f"Part {number} of {len(parts)}. {caption}" if parts[1:] else caption,
            label=label if number == 1 else f"{label}-{number}",
            columns="r" * len(header[1:]),
            header=" & ".join(header),
            body=" \\\\\n".join(map(" & ".join, lines)),
            note=f"{note} Versions: {_escaped(used)}." if used else note,
        )
        texts.append(text)
    return "\n".join(texts)


def _even_parts(names: list[str], most: int) -> list[Any]:
    """Five make parts of three and two, so that none stands alone."""
    return np.array_split(np.array(names, object), math.ceil(len(names) / most))


def _box(latex: str, width: float = 0.16, ragged: str = "left", anchor: str = "t") -> str:
    return f"\\parbox[{anchor}]{{{width}\\linewidth}}{{\\ragged{ragged}\\strut {latex}\\strut}}"


def _name(text: str, **box: Any) -> str:
    return _box(_escaped(text), **box) if len(text) > _WORD_LETTERS else f"{{{_escaped(text)}}}"


def _escaped(text: str) -> str:
    """Text that pdflatex prints as it is, and can break where a word is long."""

    def word(found: re.Match[str]) -> str:
        joint = r"\allowbreak{}" if len(found[0]) > _WORD_LETTERS else ""
        return joint.join(map(latex_character, found[0])).replace("[U+", f"[U+{joint}")

    return re.sub(r"\S+", word, " ".join(unicodedata.normalize("NFC", text).split()))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can be taken for a spreadsheet formula."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerows(
        [f"'{v}" if isinstance(v, str) and v.lstrip()[:1] in _FORMULA_STARTS else v for v in row]
        for row in chain([header], rows)
    )
    return stream.getvalue()
