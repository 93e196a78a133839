"""Run the command line in a process of its own, without paying for Python's start each time.

The process is forked from a server that has loaded other people's libraries and nothing of ours.
So each command still makes its own imports, and has its own streams, limits and exit code.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_LIBRARIES = "flint gmpy2 highspy networkx numpy psutil pysat.solvers pytest scipy.optimize typer"
_HUNG_SECONDS = 600
_STREAMS = ("stdin", "stdout", "stderr")

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_LIBRARIES.split())


def run_forked(arguments, stdin=""):
    """What `subprocess.run` would give for the command with these arguments."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in _STREAMS]
        for path, text in zip(paths, (stdin, "", ""), strict=True):
            path.write_text(text)
        process = _context.Process(target=_command, args=(arguments, paths, dict(os.environ)))
        process.start()
        try:
            process.join(_HUNG_SECONDS)
            assert process.exitcode is not None, f"{arguments} hangs"
        finally:
            process.kill()
        output = (path.read_text() for path in paths[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _command(arguments, paths, environment):
    for number, path in enumerate(paths):
        os.dup2(os.open(path, os.O_WRONLY if number else os.O_RDONLY), number)
    sys.stdin = open(0)  # noqa: SIM115  (multiprocessing has replaced it)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["sat2stat", *arguments]
    from sat2stat.cli import main

    main()
