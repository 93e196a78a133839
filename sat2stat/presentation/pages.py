"""Pages of headings, paragraphs and formulas: for a terminal, for pdflatex and for a notebook."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sat2stat.presentation.notation import Latex, Length, MathJax, Notation
from solvers.kernel.rational import Q

_WIDTH = 88
_UNBROKEN = 40  # a formula up to this length stays on one line
_GLUE = "\0"  # a space at which no line breaks; no name holds one unescaped
_DETAIL_LINES = 160  # about three pages: nobody follows more by hand
_UNBROKEN_ROWS = 10  # a longer sum may run over the end of a page
_NOTEBOOK_WIDTH = 70  # visible characters; MathJax breaks no lines by itself
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,array,longtable}
\setlength{\parindent}{0pt}\setlength{\parskip}{1ex}
\linespread{1.15}\renewcommand{\arraystretch}{1.1}
\begin{document}\raggedright"""


class Summand(NamedTuple):
    """A line of a sum: a multiplier, an inequality, and in prose why it holds."""

    weight: Q
    inequality: str
    reason: str


class Page:
    """Plain text. Prose has its formulas between dollar signs, and is otherwise taken as it is.

    So outside text goes through `notation.prose` first.
    """

    _notation, _times = Notation, "*"
    # A name that holds a dollar sign is quoted.
    _formula = re.compile(r"""\$((?:[^$'"]+|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")*+)\$""")

    def __init__(self, length: Length = "usual") -> None:
        self.notation = self._notation(length)
        self._blocks: list[str] = []
        self._room = self.notation.most(_DETAIL_LINES)

    def reserve(self, lines: int) -> bool:
        """Claim room for details. If there is none, the caller gives an outline instead."""
        if lines > self._room:
            return False
        self._room -= lines
        return True

    def heading(self, title: str) -> None:
        self._blocks.append(f"{title}\n{'-' * len(title)}")

    def say(self, *sentences: str) -> None:
        indent = " " * 8 if self.notation.is_glance else ""
        self._blocks.append(_wrapped(self._prose(*sentences), "", indent))

    def display(self, formulas: Iterable[str]) -> None:
        self._blocks.append("\n".join(_wrapped(line, " " * 4, " " * 8) for line in formulas))

    def present(self, lead: str, formulas: Sequence[str]) -> None:
        """Some formulas after the words that lead to them; nothing if there are none."""
        if formulas:
            self.say(lead)
            self.display(formulas)

    def add_up(self, summands: Iterable[Summand]) -> None:
        """Inequalities, and below them their sum 0 < 0."""
        number = self.notation.number
        rows = [
            (row if weight == 1 else f"{number(weight)} {self._times} ({row})", self._prose(reason))
            for weight, row, reason in summands
        ]
        self._blocks.append("\n".join(self._table(rows)))

    def finish(self) -> str:
        if self.notation.is_glance:
            return "\n".join(self._blocks).replace(_GLUE, " ")
        return "\n\n".join(self._blocks).replace(_GLUE, " ") + "\n"

    def _prose(self, *sentences: str) -> str:
        text = " ".join(filter(None, sentences))
        return self._formula.sub(lambda found: self.inline(found[1]), text)

    def inline(self, formula: str) -> str:
        return formula.replace(" ", _GLUE) if len(formula) <= _UNBROKEN else formula

    def _table(self, rows: list[tuple[str, str]]) -> list[str]:
        width = min(_WIDTH, max(len(row) for row, _ in rows))
        rows = [*rows, ("-" * width, ""), ("0 < 0", "the sum")]
        return [f"    {row:>{width}}    {reason}".rstrip() for row, reason in rows]


class LatexPage(Page):
    """A whole document. Formulas are set in line, so that long ones break."""

    _notation, _times = Latex, r"\times"
    _formula = re.compile(r"\$([^$]*)\$")

    def heading(self, title: str) -> None:
        self._blocks.append(rf"\subsection*{{{title}}}")

    def say(self, *sentences: str) -> None:
        self._blocks.append("\n".join(map(self._prose, filter(None, sentences))))

    def display(self, formulas: Iterable[str]) -> None:
        lines = "\\\\\n".join(map(self.inline, formulas))
        self._blocks.append(f"\\begin{{quote}}\\raggedright\n{lines}\n\\end{{quote}}")

    def finish(self) -> str:
        text = "\n\n".join([_PREAMBLE, *self._blocks, r"\end{document}"]) + "\n"
        # TeX reads each line into a buffer of fixed size.
        return re.sub(r"(?m)^.{5000,}$", lambda line: _wrapped(line[0], "", ""), text)

    def inline(self, formula: str) -> str:
        return f"${self.notation.formula(formula)}$"

    def _table(self, rows: list[tuple[str, str]]) -> list[str]:
        table = "longtable" if len(rows) > _UNBROKEN_ROWS else "tabular"
        columns = r">{\raggedleft}p{0.48\linewidth}@{\qquad}>{\raggedright}p{0.42\linewidth}"
        lines = [rf"{self.inline(row)} & {reason} \tabularnewline" for row, reason in rows]
        ending = [r"\cline{1-1}", r"$0 < 0$ & the sum", rf"\end{{{table}}}"]
        return [rf"\begin{{{table}}}{{{columns}}}", *lines, *ending]


class NotebookPage(Page):
    """One formula of many lines, which is what every notebook can set."""

    _notation = MathJax

    def say(self, *sentences: str) -> None:
        parts = enumerate(" ".join(filter(None, sentences)).split("$"))
        self._blocks += _lines("".join(p if i % 2 else self.notation.words(p) for i, p in parts))

    def display(self, formulas: Iterable[str]) -> None:
        self._blocks += [rf"\quad {line}" for formula in formulas for line in _lines(formula)]

    def finish(self) -> str:
        lines = self.notation.formula(r" \\[2pt] ".join(self._blocks))
        return rf"$\begin{{array}}{{l}}{lines}\end{{array}}$"


def _lines(formula: str) -> list[str]:
    """Break before a sign or after a comma, outside all braces."""
    lines, depth = [""], 0
    for piece in re.split(r"(?= [-+] | \\land )|(?<=, )", formula):
        if not depth and lines[-1] and _width(lines[-1] + piece) > _NOTEBOOK_WIDTH:
            lines.append(r"\qquad {}")
        lines[-1] += piece
        depth += piece.count("{") - piece.count("}")
    return lines


def _width(formula: str) -> int:
    return len(re.sub(r"[{}_ ]", "", re.sub(r"\\[a-z]+", "x", formula)))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def _wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
