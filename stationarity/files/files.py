"""Reading users' files within limits: bytes, text and JSON."""

import bz2
import difflib
import gzip
import io
import json
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

from solvers.kernel import limits
from solvers.kernel.errors import InputError, LimitError
from solvers.kernel.rational import brief, rational

PathLike: TypeAlias = str | os.PathLike[str]

_CODECS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_MAGIC = {b"\x1f\x8b": ".gz", b"\xfd7zXZ\x00": ".xz", b"BZh": ".bz2"}


def read_bytes(path: PathLike, limit: int | None = None) -> bytes:
    """A file's content, or standard input's for "-". Compression is recognised by content."""
    limit = limit or limits.FILE_BYTES
    try:
        if os.fspath(path) == "-":
            data = _read_within(sys.stdin.buffer, limit)
        else:
            with open(path, "rb") as stream:
                data = _read_within(stream, limit)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    for magic, suffix in _MAGIC.items():
        if data.startswith(magic):
            try:
                with _CODECS[suffix](io.BytesIO(data)) as stream:
                    return _read_within(stream, limit)
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                raise InputError(f"damaged or truncated {suffix} archive ({error})") from None
    return data


def files_in(path: PathLike, suffixes: Sequence[str]) -> list[str]:
    """The matching files below a folder, compressed or not; or the path itself if it is none.

    Linked folders are followed, and each folder is visited once.
    """
    if os.fspath(path) == "-" or not os.path.isdir(path):
        return [os.fspath(path)]
    endings = tuple(suffix + packed for suffix in suffixes for packed in ("", *_CODECS))
    found: list[str] = []
    root = Path(path).resolve()
    seen = {root, *root.parents}
    # A folder that cannot be listed is returned, so that reading it reports the cause.
    walk = os.walk(Path(path), onerror=lambda error: found.append(error.filename), followlinks=True)
    for folder, inner, names in walk:
        for name in sorted(inner):
            real = Path(folder, name).resolve()
            if real in seen or (Path(folder, name).is_symlink() and real.is_relative_to(root)):
                inner.remove(name)
            else:
                seen.add(real)
        inner.sort()
        found += [
            str(Path(folder, name))
            for name in names
            # macOS leaves a binary "._name" beside each file on foreign disks.
            if name.lower().endswith(endings) and not name.startswith("._")
        ]
    if not found:
        raise InputError(
            f"{path}: the folder holds no {' or '.join('*' + s for s in suffixes)} file"
        )
    return sorted(found)


def leading_bytes(path: PathLike, count: int = 16) -> bytes:
    """The start of a regular file, to tell its format; nothing for a pipe or a missing file."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb") as stream:
            return stream.read(count)
    except OSError:
        return b""


def is_archive(path: PathLike) -> bool:
    return leading_bytes(path).startswith(b"PK")


def _read_within(stream: IO[bytes], limit: int) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(1 << 22):
        content.write(chunk)
        if content.tell() > limit:
            raise LimitError(f"holds more than the limit of {limit:,} bytes")
    return content.getvalue()


def decode_text(data: bytes) -> str:
    """UTF-8, with or without its byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line}: the encoding is not UTF-8; save it as UTF-8, not UTF-16 or Windows-1252"
        ) from None


def wants_binary_floats(floats: str) -> bool:
    if floats not in ("decimal", "binary"):
        raise InputError(f"floats must be 'decimal' or 'binary', not {brief(floats)}")
    return floats == "binary"


def parse_json(data: bytes, *, binary_floats: bool = False) -> Any:
    """JSON in which a decimal stays the text that it spells, unless `binary_floats` is set."""
    text = decode_text(data)
    if not text.strip():
        raise InputError("the file is empty")
    options: dict[str, Any] = {
        "parse_float": float if binary_floats else str,
        "object_pairs_hook": _without_repeats,
    }
    try:
        try:
            return json.loads(text, **options)
        except (json.JSONDecodeError, InputError):
            raise
        except ValueError:  # Python's own parser stops at 4,300 digits
            return json.loads(text, parse_int=lambda digits: int(rational(digits)), **options)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError("not usable JSON: it is nested too deeply") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    if len(document) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InputError(f"the key {brief(key)} appears twice")
            seen.add(key)
    return document


def require_keys(
    document: object, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, Any]:
    """A JSON object with the required keys and no unknown one, which may be a typo."""
    if not isinstance(document, dict):
        raise InputError(f"expected an object, found {brief(document)}")
    for key in document:
        if key not in required and key not in optional:
            raise InputError(f"unknown key {brief(key)}{suggestion(key, [*required, *optional])}")
    for key in required:
        if key not in document:
            raise InputError(f"the key {key!r} is missing")
    return document


def suggestion(word: object, known: Collection[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word)[:40].lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else f"; use {', '.join(known)}"


def require_version(version: object, newest: int, what: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"version: expected a positive integer, found {brief(version)}")
    if version > newest:
        raise InputError(
            f"this is {what} version {brief(version)}, and this sat2stat reads up to "
            f"version {newest}; upgrade sat2stat"
        )


def is_compressed_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _CODECS
