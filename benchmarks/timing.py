"""CPU seconds, which a busy machine disturbs less than the clock. They include any subprocess."""

import math
import multiprocessing
import pkgutil
import resource
import subprocess
import sys
from functools import cache

import solvers
import stationarity

# A forked child starts with its parent's peak memory, so a small launcher goes between.
_LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "sat2stat", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def timed(function, *arguments, **options):
    started = _spent()
    value = function(*arguments, **options)
    return _spent() - started, value


def timed_command(*arguments):
    """The seconds, output and peak megabytes of a `sat2stat` command, start-up included."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    seconds, printed = timed(subprocess.check_output, command, text=True)
    output, _, kilobytes = printed.rstrip().rpartition("\n")
    return seconds, output, int(kilobytes) / 1024


def timed_apart(limit, function, *arguments):
    """Like `timed`, in a process of its own; inf and None past the limit."""
    receiver, sender = _context().Pipe(duplex=False)
    process = _context().Process(target=_serve, args=(sender, limit, function, arguments))
    process.start()
    sender.close()
    try:
        seconds, value = receiver.recv()
    except EOFError:
        seconds, value = math.inf, None
    process.join()
    assert process.exitcode <= 0, "the tester crashed"
    return (seconds, value) if seconds <= limit else (math.inf, None)


@cache
def _context():
    """Processes start with all our modules loaded."""
    modules = [
        module.name
        for package in (solvers, stationarity)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.race", "sat2stat.checking", *modules])
    return context


def _serve(sender, limit, function, arguments):
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(_spent() + limit),) * 2)
    sender.send(timed(function, *arguments))


def _spent():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
