"""Time a tester by its CPU seconds, in a process of its own, so a busy machine matters little."""

import math
import multiprocessing
import os
import pkgutil
import resource
from functools import cache

import sat2stat
import solvers
import stationarity
from sat2stat.bench.peers import run_peer
from solvers.engines import milp


def cpu_timed(limit, function, *arguments):
    """The CPU seconds, with those of any subprocess, and the value; inf and None past the limit."""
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


def verdict_of(tester, problem):
    if tester == "search":
        return sat2stat.test(problem, timeout=None).verdict
    milp._NONZEROS_IN_PROCESS = math.inf  # so that HiGHS is not charged for starting Python
    return run_peer(tester, problem)


def proof_holds(problem):
    result = sat2stat.test(problem, certificate=True, timeout=None)
    return bool(result.certified and sat2stat.check_certificate(problem, result.certificate))


@cache
def _context():
    """Processes start with all our modules loaded."""
    os.environ["OMP_NUM_THREADS"] = "1"
    modules = [
        module.name
        for package in (solvers, stationarity)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "stationarity.exact.questions", *modules])
    return context


def _serve(sender, limit, function, arguments):
    started = _spent()
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(started + limit),) * 2)
    value = function(*arguments)
    sender.send((_spent() - started, value))


def _spent():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
