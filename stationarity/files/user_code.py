"""Run a user's functions, and load them from a file, with errors that name the user's line."""

import hashlib
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from solvers.kernel.deadline import Deadline, OutOfTime, require_uninterrupted
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.rational import brief
from stationarity.files import files

_PACKAGES = ("sat2stat", "reductions", "stationarity", "solvers")
_LIBRARIES = (
    *(str(Path(__file__).parents[2] / package / "_")[:-1] for package in _PACKAGES),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    "<frozen",
)
_time_limit = ContextVar[tuple[float, Callable[..., Any]] | None]("time limit", default=None)
_LEAST_SECONDS = 60  # for a script's imports, however short the limit


class UserCodeError(InputError):
    """A user's function raised an exception, or returned something that cannot be used."""


def _is_users(file: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not (is_installed or file.startswith(_LIBRARIES) or file.endswith((".pyx", ".pxd")))


def users_line(error: BaseException, *, or_any: bool = False) -> str:
    """The last line outside libraries that an exception passed, as the start of a message.

    Without such a line it is empty, or with `or_any` the last line below the one that caught it.
    """
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    found = own or (frames[1:] if or_any else [])
    return f"{found[-1].filename}, line {found[-1].lineno}: " if found else ""


def current_line() -> str:
    """The same for the code that is running."""
    places = (
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())
    )
    return next((f"{file}, line {line}: " for file, line in places if _is_users(file)), "")


def library_call(error: BaseException) -> str:
    """The call that the user wrote, if the exception arose in a library below it; else empty."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [i for i, frame in enumerate(frames) if _is_users(frame.filename)]
    below = frames[own[-1] + 1 :] if own else frames
    foreign = [f for f in below if not f.filename.startswith(_LIBRARIES[: len(_PACKAGES)])]
    is_ours = isinstance(error.__cause__ or error, InputError)
    if is_ours and not any("scipy" in Path(frame.filename).parts for frame in foreign):
        return ""  # our own refusal is apt, unless it speaks of SciPy's inner steps
    if own:
        frame = frames[own[-1]]
        line = linecache.getline(frame.filename, frame.lineno or 0).encode()
        end = frame.end_colno if frame.end_lineno == frame.lineno else None
        if call := re.match(r"([\w.]+)\(", line[frame.colno : end].decode()):
            return call[1]
    if not foreign:
        return ""
    return "a library's function" if re.match("_|<|wrap", foreign[0].name) else foreign[0].name


@contextmanager
def blamed() -> Iterator[None]:
    """Turn an exception into one that gives the last line of the user's code that it passed."""
    try:
        yield
    except (OutOfTime, MemoryError, LimitError, UserCodeError):
        raise
    except (Exception, SystemExit) as error:
        require_uninterrupted()
        place, cause = users_line(error), str(error)
        if isinstance(error, SyntaxError) and error.filename:
            place, cause = f"{error.filename}, line {error.lineno}: ", error.msg
        if not place and isinstance(error, InputError):
            raise
        raise UserCodeError(f"{place}{type(error).__name__}: {cause}".removesuffix(": ")) from None
    require_uninterrupted()  # what it returns after catching our exception is not its answer


def script_of(name: str) -> str | None:
    """The file of FILE.py:MEMBER; None for a name of another form."""
    path = name.rpartition(":")[0]
    return path if path.lower().endswith(".py") else None


def script_member(name: str, example: str) -> "tuple[Script, str] | None":
    """The script and the member's name. A file alone is refused, with `example` as a member."""
    if (path := script_of(name)) is not None:
        return Script.read(path), name.rpartition(":")[2]
    if name.lower().endswith(".py"):
        raise InputError(f"{name}: name the function too, as in {name}:{example}")
    return None


@contextmanager
def loading_within(seconds: float | None, enforce: Callable[..., Any]) -> Iterator[None]:
    """Refuse a script that loads for longer. Trusted code cannot itself import `enforce`."""
    token = _time_limit.set((max(seconds, _LEAST_SECONDS), enforce) if seconds else None)
    try:
        yield
    finally:
        _time_limit.reset(token)


@dataclass(frozen=True)
class Script:
    """A Python file with its text, so that it can run on a machine that lacks it."""

    path: str
    folder: str
    source: bytes
    neighbours: tuple[tuple[str, bytes], ...] = ()
    """The modules that it imports from its own folder as it loads, by relative path. One that only
    a function imports does not reach a cluster's workers."""

    @classmethod
    def read(cls, path: str) -> "Script":
        with located(path):
            if b"\0" in (source := files.read_bytes(path)):  # Python's own message names no file
                raise InputError("is not Python source; save it as UTF-8, not UTF-16")
        script = cls(path, str(Path(path).resolve().parent), source)
        return replace(script, neighbours=_executed(script)[1])

    def members(self) -> dict[str, Any]:
        return vars(_executed(self)[0])

    def member(self, name: str) -> Any:
        names = self.members()
        if name not in names:
            own = [
                key
                for key, value in names.items()
                if getattr(getattr(value, "build", value), "__module__", "") == names["__name__"]
            ]
            hint = files.suggestion(name, own) if own else ""
            raise InputError(f"{self.path}: defines no {brief(name)}{hint}")
        return names[name]

    def run(self) -> ModuleType:
        """Run the file as a new module."""
        module = ModuleType(f"_sat2stat_script_{hashlib.sha256(self.source).hexdigest()[:16]}")
        module.__file__ = str(Path(self.folder, Path(self.path).name))
        sys.modules[module.__name__] = module  # dataclasses look their module up

        @blamed()
        def execute() -> None:
            exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))

        if (limit := _time_limit.get()) is None:
            execute()
            return module
        seconds, enforce = limit
        try:
            enforce(execute, Deadline(seconds))
        except OutOfTime:
            raise UserCodeError(
                f"{self.path}: was still loading after {seconds:g} s; raise --timeout (in Python, "
                'timeout=), or put its slow work under `if __name__ == "__main__":`'
            ) from None
        return module

    @contextmanager
    def running(self) -> Iterator[None]:
        """Its folder can be imported from, and what it prints stays out of our results."""
        with _importing_from(self.folder), redirect_stdout(sys.stderr):
            yield


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


@lru_cache(maxsize=32)
def _executed(script: Script) -> tuple[ModuleType, tuple[tuple[str, bytes], ...]]:
    """The script's module, and the files beside it that it imported."""
    before = set(sys.modules)
    with TemporaryDirectory() as copy, script.running(), _importing_from(copy):
        for name, source in script.neighbours:
            Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
            Path(copy, name).write_bytes(source)
        try:
            module = script.run()
            loaded = _neighbours(set(sys.modules) - before, script.folder)
            return module, tuple(
                sorted((str(p), Path(script.folder, p).read_bytes()) for p in loaded.values())
            )
        finally:
            # A worker outlives the job, and the next may bring other files of the same names.
            for folder in (copy, script.folder):
                for name in _neighbours(set(sys.modules) - before, folder):
                    del sys.modules[name]


def _neighbours(modules: set[str], folder: str) -> dict[str, Path]:
    """Those of the modules that were imported from the folder, with their relative paths."""
    found = {}
    for name in modules:
        stem = Path(*name.split("."))
        for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
            is_there = getattr(sys.modules[name], "__file__", None) == str(folder / path)
            if is_there and name.partition(".")[0] not in _PACKAGES:
                found[name] = path
    return found
