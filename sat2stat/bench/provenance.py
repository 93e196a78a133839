"""What produced a run: the tester's version and the machine."""

import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psutil

import sat2stat
from sat2stat.bench.builtin import BUILTIN
from sat2stat.bench.child import PICKLED
from sat2stat.bench.peers import ALL_PEERS, find_program, program_of
from sat2stat.bench.testers import LONGEST_VERSION, Tester
from solvers.engines import ENGINES
from solvers.kernel.errors import InputError

_PATIENCE_SECONDS = 20  # for a program to print its version, on a busy machine


@cache
def this_machine() -> str:
    """The host's name, a colon, and its hardware."""
    described = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", described.read_text() if described.exists() else "")
    processor = " ".join((model[1] if model else platform.machine()).split())
    gigabytes = psutil.virtual_memory().total / 2**30
    return (
        f"{platform.node()}: {processor}, {os.cpu_count()} logical cores, {gigabytes:.0f} GB, "
        f"{platform.system()}"
    )


def version_of(tester: Tester) -> str:
    """The version of the tester as it is installed on this machine."""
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
        paths = [Path(tester.home or folder, name) for name in tester.needs]
        paths += [Path(word) for word in words[1:] if os.path.isabs(word) and os.path.isfile(word)]
        if tester.command[0] != "{python}":
            return f"digest {_digest([Path(shutil.which(words[0]) or words[0]), *paths])}"
        if not tester.is_python and "-m" in words[:-1]:
            paths += _sources(words[words.index("-m") + 1])
        elif reference not in ("", PICKLED) and not reference.startswith("{here}"):
            paths += _sources(reference.partition(":")[0])
        return f"digest {_digest(paths)}"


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
    return " ".join(line.split())[:LONGEST_VERSION]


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
