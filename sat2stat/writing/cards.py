"""Short pages that show one object: for a terminal, for pdflatex, and for a notebook."""

import re
from collections.abc import Iterable

from sat2stat.writing.notation import Latex, Notation
from sat2stat.writing.page import LatexPage, Page, wrapped
from solvers.kernel.rational import Q
from stationarity.problems.base import Name

_LONGEST_DENOMINATOR = 10**12  # a longer one is nearly always a float's, and unreadable
_LONGEST_NAME = 60
_LINE = 70  # visible characters; MathJax breaks no lines by itself


class Rounding(Notation):
    """Plain text for a glance: long fractions are rounded, and endless names are cut."""

    def is_long(self, value: Q) -> bool:
        return value.denominator > _LONGEST_DENOMINATOR or super().is_long(value)

    def _about(self, digits: str) -> str:
        return super()._about(re.sub(r"\.0+\b|(\.\d*[1-9])0+\b", r"\1", digits))

    def name(self, name: Name) -> str:
        if len(name.stem) > _LONGEST_NAME:
            half = _LONGEST_NAME // 2
            name = name._replace(stem=f"{name.stem[:half]}...{name.stem[-half:]}")
        return super().name(name)


class RoundingLatex(Rounding, Latex):
    """The same in LaTeX."""


class MathJax(RoundingLatex):
    """The LaTeX that MathJax and KaTeX share. They differ on macros in text, so it has none."""

    def listed(self, entries: Iterable[str]) -> str:
        return f"({', '.join(entries)})"

    def italic(self, text: str) -> str:
        return rf"\mathit{{{''.join(map(_in_math, text))}}}"


class Card(Page):
    notation: Notation = Rounding()

    def say(self, *sentences: str) -> None:
        self._blocks.append(wrapped(" ".join(sentences), "", " " * 8))

    def finish(self) -> str:
        return super().finish().replace("\n\n", "\n").rstrip()


class LatexCard(LatexPage):
    notation = RoundingLatex()


class NotebookCard(Page):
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


def _in_math(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    if character in "_ ":
        return "\\" + character
    if character.isalnum() or character in "'.,:;!?()[]+-*/=@":
        return rf"\text{{{character}}}"
    return rf"\text{{[U+{ord(character):04X}]}}"


def _lines(formula: str) -> list[str]:
    """Break before a sign or after a comma, outside all braces."""
    lines, depth = [""], 0
    for piece in re.split(r"(?= [-+] | \\land )|(?<=, )", formula):
        if not depth and lines[-1] and _width(lines[-1] + piece) > _LINE:
            lines.append(r"\qquad {}")
        lines[-1] += piece
        depth += piece.count("{") - piece.count("}")
    return lines


def _width(formula: str) -> int:
    return len(re.sub(r"[{}_ ]", "", re.sub(r"\\[a-z]+", "x", formula)))
