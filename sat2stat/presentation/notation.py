"""How names, numbers and sums are spelled. Whatever a user wrote stays text in every notation."""

import math
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context
from fractions import Fraction
from typing import Literal, TypeAlias

from solvers.kernel.rational import Q, bit_size, rational
from stationarity.problems.base import Name

Length: TypeAlias = Literal["glance", "usual", "full"]
"""A glance rounds floats and cuts endless names. In full, nothing is rounded or left out."""

_LONGEST_BITS = 300  # about 90 digits: a longer fraction fits on no line, and is shown rounded
_LONGEST_DENOMINATOR = 10**12  # a longer one is nearly always a float's, and unreadable
_LONGEST_NAME = 60
_UNBROKEN_DIGITS = 40  # of a fraction in LaTeX; a longer one may not fit a column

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
_SIGNS = {"<=": r"\le", ">=": r"\ge", " . ": r" \cdot ", "...": r"\dots ", "||": r"\|"}


class Notation:
    """Plain text. In every notation, a formula is a string that may hold the keys of `_SIGNS`."""

    infinity = "infinity"

    def __init__(self, length: Length = "usual") -> None:
        self.is_glance, self.is_full = length == "glance", length == "full"

    def most(self, usual: int) -> int:
        """How much of something is written before the rest is left out."""
        return sys.maxsize if self.is_full else usual

    def formula(self, formula: str) -> str:
        """A formula as it goes on the page."""
        return formula

    def prose(self, text: str) -> str:
        """Text from outside, made safe."""
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

    def words(self, text: str) -> str:
        """Words inside a formula."""
        return text

    def name(self, name: Name) -> str:
        stem, half = name.stem, _LONGEST_NAME // 2
        if self.is_glance and len(stem) > _LONGEST_NAME:
            stem = f"{stem[:half]}...{stem[-half:]}"
        return self._subscripted(stem, ",".join(map(str, name.subscripts)))

    def is_rounded(self, value: Q) -> bool:
        is_float = self.is_glance and value.denominator > _LONGEST_DENOMINATOR
        return is_float or bit_size(value) > self.most(_LONGEST_BITS)

    def number(self, value: Q | Fraction | float) -> str:
        if value == math.inf:
            return self.infinity
        exact = rational(value)
        if not self.is_rounded(exact):
            return ("-" if exact < 0 else "") + self._fraction(abs(exact))
        context = Context(prec=6, Emax=MAX_EMAX, Emin=MIN_EMIN)
        digits = f"{context.divide(int(exact.numerator), int(exact.denominator)):g}"
        trimmed = re.sub(r"\.0+\b|(\.\d*[1-9])0+\b", r"\1", digits)
        return f"({self.words(f'about {trimmed}')})"

    def sum(self, terms: Iterable[tuple[Q, str]]) -> str:
        """A sum of multiples of factors, in which the empty factor is 1."""
        written = ""
        for coefficient, factor in terms:
            if not (size := abs(coefficient)):
                continue
            if written:
                written += " - " if coefficient < 0 else " + "
            elif coefficient < 0:
                written = "-"
            if factor:
                written += factor if size == 1 else self._multiple(size, factor)
            else:
                written += self.number(size)
        return written or "0"

    def absolute(self, inside: str) -> str:
        return f"abs({inside})" if "|" in inside else f"|{inside}|"

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return f"{function}{self.listed(arguments)}"

    def listed(self, entries: Iterable[str]) -> str:
        return f"({', '.join(entries)})"

    def product(self, left: str, right: str) -> str:
        return f"{bracketed(left, '[-+/]')}*{bracketed(right, '[-+/]')}"

    def quotient(self, above: str, below: str) -> str:
        return f"{bracketed(above)}/{bracketed(below)}"

    def power(self, base: str, exponent: str) -> str:
        return f"{bracketed(base)}^{exponent if exponent.isdigit() else f'({exponent})'}"

    def _subscripted(self, stem: str, below: str) -> str:
        stem = stem if stem.isidentifier() else repr(stem)
        if "," in below:
            below = f"{{{below}}}"
        return f"{stem}_{below}" if below else stem

    def _fraction(self, size: Q) -> str:
        return str(size)

    def _multiple(self, size: Q, factor: str) -> str:
        if self.is_rounded(size):
            return f"{self.number(size)}*{factor}"
        above = factor if size.numerator == 1 else f"{size.numerator}*{factor}"
        return above if size.denominator == 1 else f"{above}/{size.denominator}"


class Latex(Notation):
    """LaTeX that needs only amsmath."""

    infinity, _break = r"\infty", r"\allowbreak "

    def formula(self, formula: str) -> str:
        for sign, macro in _SIGNS.items():
            formula = formula.replace(sign, macro)
        return formula

    def prose(self, text: str) -> str:
        return "".join(map(latex_character, text))

    def words(self, text: str) -> str:
        return rf"\text{{{text}}}"

    def absolute(self, inside: str) -> str:
        if r"\lvert" in inside:
            return rf"\bigl\lvert {inside}\bigr\rvert "
        return rf"\lvert {inside}\rvert "

    def call(self, function: str, arguments: Iterable[str]) -> str:
        return rf"\operatorname{{{function}}}{self.listed(arguments)}"

    def listed(self, entries: Iterable[str]) -> str:
        return f"({f', {self._break}'.join(entries)})"

    def product(self, left: str, right: str) -> str:
        return _side_by_side(bracketed(left, "[-+/]"), bracketed(right, "[-+/]"))

    def quotient(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}"

    def power(self, base: str, exponent: str) -> str:
        return f"{{{bracketed(base)}}}^{{{exponent}}}"

    def _subscripted(self, stem: str, below: str) -> str:
        if not below and (numbered := re.fullmatch(r"([A-Za-z]+)([0-9]+)", stem)):
            stem, below = numbered.groups()
        if not re.fullmatch("[A-Za-z]", stem):
            stem = self._italic(stem if stem.isidentifier() else f"'{stem}'")
        return f"{stem}_{{{below}}}" if below else stem

    def _italic(self, text: str) -> str:
        return rf"\text{{\itshape {self.prose(text).replace('.', '{.}')}}}"  # a dot is no sign

    def _fraction(self, size: Q) -> str:
        if len(digits := str(size)) > _UNBROKEN_DIGITS:
            return f"({self._break.join(textwrap.wrap(digits, 10))})"
        if size.denominator == 1:
            return digits
        return rf"\tfrac{{{size.numerator}}}{{{size.denominator}}}"

    def _multiple(self, size: Q, factor: str) -> str:
        return _side_by_side(self.number(size), factor)


class MathJax(Latex):
    """The LaTeX that MathJax and KaTeX share. They differ on macros in text, so it has none."""

    _break = ""

    def _italic(self, text: str) -> str:
        return rf"\mathit{{{''.join(map(_in_math, text))}}}"


def bracketed(operand: str, looser: str = r"[-+/*^]|\\,|cdot|frac") -> str:
    """In brackets, if a sign that binds more loosely stands outside all brackets and bars."""
    enclosed = r"\([^()]*\)|\{[^{}]*\}|\|[^|]*\||\\lvert((?!\\[lr]vert).)*\\rvert"
    outside, count = operand, int("'" not in operand)  # a quoted name may hold any bracket
    while count:
        outside, count = re.subn(enclosed, "", outside)
    return f"({operand})" if re.search(looser, outside) else operand


def _side_by_side(left: str, right: str) -> str:
    """A product. Without a dot, 3 times 2x would read as 32x."""
    is_number = re.match(r"\{*\d|\\t?frac", right)
    return rf"{left} \cdot {right}" if is_number else rf"{left}\,{right}"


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
