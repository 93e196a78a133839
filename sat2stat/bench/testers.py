"""Who takes part: built-in testers, Python functions, and commands named in a TOML file.

Results files hold the digests that are made here, so what these cover must not change. They do not
cover the libraries that a tester loads.
"""

import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Number
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType
from typing import Any

import sat2stat
from reductions.validation.checkpoint import with_imports
from sat2stat.bench.builtin import ALL_PEERS, BUILTIN, find_program, program_of
from sat2stat.bench.child import PICKLED
from sat2stat.bench.results import IMPORTS
from sat2stat.exporters import FORMATS
from solvers.engines import ENGINES
from solvers.kernel.errors import InputError, import_extra, located
from stationarity.files import files
from stationarity.files.arrays import as_list

_CHILD = ("{python}", "-m", "sat2stat.bench.child")
_LONGEST_VERSION = 120
_PATIENCE_SECONDS = 20  # for a program to print its version, on a busy machine


@dataclass(frozen=True)
class Tester:
    """A command in which {problem}, {notion}, {eps}, {timeout}, {python} and {here} are filled in.

    {solution} is a file for the tester to write, which is read like its output.
    {here} is the folder of the files that the tester needs: `home` on this machine, and on
    another the run's own folder, into which `attachments` are written.
    """

    name: str
    command: tuple[str, ...]
    format: str = "json"
    home: str | None = None
    needs: tuple[str, ...] = ()
    attachments: dict[str, bytes] = field(default_factory=dict, repr=False, hash=False)
    version: str = ""
    version_command: tuple[str, ...] = ()
    version_needs: tuple[str, ...] = ()
    depth: int = 0
    """How far {here} lies below a run's folder, so that a needed `../data` stays within that."""

    def here(self, folder: str) -> str:
        return self.home or os.path.join(folder, *["tester"] * self.depth)

    @property
    def is_python(self) -> bool:
        return self.command[: len(_CHILD)] == _CHILD

    def definition(self) -> str:
        """A digest that changes when the command or one of its files does."""
        digest = hashlib.sha256(repr((self.command, self.format)).encode())
        for name in self.needs:
            digest.update(Path(self.home or ".", name).read_bytes())
        return digest.hexdigest()[:12]

    def unpack(self, folder: str) -> None:
        for name, content in self.attachments.items():
            (path := Path(self.here(folder), name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o700)

    def filled(self, words: Iterable[str], folder: str, **values: str) -> list[str]:
        values |= {"python": sys.executable, "here": self.here(folder)}
        return [re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), word) for word in words]

    def packed(self) -> "Tester":
        """The same tester, for a machine that does not see our files."""
        names = self.needs + self.version_needs
        contents = {name: Path(self.home or ".", name).read_bytes() for name in names}
        depth = max((Path(name).parts.count("..") for name in names), default=0)
        return replace(self, home=None, depth=depth, attachments=self.attachments | contents)


def testers_from(requests: Iterable[Any] | Mapping[str, Any] | str) -> list[Tester]:
    """Each request is a built-in name, a TOML file, "file.py:function", or a function."""
    listed = requests.split(",") if isinstance(requests, str) else requests
    pairs = listed.items() if isinstance(listed, Mapping) else ((None, item) for item in listed)
    testers = [tester for name, request in pairs for tester in _resolve(name, request)]
    names = [tester.name for tester in testers]
    if not names or len(set(names)) < len(names):
        raise InputError(f"expected testers with different names, found {names}")
    return testers


def _resolve(name: str | None, request: Any) -> list[Tester]:
    if callable(request):
        return [_pickled(name or getattr(request, "__name__", "callable"), request)]
    text = os.fspath(request).strip()
    if text in BUILTIN:
        if text in ALL_PEERS and text != "highs":
            find_program(program_of(text))
        return [_python(name or text, text, Path())]
    if text.lower().endswith(".toml"):
        with located(text):
            return _from_toml(Path(text))
    if ":" in text:
        return [_python(name or text.rpartition(":")[2], text, Path())]
    if text.endswith(".py"):
        raise InputError(f"{text}: name the function too, as in {text}:test")
    raise InputError(f"unknown tester {text!r}{files.suggestion(text, BUILTIN)}")


def _python(name: str, reference: str, home: Path) -> Tester:
    place, _, function = reference.rpartition(":")
    if place and not place.endswith(".py") and (home / f"{place}.py").is_file():
        place += ".py"
    arguments = ("{problem}", "{notion}", "{eps}")
    if not place.endswith(".py"):
        return Tester(name, (*_CHILD, reference, *arguments))
    if not (script := home / place).is_file():
        raise InputError(f"{script}: there is no such file")
    command = (*_CHILD, f"{{here}}/{script.name}:{function}", *arguments)
    return Tester(name, command, home=str(script.resolve().parent), needs=(script.name,))


def _pickled(name: str, function: Callable[..., Any]) -> Tester:
    cloudpickle = import_extra("cloudpickle", "bench")
    # A run starts in an empty folder, where the user's own module could not be imported.
    module = sys.modules.get(getattr(function, "__module__", ""))
    is_users = module is not None and "site-packages" not in str(getattr(module, "__file__", ""))
    if is_users:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = cloudpickle.dumps(function)
    except (TypeError, PicklingError) as error:
        raise InputError(f"the tester {name} cannot be sent to its own process: {error}") from None
    finally:
        if is_users:
            cloudpickle.unregister_pickle_by_value(module)
    return replace(
        _python(name, PICKLED, Path()),
        attachments={PICKLED: content},
        version=f"digest {fingerprint(function)}",
    )


def _from_toml(path: Path) -> list[Tester]:
    try:
        document = tomllib.loads(files.decode_text(files.read_bytes(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    files.require_version(document.get("version", 1), 1, "tester format")
    tables = files.require_keys(document, ["testers"], ["version"])["testers"]
    if not isinstance(tables, dict):
        raise InputError("expected tables such as [testers.mine]")
    testers = []
    for name, table in tables.items():
        with located(f"testers.{name}"):
            testers.append(_from_table(name, table, path.resolve().parent))
    return testers


def _from_table(name: str, table: Any, home: Path) -> Tester:
    keys = ["command", "callable", "format", "files", "version", "version_command"]
    files.require_keys(table, [], keys)
    if ("command" in table) == ("callable" in table):
        raise InputError("expected either a command or a callable")
    if "version" in table and "version_command" in table:
        raise InputError("expected either a version or a version_command")
    version = table.get("version", "")
    is_short = isinstance(version, str) and 0 < len(version.strip()) <= _LONGEST_VERSION
    if "version" in table and not is_short:
        raise InputError('version: expected a short text in quotes, such as "1.10"')
    if (suffix := str(table.get("format", "json")).lower().lstrip(".")) not in ("json", *FORMATS):
        raise InputError(f"format: expected json or one of {', '.join(FORMATS)}")
    if "callable" in table:
        tester = _python(name, str(table["callable"]), home)
    else:
        command, needs = _words(table, "command", home, home)
        is_told = any("{problem}" in word for word in command)
        tester = Tester(name, command if is_told else (*command, "{problem}"), suffix, needs=needs)
    here, needs = Path(tester.home or home), tester.needs
    for item in map(str, as_list(table.get("files", []), "files")):
        if not (home / item).is_file() or not _stays_inside(item):
            raise InputError(f"files: {item} is not a file in or below {home}")
        needs += (os.path.relpath(home / item, here),)
    if "version_command" in table:
        command, used = _words(table, "version_command", home, here)
        tester = replace(tester, version_command=command, version_needs=used)
    return replace(tester, home=str(here), needs=needs, version=version.strip())


def _words(table: Any, key: str, home: Path, here: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A command's words, and the files beside the TOML file that it names, as seen from `here`."""
    try:
        words = shlex.split(table[key]) if isinstance(table[key], str) else table[key]
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    words = [str(word).removeprefix("{here}/") for word in as_list(words, key)]
    local = [word for word in words if os.path.isfile(home / word) and not os.path.isabs(word)]
    if not words or not (words[0] in ("{python}", *local) or shutil.which(words[0])):
        raise InputError(f"{key}: the program {words[0] if words else ''!r} was not found")
    places = {word: word if here == home else os.path.relpath(home / word, here) for word in local}
    command = tuple(f"{{here}}/{places[word]}" if word in local else word for word in words)
    return command, tuple(filter(_stays_inside, (places[word] for word in local)))


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


@cache
def version_of(tester: Tester, campaign: str) -> str:
    """As it is installed on this machine. A worker looks it up anew for each campaign."""
    if tester.version:
        return tester.version
    reference = tester.command[3] if tester.is_python else ""
    if reference in BUILTIN and not tester.version_command:
        return _builtin_version(reference)
    with tempfile.TemporaryDirectory() as folder:
        tester.unpack(folder)
        if tester.version_command:
            return _printed(tester.name, tester.filled(tester.version_command, folder), folder)
        words = tester.filled(tester.command, folder)
        paths = [Path(tester.here(folder), name) for name in tester.needs]
        paths += [Path(word) for word in words[1:] if os.path.isabs(word) and os.path.isfile(word)]
        scripts = {path: path.read_bytes() for path in paths if path.suffix == ".py"}
        texts = {t for path, text in scripts.items() for t in with_imports([text], path.parent)}
        beside = b"\0".join(sorted(texts - {*scripts.values()}))
        imports = IMPORTS + hashlib.sha256(beside).hexdigest()[:12] if beside else ""
        if tester.command[0] != "{python}":
            paths.insert(0, Path(shutil.which(words[0]) or words[0]))
        elif not tester.is_python and "-m" in words[:-1]:
            paths += _sources(words[words.index("-m") + 1])
        elif reference not in ("", PICKLED) and not reference.startswith("{here}"):
            paths += _sources(reference.partition(":")[0])
        return f"digest {_digest(paths)}{imports}"


def _builtin_version(name: str) -> str:
    ours = f"sat2stat {sat2stat.__version__}"
    if name in ENGINES:  # a checkout can change while its number stays
        ours += f" (code {_digest([*_sources('solvers'), *_sources('stationarity')])})"
    if name in ("highs", "milp"):
        return f"HiGHS {importlib.metadata.version('highspy')}, {ours}"
    if name in ALL_PEERS:
        return f"{_printed(name, [find_program(program_of(name)), '--version'], None)}, {ours}"
    return ours


def _printed(name: str, command: list[str], folder: str | None) -> str:
    """The first line of the command's output that holds a digit, or else its first line."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise InputError(f"the tester {name} did not give its version: {error}") from None
    lines = (done.stdout.strip() or done.stderr.strip()).decode(errors="replace").splitlines()
    if not lines:
        raise InputError(f"the tester {name} did not give its version: {command} printed nothing")
    line = next((line for line in lines if re.search(r"\d", line)), lines[0])
    return " ".join(line.split())[:_LONGEST_VERSION]


def _sources(module: str) -> list[Path]:
    """The files of the package that holds a module, found without importing it."""
    package = module.partition(".")[0]
    if not package or (spec := importlib.util.find_spec(package)) is None:
        return []
    folders = spec.submodule_search_locations or []
    found = [p for f in folders for p in Path(f).rglob("*") if p.suffix in (".py", ".so")]
    return sorted(found) or [Path(spec.origin or "")]


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        if path.is_file() and os.access(path, os.R_OK):
            with open(path, "rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:12]


def fingerprint(function: Any) -> str:
    """A digest that is the same in every process, which a pickle is not.

    It covers the code, the settings, and the functions and constants of its module that it uses.
    """
    module = getattr(getattr(function, "func", function), "__module__", None)
    parts = "\n".join(_parts(function, module, {}))
    return hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:12]


def _parts(value: Any, module: str | None, seen: dict[int, Any]) -> Iterator[str]:
    if value is None or isinstance(value, Number | str | bytes):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(part for item in value for part in _parts(item, module, seen))
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that its id is not used again
        yield getattr(value, "__name__", type(value).__name__)
        for member in _members(value, module):
            yield from _parts(member, module, seen)


def _members(value: Any, module: str | None) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if getattr(value, "__module__", "") != module:
        return []
    if not isinstance(value, FunctionType):
        methods = [v for v in vars(type(value)).values() if isinstance(v, FunctionType)]
        return [*getattr(value, "__dict__", {}).items(), *methods]
    members = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items()]
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            members.append(cell.cell_contents)
    return members + [value.__globals__.get(name) for name in value.__code__.co_names]
