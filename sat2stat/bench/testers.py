"""Who takes part: built-in testers, Python functions, and commands named in a TOML file."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Number
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType
from typing import Any

from sat2stat.bench.builtin import BUILTIN
from sat2stat.bench.child import PICKLED
from sat2stat.bench.peers import ALL_PEERS, find_program, program_of
from sat2stat.exporters import FORMATS
from solvers.kernel.errors import InputError, import_extra, located
from stationarity.files import files
from stationarity.files.arrays import as_list

_CHILD = ("{python}", "-m", "sat2stat.bench.child")
LONGEST_VERSION = 120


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
    attachments: dict[str, bytes] = field(default_factory=dict, repr=False)
    version: str = ""
    version_command: tuple[str, ...] = ()
    version_needs: tuple[str, ...] = ()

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
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
            Path(folder, name).chmod(0o700)

    def filled(self, words: Iterable[str], folder: str, **values: str) -> list[str]:
        values |= {"python": sys.executable, "here": self.home or folder}
        return [re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), word) for word in words]

    def packed(self) -> "Tester":
        """The same tester, for a machine that does not see our files."""
        contents = {
            name: Path(self.home or ".", name).read_bytes()
            for name in self.needs + self.version_needs
        }
        return replace(self, home=None, attachments=self.attachments | contents)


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
            home = path.resolve().parent
            testers.append(_versioned(_from_table(name, table, home), table, home))
    return testers


def _versioned(tester: Tester, table: dict[str, Any], home: Path) -> Tester:
    if "version" in table and "version_command" in table:
        raise InputError("expected either a version or a version_command")
    if "version_command" in table:
        words, local = _words(table, "version_command", home)
        root = tester.home or str(home)
        places = {f"{{here}}/{word}": os.path.relpath(home / word, root) for word in local}
        command = tuple(f"{{here}}/{places[word]}" if word in places else word for word in words)
        return replace(
            tester,
            home=root,
            version_command=command,
            version_needs=tuple(filter(_stays_inside, places.values())),
        )
    if "version" not in table:
        return tester
    version = table["version"]
    if not isinstance(version, str) or not 0 < len(version.strip()) <= LONGEST_VERSION:
        raise InputError('version: expected a short text in quotes, such as "1.10"')
    return replace(tester, version=version.strip())


def _from_table(name: str, table: Any, home: Path) -> Tester:
    files.require_keys(
        table, [], ["command", "callable", "format", "files", "version", "version_command"]
    )
    if ("command" in table) == ("callable" in table):
        raise InputError("expected either a command or a callable")
    extra = tuple(map(str, as_list(table.get("files", []), "files")))
    for item in extra:
        if not (home / item).is_file() or not _stays_inside(item):
            raise InputError(f"files: {item} is not a file in or below {home}")
    if "callable" in table:
        tester = _python(name, str(table["callable"]), home)
        root = Path(tester.home or home)
        return replace(
            tester,
            home=str(root),
            needs=(*tester.needs, *(os.path.relpath(home / f, root) for f in extra)),
        )
    if (suffix := str(table.get("format", "json")).lower().lstrip(".")) not in ("json", *FORMATS):
        raise InputError(f"format: expected json or one of {', '.join(FORMATS)}")
    command, local = _words(table, "command", home)
    if not any("{problem}" in word for word in command):
        command.append("{problem}")
    return Tester(name, tuple(command), suffix, str(home), (*filter(_stays_inside, local), *extra))


def _words(table: dict[str, Any], key: str, home: Path) -> tuple[list[str], list[str]]:
    """A command's words, and the files beside the TOML file that it names."""
    try:
        words = shlex.split(table[key]) if isinstance(table[key], str) else table[key]
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    words = [str(word).removeprefix("{here}/") for word in as_list(words, key)]
    local = [word for word in words if os.path.isfile(home / word) and not os.path.isabs(word)]
    if not words or not (words[0] in ("{python}", *local) or shutil.which(words[0])):
        raise InputError(f"{key}: the program {words[0] if words else ''!r} was not found")
    return [f"{{here}}/{word}" if word in local else word for word in words], local


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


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
