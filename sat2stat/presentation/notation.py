"""How names, numbers and sums are spelled. Whatever a user wrote stays text in every notation."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context

from solvers.kernel.rational import Q, bit_size, rational
from stationarity.problems.base import Name

LONGEST_BITS = 300  # about 90 digits: a longer fraction fits on no line, and is shown rounded
_LONGEST_DENOMINATOR = 10**12  # a longer one is nearly always a float's, and unreadable
_LONGEST_NAME = 60

_SPECIAL = {
    **{c: f"\\{c}" for c in "#%&_{}"},
    **{c: f"\\ensuremath{{{c}}}" for c in "<>|"},
    # Only the upright typewriter font has these; LaTeX's own macros may bring in bitmap fonts.
    **{c: f"\\textup{{\\texttt{{\\char{ord(c)}}}}}" for c in '\\^~"`$'},
    "-": "{-}",
    "\N{EN DASH}": "{--}",
    "\N{EM DASH}": "{---}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030b\u030c\u0327", "`'^~\"rHvc", strict=True)
)
_CAPITALS = "gamma|delta|theta|lambda|xi|pi|sigma|upsilon|phi|psi|omega"
_SMALL = _CAPITALS + "|alpha|beta|epsilon|zeta|eta|iota|kappa|mu|nu|rho|tau|chi"


class Notation:
    """Plain text. A formula is a string in the notation, and `Page.math` sets one into prose."""

    at_most, at_least, times, dot, infinity, ellipsis = "<=", ">=", "*", ".", "infinity", "..."

    def __init__(self, *, full: bool = False) -> None:
        self.is_full = full

    def most(self, usual: int) -> int:
        """How much of something is written before the rest is left out."""
        return sys.maxsize if self.is_full else usual

    def prose(self, text: str) -> str:
        """Text from outside, made safe."""
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

    def words(self, text: str) -> str:
        """Words inside a formula."""
        return text

    def name(self, name: Name) -> str:
        stem = name.stem if name.stem.isidentifier() else repr(name.stem)
        below = ",".join(map(str, name.subscripts))
        if len(name.subscripts) > 1:
            below = f"{{{below}}}"
        return f"{stem}_{below}" if below else stem

    def is_long(self, value: Q) -> bool:
        """Whether a number is shown rounded."""
        return bit_size(value) > self.most(LONGEST_BITS)

    def number(self, value: Q | float) -> str:
        if value == math.inf:
            return self.infinity
        exact = rational(value)
        if self.is_long(exact):
            digits = Context(prec=6, Emax=MAX_EMAX, Emin=MIN_EMIN)
            return self._about(f"{digits.divide(int(exact.numerator), int(exact.denominator)):g}")
        return ("-" if exact < 0 else "") + self._fraction(abs(exact))

    def sum(self, terms: Iterable[tuple[Q, str]]) -> str:
        """A sum of multiples of factors, in which the empty factor is 1."""
        written = ""
        for coefficient, factor in terms:
            size = abs(coefficient)
            if not size:
                continue
            if not factor:
                term = self.number(size)
            else:
                term = factor if size == 1 else self._multiple(size, factor)
            if written:
                written += f" {'-' if coefficient < 0 else '+'} {term}"
            else:
                written = f"-{term}" if coefficient < 0 else term
        return written or "0"

    def absolute(self, inside: str) -> str:
        return f"abs({inside})" if "|" in inside else f"|{inside}|"

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return f"{function}{self.listed(arguments)}"

    def listed(self, entries: Iterable[str]) -> str:
        return f"({', '.join(entries)})"

    def norm_sq(self, vector: str) -> str:
        return f"||{vector}||^2"

    def product(self, left: str, right: str) -> str:
        return f"{left}*{right}"

    def quotient(self, above: str, below: str) -> str:
        return f"{above}/{below}"

    def power(self, base: str, exponent: str) -> str:
        return f"{base}^{exponent}" if exponent.isdigit() else f"{base}^({exponent})"

    def _fraction(self, size: Q) -> str:
        return str(size)

    def _about(self, digits: str) -> str:
        return f"(about {digits})"

    def _multiple(self, size: Q, factor: str) -> str:
        if self.is_long(size):
            return self.product(self.number(size), factor)
        above = factor if size.numerator == 1 else self.product(str(size.numerator), factor)
        return above if size.denominator == 1 else f"{above}/{size.denominator}"


class Latex(Notation):
    """LaTeX that needs only amsmath."""

    at_most, at_least, times, dot = r"\le", r"\ge", r"\times", r"\cdot"
    infinity, ellipsis = r"\infty", r"\dots"

    def prose(self, text: str) -> str:
        return "".join(map(latex_character, text))

    def words(self, text: str) -> str:
        return rf"\text{{{text}}}"

    def name(self, name: Name) -> str:
        stem, below = name.stem, ",".join(map(str, name.subscripts))
        if not below and (numbered := re.fullmatch(r"([A-Za-z]+)([0-9]+)", stem)):
            stem, below = numbered.groups()
        if not re.fullmatch("[A-Za-z]", stem):
            quoted = stem if stem.isidentifier() else f"'{stem}'"
            stem = self.italic(quoted)
        return f"{stem}_{{{below}}}" if below else stem

    def italic(self, text: str) -> str:
        return rf"\text{{\itshape {self.prose(text)}}}"

    def absolute(self, inside: str) -> str:
        if r"\lvert" in inside:
            return rf"\bigl\lvert {inside}\bigr\rvert "
        return rf"\lvert {inside}\rvert "

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return rf"\operatorname{{{function}}}{self.listed(arguments)}"

    def listed(self, entries: Iterable[str]) -> str:
        return "(" + r",\allowbreak ".join(entries) + ")"

    def norm_sq(self, vector: str) -> str:
        return rf"\lVert {vector}\rVert^2"

    def product(self, left: str, right: str) -> str:
        return rf"{left}\,{right}"

    def quotient(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}"

    def power(self, base: str, exponent: str) -> str:
        return f"{{{base}}}^{{{exponent}}}"

    def _fraction(self, size: Q) -> str:
        if size.denominator == 1:
            return str(size)
        return rf"\tfrac{{{size.numerator}}}{{{size.denominator}}}"

    def _about(self, digits: str) -> str:
        return rf"(\text{{about {digits}}})"

    def _multiple(self, size: Q, factor: str) -> str:
        return self.product(self.number(size), factor)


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


def _in_math(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    if character in "_ ":
        return "\\" + character
    if character.isalnum() or character in "'.,:;!?()[]+-*/=@":
        return rf"\text{{{character}}}"
    return rf"\text{{[U+{ord(character):04X}]}}"


def latex_character(character: str) -> str:
    """One character, in ASCII that pdflatex sets without further fonts or packages."""
    if character in _SPECIAL or (character.isascii() and character.isprintable()):
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    title = unicodedata.name(character, "").lower().replace("lamda", "lambda")
    if greek := re.fullmatch(f"greek small letter ({_SMALL})", title):
        return rf"\ensuremath{{\{greek[1]}}}"
    if greek := re.fullmatch(f"greek capital letter ({_CAPITALS})", title):
        return rf"\ensuremath{{\{greek[1].capitalize()}}}"
    return f"{{[U+{ord(character):04X}]}}"
