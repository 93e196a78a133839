"""A report's tables for a paper. They need no package, and fit the width of the text."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from sat2stat.bench.results import hardware
from sat2stat.bench.scores import Scores, flat, shown
from sat2stat.presentation.notation import latex_character

MARK = "% Written by sat2stat report."
_LINES = 30  # of one table, so that it fits a page with its caption
_TESTERS = 4  # the most columns of one table by family
_LINE_LETTERS = 18  # about what a line of the first column holds


def escaped(text: str) -> str:
    """Text that pdflatex prints as it is, and can break where a word is long."""

    def word(found: re.Match[str]) -> str:
        joint = r"\allowbreak{}" if len(found[0]) > _LINE_LETTERS * 2 // 3 else ""
        return joint.join(map(latex_character, found[0]))

    return re.sub(r"\S+", word, " ".join(unicodedata.normalize("NFC", text).split()))


def summary_table(scores: Scores) -> str:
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
        f"{escaped(scores.pooled)}"
    ).strip()
    tables: list[str] = []
    for names in _pages({name: name + versions.get(name, "") for name in rows}):
        used = "; ".join(f"{name}: {versions[name]}" for name in names if name in versions)
        note = f"{_conditions(scores)} Versions: {escaped(used)}."
        label = _label("testers", len(tables))
        tables.append(_table(caption, label, header, {n: rows[n] for n in names}, note))
    return "\n".join([MARK, *tables])


def family_table(scores: Scores) -> str:
    cells, sizes = {}, {}
    for row in flat(scores.families):
        alone = f"$^{{{row['alone']}}}$" if row["alone"] and len(scores.testers) > 1 else ""
        cells[row["family"], row["tester"]] = f"{row['solved']}{alone} ({row['PAR-2']:.2f})"
        sizes[row["family"]] = row["instances"]
    caption = (
        f"Instances solved in each family, with PAR-2 in {scores.unit} in parentheses. "
        "A superscript counts those that no other tester solved."
    )
    tables: list[str] = []
    for testers in _even_groups([row["tester"] for row in scores.summary]):
        header = ["Family", "Of", *(_box(name, 0.125, "raggedleft", "b") for name in testers)]
        for names in _pages({family: family for family in sizes}):
            rows = {n: [str(sizes[n]), *(cells[n, tester] for tester in testers)] for n in names}
            label = _label("families", len(tables))
            tables.append(_table(caption, label, header, rows, _conditions(scores)))
    return "\n".join([MARK, *tables])


def _even_groups(testers: Sequence[str]) -> list[Sequence[str]]:
    """Five testers make tables of three and two, so that none stands alone."""
    count = math.ceil(len(testers) / _TESTERS)
    ends = [math.ceil(len(testers) * (group + 1) / count) for group in range(count)]
    return [testers[start:end] for start, end in pairwise([0, *ends])]


def _label(name: str, earlier: int) -> str:
    return f"tab:sat2stat-{name}" + (f"-{earlier + 1}" if earlier else "")


def _conditions(scores: Scores) -> str:
    kinds = "; ".join(sorted({hardware(machine) for machine in scores.machines}))
    warning = f"\\textbf{{{escaped(scores.incomplete)}}} " if scores.incomplete else ""
    return f"{warning}Time limit: {scores.timeout:g}~s. Machine: {escaped(kinds)}."


def _pages(texts: dict[str, str]) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    used = 0
    for name, text in texts.items():
        lines = 1 + len(name) // _LINE_LETTERS + (len(text) - len(name)) // (4 * _LINE_LETTERS)
        if used and used + lines > _LINES:
            pages.append([])
            used = 0
        pages[-1].append(name)
        used += lines
    return pages


def _box(text: str, width: float, ragged: str, anchor: str) -> str:
    return f"\\parbox[{anchor}]{{{width}\\linewidth}}{{\\{ragged}\\strut {escaped(text)}\\strut}}"


def _table(
    caption: str, label: str, header: Sequence[str], rows: dict[str, list[str]], note: str
) -> str:
    columns = "r" * len(header[1:])
    body = ([_box(name, 0.24, "raggedright", "t"), *cells] for name, cells in rows.items())
    return "\n".join(
        [
            r"\begin{table}[tp]",
            f"\\caption{{{caption}}}\\label{{{label}}}",
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            f"\\begin{{tabular*}}{{\\linewidth}}{{@{{\\extracolsep{{\\fill}}}}l{columns}@{{}}}}",
            r"\hline\noalign{\smallskip}",
            " & ".join(header) + r" \\ \noalign{\smallskip}\hline\noalign{\smallskip}",
            *(" & ".join(cells) + r" \\" for cells in body),
            r"\noalign{\smallskip}\hline",
            r"\end{tabular*}\par\smallskip",
            f"\\parbox{{\\linewidth}}{{\\raggedright {note}}}",
            "\\end{table}\n",
        ]
    )
