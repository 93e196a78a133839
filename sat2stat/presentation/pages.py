"""Pages of headings, paragraphs and formulas: for a terminal, for pdflatex and for a notebook."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sat2stat.presentation.notation import Latex, MathJax, Notation, Rounding, RoundingLatex

_WIDTH = 88
_UNBROKEN = 40  # a formula up to this length stays on one line
_GLUE = "\0"  # a space at which no line breaks; no name holds one unescaped
_DETAIL_LINES = 160  # about three pages: nobody follows more by hand
_UNBROKEN_ROWS = 10  # a longer sum may run over the end of a page
_NOTEBOOK_WIDTH = 70  # visible characters; MathJax breaks no lines by itself


class Summand(NamedTuple):
    """A line of a sum: a multiplier (empty for 1), an inequality, and why it holds."""

    multiplier: str
    inequality: str
    reason: str


class Page:
    """Plain text. Prose is taken as it is, so outside text goes through `notation.prose` first."""

    notation = Notation()

    def __init__(self, *, full: bool = False) -> None:
        """A full page leaves nothing out, and rounds no number."""
        self.notation = type(self.notation)(full=full)
        self._blocks: list[str] = []
        self._room = self.notation.most(_DETAIL_LINES)

    def reserve(self, lines: int) -> bool:
        """Claim room for details. If there is none, the caller gives an outline instead."""
        if lines > self._room:
            return False
        self._room -= lines
        return True

    def math(self, formula: str) -> str:
        return formula.replace(" ", _GLUE) if len(formula) <= _UNBROKEN else formula

    def heading(self, title: str) -> None:
        self._blocks.append(f"{title}\n{'-' * len(title)}")

    def say(self, *sentences: str) -> None:
        self._blocks.append(wrapped(" ".join(filter(None, sentences)), "", ""))

    def display(self, formulas: Iterable[str]) -> None:
        self._blocks.append("\n".join(wrapped(line, " " * 4, " " * 8) for line in formulas))

    def define(self, definitions: Sequence[str], lead: str = "where") -> None:
        if definitions:
            self.say(lead)
            self.display(definitions)

    def add_up(self, summands: Sequence[Summand]) -> None:
        """Inequalities, and below them their sum 0 < 0."""
        lines = [f"{m} * ({row})" if m else row for m, row, _ in summands]
        width = max(map(len, lines))
        rows = [f"    {x:>{width}}    {s.reason}" for x, s in zip(lines, summands, strict=True)]
        rule = [f"    {'-' * width}", f"    {'0 < 0':>{width}}    the sum"]
        self._blocks.append("\n".join(rows + rule))

    def finish(self) -> str:
        return "\n\n".join(self._blocks).replace(_GLUE, " ") + "\n"


class LatexPage(Page):
    """A whole document. Formulas are set in line, so that long ones break."""

    notation = Latex()

    def math(self, formula: str) -> str:
        return f"${formula}$"

    def heading(self, title: str) -> None:
        self._blocks.append(rf"\subsection*{{{title}}}")

    def say(self, *sentences: str) -> None:
        self._blocks.append("\n".join(filter(None, sentences)))

    def display(self, formulas: Iterable[str]) -> None:
        lines = "\\\\\n".join(map(self.math, formulas))
        self._blocks.append(f"\\begin{{quote}}\\raggedright\n{lines}\n\\end{{quote}}")

    def add_up(self, summands: Sequence[Summand]) -> None:
        rows = [
            self.math(rf"{m} \times ({row})" if m else row) + rf" & {reason} \tabularnewline"
            for m, row, reason in summands
        ]
        columns = r">{\raggedleft}p{0.48\linewidth}@{\qquad}>{\raggedright}p{0.42\linewidth}"
        is_long = self.notation.is_full and len(rows) > _UNBROKEN_ROWS
        table = "longtable" if is_long else "tabular"
        ending = [r"\cline{1-1}", r"$0 < 0$ & the sum", rf"\end{{{table}}}"]
        self._blocks.append("\n".join([rf"\begin{{{table}}}{{{columns}}}", *rows, *ending]))

    def finish(self) -> str:
        preamble = [
            r"\documentclass{article}",
            r"\usepackage[margin=25mm]{geometry}",
            r"\usepackage{amsmath,array,longtable}",
            r"\setlength{\parindent}{0pt}\setlength{\parskip}{1ex}",
            r"\linespread{1.15}\renewcommand{\arraystretch}{1.1}",
            r"\begin{document}\raggedright",
        ]
        text = "\n\n".join(["\n".join(preamble), *self._blocks, r"\end{document}"]) + "\n"
        # TeX reads each line into a buffer of fixed size.
        return re.sub(r"(?m)^.{5000,}$", lambda line: wrapped(line[0], "", ""), text)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


class ShortPage(Page):
    """One object at a glance, without blank lines."""

    notation: Notation = Rounding()

    def say(self, *sentences: str) -> None:
        self._blocks.append(wrapped(" ".join(sentences), "", " " * 8))

    def finish(self) -> str:
        return super().finish().replace("\n\n", "\n").rstrip()


class ShortLatexPage(LatexPage):
    notation = RoundingLatex()


class NotebookPage(Page):
    """One formula of many lines, which is what every notebook can set."""

    notation = MathJax()

    def math(self, formula: str) -> str:
        return f"${formula}$"

    def say(self, *sentences: str) -> None:
        parts = " ".join(filter(None, sentences)).split("$")
        line = "".join(p if i % 2 else self.notation.words(p) for i, p in enumerate(parts))
        self._blocks += _lines(line)

    def display(self, formulas: Iterable[str]) -> None:
        self._blocks += [rf"\quad {line}" for formula in formulas for line in _lines(formula)]

    def finish(self) -> str:
        return r"$\begin{array}{l}" + r" \\[2pt] ".join(self._blocks) + r"\end{array}$"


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
