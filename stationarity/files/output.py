"""Writing files whole or not at all, and never over an input."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from solvers.kernel.errors import InputError
from stationarity.files.files import PathLike, read_bytes

_MOST_LINKS = 40  # as many as Linux follows
_NAME_IN_PARTIAL = 40  # characters; the whole name must stay within 255 bytes

# Each name in the enclosing `together`; once it is written, with the partial file and its target.
_group = ContextVar[dict[Path, tuple[Path, Path] | None]]("group")


def descriptor_named(path: PathLike) -> int | None:
    """The open descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    name = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder, last = os.path.split(name)
        name = os.path.join(os.path.realpath(folder), last)
        if found := re.fullmatch(
            rf"/(?:dev|proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d{{1,9}})", name
        ):
            return int(found[1])
        if not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    return None


def require_not_input(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output that is an input under any name, or the file behind standard input."""
    if not os.path.isfile(output):
        return
    for source in filter(None, inputs):
        try:
            status = os.stat(sys.stdin.fileno() if os.fspath(source) == "-" else source)
        except OSError:
            continue
        if os.path.samestat(status, os.stat(output)):
            raise InputError(f"{output}: is also an input, and inputs are never overwritten")


def require_side_file(path: PathLike, mark: bytes) -> None:
    """Refuse to replace a file whose name we chose, unless the pattern `mark` shows it is ours."""
    if not os.path.lexists(path):
        return
    if os.path.isfile(path) and not os.path.islink(path):
        with suppress(InputError):
            if not (content := read_bytes(path)) or re.search(mark, content):
                return
    what = "a link" if os.path.islink(path) else "not an earlier output of this command"
    raise InputError(f"{path}: would be overwritten, but is {what}; move it or choose another name")


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Name the file in a failure to write it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextmanager
def together(paths: Iterable[PathLike], stale: Iterable[PathLike] = ()) -> Iterator[None]:
    """Of `paths`, those that the block writes with `whole_file` change at its end: all, or none.

    The `stale` files belong to the old set, and go in the same step.
    """
    group: dict[Path, tuple[Path, Path] | None] = dict.fromkeys(map(Path, paths))
    token = _group.set(group)
    try:
        yield
        moves = list(filter(None, group.values()))
        _exchange(moves, [*(target for _, target in moves), *map(Path, stale)])
    finally:
        _group.reset(token)
        for partial, _ in filter(None, group.values()):
            partial.unlink(missing_ok=True)


def _exchange(moves: list[tuple[Path, Path]], old: list[Path]) -> None:
    """All old files leave before a new one comes, so that even a kill cannot mix two sets."""
    is_single = len(moves) == len(old) == 1  # which one rename replaces
    aside = {p: _hidden(p, "old") for p in old if not is_single and os.path.lexists(p)}
    with ExitStack() as undo:
        for path, hidden in aside.items():
            with writing(path):
                os.replace(path, hidden)
            undo.callback(os.replace, hidden, path)
        for partial, target in moves:
            with writing(target):
                os.replace(partial, target)
            if not is_single:
                undo.callback(target.unlink)
        undo.pop_all()
    for hidden in aside.values():
        hidden.unlink()


def _hidden(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name[:_NAME_IN_PARTIAL]}.{secrets.token_hex(8)}.{suffix}")


@contextmanager
def whole_file(path: PathLike, *, follow_link: bool = True) -> Iterator[IO[bytes]]:
    """A stream whose content appears at `path` only if the block ends without an error.

    Without `follow_link`, a symbolic link is itself replaced, and its target is left alone.
    """
    with writing(path):
        if follow_link and (descriptor := descriptor_named(path)) is not None:
            # Opening the name again would empty a file that the shell opened for appending.
            content = io.BytesIO()
            yield content
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content.getbuffer())
        elif follow_link and os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # a device or a pipe cannot be replaced
                yield stream
        else:
            target = Path(os.path.realpath(path) if follow_link else path)
            with ExitStack() as stack:
                if Path(path) not in _group.get({}):
                    stack.enter_context(together([path]))
                yield stack.enter_context(_partial_file(Path(path), target))


@contextmanager
def _partial_file(name: Path, target: Path) -> Iterator[IO[bytes]]:
    """A hidden file beside the target, which joins the group once it is whole."""
    old = target.stat() if target.exists() and not target.is_symlink() else None
    if old is not None and stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError("it is a folder")
    if old is not None and not os.access(target, os.W_OK):
        raise PermissionError("it is read-only")
    partial, mode = _hidden(target, "partial"), 0o666 if old is None else 0o600
    stream = open(partial, "xb", opener=lambda file, flags: os.open(file, flags, mode))  # noqa: SIM115
    try:
        with stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if old is not None:
            _copy_permissions(old, partial)
        _group.get()[name] = partial, target
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    """As far as we may: only root gives files away, and some file systems have no modes."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def remove_partials(folder: PathLike, names: str) -> None:
    """Remove what a killed `whole_file` left of the files that match the pattern `names`."""
    for partial in Path(folder).glob(f".{names}.{'[0-9a-f]' * 16}.partial"):
        partial.unlink(missing_ok=True)


def write_folder(folder: Path, contents: dict[str, bytes], stale: Iterable[str] = ()) -> None:
    """Write files together, by their names within the folder. A link there is not followed."""
    with together((folder / name for name in contents), (folder / name for name in stale)):
        for name, content in contents.items():
            with writing(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with whole_file(folder / name, follow_link=False) as stream:
                stream.write(content)


def write_text(path: PathLike, text: str, *, follow_link: bool = True) -> None:
    """Write UTF-8 text, compressed if the name ends in .gz, .xz or .bz2."""
    packers: dict[str, Callable[[bytes], bytes]] = {
        ".gz": lambda data: gzip.compress(data, 6, mtime=0),
        ".xz": lzma.compress,
        ".bz2": bz2.compress,
    }
    with whole_file(path, follow_link=follow_link) as stream:
        stream.write(packers.get(Path(path).suffix.lower(), bytes)(text.encode(errors="replace")))


def json_text(document: dict[str, Any]) -> str:
    """JSON with one top-level key a line."""
    lines = (
        f" {json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"
