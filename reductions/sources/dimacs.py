"""DIMACS CNF files, as people really save them. `docs/formats.md` gives the rules."""

import codecs
import os
import re
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from reductions.sources.cnf import Cnf
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.integers import Indices, largest
from solvers.kernel.lists import Lists
from solvers.kernel.rational import brief
from stationarity.files import files, output
from stationarity.files.files import PathLike

# Blanks other than the space: ASCII controls, then Unicode spaces and marks in UTF-8.
_PLAIN_BLANKS = bytes.maketrans(b"\r\t\v\f\x1a", b"\n    ")
_WIDE_BLANKS = re.compile(rb"\xc2\xa0|\xe2\x80[\x80-\x8b\xaf]|\xe3\x80\x80|\xef\xbb\xbf")
_COMMENT = re.compile(rb"c(?:(?<=\nc)|(?<= c)(?![^ \n]))[^\n]*")
_INDENT = re.compile(rb"\n +(?=[cp%])")
_HEADER = re.compile(rb"\np[^\n]*")
_OPEN_LINE = re.compile(rb"(?:[1-9]|[0-9]0) *+(?:\n|\Z)")
_BAD_TOKEN = re.compile(rb"[^-+0-9 \n]|[-+](?:(?![0-9])|(?<=[^ \n].))|[1-9][0-9]{17}")
_SHAPES = bytes.maketrans(b"123456789+\n", b"000000000- ")  # of digits, signs and blanks
_GRAPH = "this is a graph, not CNF; say what to ask of it, as in --from max-cut"
_WEIGHTS = "so this may be WCNF (weighted MaxSAT) with a weight before each clause"
_NOT_CNF = {
    rb"\xff\xfe|\xfe\xff|.?\0.\0": "this is UTF-16 or binary; save it as ASCII or UTF-8",
    rb"p +(edges?|col)\b|e +[0-9]+ +[1-9][0-9]* *(\n|$)": _GRAPH,
    rb"<": "this is an HTML or XML page, not CNF",
    rb"version https://git-lfs": "this is a Git LFS pointer, not CNF; run `git lfs pull`",
    rb"p +wcnf\b|h ": "this is WCNF (weighted MaxSAT), not CNF",
    rb"[aer] +[-0-9]": "this is a QDIMACS quantifier line; only plain CNF is read",
    rb"x *[-0-9]": "this is an XOR line; only plain CNF is read",
    rb"PK\x03\x04": "this is a zip archive; unpack it first",
}


def read_dimacs(path: PathLike, *, ignore_header: bool = False) -> Cnf:
    """Read a formula from a DIMACS file.

    Parameters
    ----------
    path : path
        The file, compressed or not, or "-" for standard input.
    ignore_header : bool
        Read a file with fewer clauses than its header declares, which may be truncated.

    Returns
    -------
    Cnf
        Its `warnings` say what had to be assumed.

    Raises
    ------
    InputError
        If the file is no plain CNF. The message gives the line and the cause.

    Examples
    --------
    >>> from sat2stat import read_dimacs
    >>> with open("small.cnf", "w") as file:
    ...     for line in ("p cnf 2 2", "1 -2 0", "2 0"):
    ...         print(line, file=file)
    >>> read_dimacs("small.cnf").clauses
    ((1, -2), (2,))
    """
    with located(path):
        return parse_dimacs(files.read_bytes(path), ignore_header=ignore_header)


def as_cnf(formula: Any) -> Cnf:
    """The formula of a `Cnf`, a DIMACS file, a list of clauses or a PySAT `CNF`."""
    if isinstance(formula, Cnf):
        return formula
    if isinstance(formula, str | os.PathLike):
        return read_dimacs(formula)
    if hasattr(formula, "soft") or getattr(formula, "atmosts", None):
        raise InputError("weights and cardinality constraints are not read; pass plain clauses")
    return Cnf(getattr(formula, "clauses", formula), getattr(formula, "nv", None))


def parse_dimacs(data: bytes, *, ignore_header: bool = False) -> Cnf:
    if data[257:262] == b"ustar":
        raise InputError("this is a tar archive; unpack it first")
    # A leading line end lets every line be found the same way, and numbers the lines from 1.
    text = b"\n" + data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").translate(
        _PLAIN_BLANKS
    )
    if not text.isascii():
        text = _WIDE_BLANKS.sub(b" ", text)
    text = _COMMENT.sub(b"", _INDENT.sub(b"\n", text))
    if text.isspace():
        raise InputError("the file is empty" + (", apart from comments" if data.strip() else ""))
    header, repeated, text = _take_header(text)
    numbers = _numbers(text := _without_trailer(text))
    if header is None and (open_line := _OPEN_LINE.search(text)):
        cause = "there is no 'p cnf' header, and the line does not end in 0, so this may be a graph"
        _refuse(text, open_line.start(), f"{cause} or a table; if it is CNF, add the header")
    del text

    ends = np.flatnonzero(numbers == 0)
    items = numbers[numbers != 0]
    starts = np.append(0, ends - np.arange(len(ends)))
    warnings = []
    if len(numbers) and numbers[-1]:
        starts = np.append(starts, len(items))
        warnings.append("the last clause has no final 0")
    clauses, used = Lists(starts, items), largest(items)
    firsts = items[starts[:-1][np.diff(starts) > 0]]
    may_be_weighted = len(firsts) > 0 and (firsts > 0).all()
    if header is None:
        if may_be_weighted:
            raise InputError(
                f"there is no 'p cnf' header, and every clause starts with a positive number, "
                f"{_WEIGHTS}; if it is CNF, add the header"
            )
        return Cnf(clauses, used, ["there is no 'p cnf' header", *warnings])

    line, variables, declared = header
    if len(clauses) == declared + 1 and not clauses[-1]:
        clauses = Lists(starts[:-1], items)
        warnings.append("a surplus 0 after the last declared clause was dropped")
    if repeated and len(clauses) != declared:
        raise InputError(f"line {repeated}: a second header; were two files joined?")
    if len(clauses) != declared:
        mismatch = f"the header declares {declared} clauses, but there are {len(clauses)}"
        if len(clauses) < declared and not ignore_header:
            raise InputError(
                f"line {line}: {mismatch}: fewer clauses than declared, so the file may be "
                "truncated or lack terminating zeros (--ignore-header reads it as it is)"
            )
        warnings.append(mismatch)
    if used > variables:
        if may_be_weighted and (firsts > variables).sum() == (np.abs(items) > variables).sum():
            raise InputError(
                f"line {line}: the header declares {variables} variables, and only the first "
                f"numbers of clauses are larger, {_WEIGHTS}; if it is CNF, correct the header"
            )
        warnings.append(f"the header declares {variables} variables, but variable {used} occurs")
    return Cnf(clauses, max(used, variables), warnings)


def _take_header(text: bytes) -> tuple[tuple[int, int, int] | None, int, bytes]:
    """The header's line, variables and clauses; the line where it is repeated among the clauses,
    or 0; and the text without it. Sampling benchmarks repeat it after their `c ind` lines.
    """
    found = _HEADER.search(text)
    if found is None:
        return None, 0, text
    start = found.start() + 1
    if not text[:start].isspace():
        _numbers(text[:start])
        _refuse(text, start, "the header comes after the first clause")
    counts = re.fullmatch(rb"\np +(?i:cnf) +([0-9]{1,18}) +([0-9]{1,18}) *", found[0])
    if counts is None:
        _refuse(text, start, "expected the header 'p cnf VARIABLES CLAUSES'")
    repeated, body = 0, re.compile(rb"\n *[-+0-9]").search(text, found.end())
    for second in _HEADER.finditer(text, found.end()):
        if second[0].split() != found[0].split():
            _refuse(text, second.start() + 1, "a second header; were two files joined?")
        if not repeated and body and body.start() < second.start():
            repeated = text.count(b"\n", 0, second.end())
    line = text.count(b"\n", 0, start)
    with located(f"line {line}"):
        limits.require_within(int(counts[1]), limits.VARIABLES, "variables")
    return (line, int(counts[1]), int(counts[2])), repeated, _HEADER.sub(b"\n", text)


def _without_trailer(text: bytes) -> bytes:
    """SATLIB files end in a line "%" and a line "0"."""
    body, _, trailer = text.partition(b"\n%")
    if trailer.strip() not in (b"", b"0"):
        _numbers(body)
        _refuse(text, len(body) + 1, "there is more text after the '%' that ends the formula")
    return body


def _numbers(text: bytes) -> Indices:
    """Of a text that starts with a line end."""
    tokens, is_plain = _tokens(text)
    limits.require_within(tokens, limits.LITERALS, "literals and zeros")
    if not is_plain and (bad := _BAD_TOKEN.search(text)):
        start = max(text.rfind(blank, 0, bad.start()) for blank in (b" ", b"\n")) + 1
        token = text[start : start + 60].split()[0]
        shown = brief(token.decode(errors="replace"))
        too_long = re.fullmatch(rb"[-+]?[0-9]+", token)
        _refuse(text, start, f"{shown} is {'too large' if too_long else 'not an integer'}")
    return np.fromstring(text, np.int64, sep=" ") if tokens else np.zeros(0, np.int64)


def _tokens(text: bytes) -> tuple[int, bool]:
    """How many numbers there are, and whether there is surely no bad token.

    The pattern for a bad token takes ten times as long, so it only looks at what fails here.
    """
    shape = text.translate(_SHAPES)
    signed = shape.count(b" -0")
    is_odd = shape.translate(None, b"0 ") != b"-" * signed or b"0" * 18 in shape
    return shape.count(b" 0") + signed, not is_odd


def _refuse(text: bytes, position: int, cause: str) -> NoReturn:
    start = text.rfind(b"\n", 0, position) + 1
    line = text[start : start + 200].lstrip(b" ")
    cause = next((why for pattern, why in _NOT_CNF.items() if re.match(pattern, line)), cause)
    number = text.count(b"\n", 0, position)
    raise InputError(f"line {number}: {cause}")


def dimacs_text(cnf: Cnf, comments: Iterable[str] = ()) -> str:
    lines = [f"c {line}" for comment in comments for line in comment.splitlines()]
    lines.append(f"p cnf {cnf.variables} {len(cnf.lists)}")
    lines.extend(" ".join(map(str, (*clause, 0))) for clause in cnf.lists)
    return "\n".join(lines) + "\n"


def write_dimacs(cnf: Cnf, path: PathLike, *, comments: Iterable[str] = ()) -> None:
    """Write a formula, compressed if the name ends in .gz, .xz or .bz2.

    Parameters
    ----------
    cnf : Cnf
        The formula. A list of clauses or a PySAT `CNF` also does.
    path : path
        The file to write.
    comments : iterable of str
        Lines to put above the header.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If `cnf` is no formula.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sat2stat import Cnf, write_dimacs
    >>> write_dimacs(Cnf([[1, -2]]), "small.cnf", comments=["one clause"])
    >>> Path("small.cnf").read_text().splitlines()
    ['c one clause', 'p cnf 2 1', '1 -2 0']
    """
    output.write_text(path, dimacs_text(as_cnf(cnf), comments))
