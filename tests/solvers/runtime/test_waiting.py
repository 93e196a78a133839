"""A time limit covers code that waits, on any thread, and leaves no program behind."""

import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import sat2stat
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.runtime import watchdog
from solvers.runtime.watchdog import enforce, interruptible
from solvers.runtime.workers import pool_of

LONG = 40
SHELL = f"sleep {LONG} & echo $! > pid; wait"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "_PATIENCE_SECONDS", 0.05)


def receive():
    first, second = socket.socketpair()
    with first, second:
        first.recv(1)


def retry():
    for _ in range(LONG):
        with suppress(Exception):
            time.sleep(1)


def on_a_thread(job):
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(job).result()


def has_ended(number):
    with suppress(psutil.NoSuchProcess):
        return any(
            psutil.Process(number).status() == psutil.STATUS_ZOMBIE or time.sleep(0.01)
            for _ in range(500)
        )
    return True


@pytest.mark.parametrize("place", [lambda job: job(), on_a_thread], ids=["main", "thread"])
@pytest.mark.parametrize(
    "wait", [lambda: time.sleep(LONG), lambda: threading.Event().wait(LONG), receive, retry]
)
def test_a_wait_is_cut_short(wait, place):
    finished = []
    with pytest.raises(OutOfTime):
        place(lambda: enforce(lambda: finished.append(wait()), Deadline(0.01)))
    assert not finished


@pytest.mark.parametrize("start", [os.system, lambda line: subprocess.call(line, shell=True)])
def test_only_the_programs_of_the_work_are_killed(start):
    with subprocess.Popen(["sleep", str(LONG)]) as earlier:
        with pytest.raises(OutOfTime):
            enforce(lambda: start(SHELL), Deadline(0.4))
        assert earlier.poll() is None
        earlier.kill()
    assert has_ended(int(Path("pid").read_text()))


def test_a_reduction_that_catches_the_interrupt_is_not_blamed():
    def build(formula):
        with suppress(Exception):
            time.sleep(LONG)
        raise RuntimeError("the helper program failed")

    (row,) = sat2stat.validate([[1]], build, timeout=0.1)
    assert (row.verdict, row.faults) == ("unknown", ())


def test_an_oracle_that_waits_leaves_its_instance_undecided():
    found = sat2stat.hunt(lambda n: abs(sat2stat.variables(1)), [LONG], time.sleep, timeout=0.05)
    assert (found.found, found.undecided) == (False, 1)


def test_a_child_answers_on_a_high_descriptor():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2000:
        pytest.skip("too few descriptors are allowed")
    held = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    try:
        assert interruptible(lambda: 7, 1e99, NEVER) == 7
    finally:
        for descriptor in held:
            os.close(descriptor)


def test_without_the_signals_that_windows_lacks(monkeypatch):
    for name in ("pthread_sigmask", "pthread_kill", "SIGURG"):
        monkeypatch.delattr(signal, name)
    with pool_of(2, None, NEVER) as pool:
        assert list(pool.map(abs, [-1, 2])) == [1, 2]
    with pytest.raises(OutOfTime):
        enforce(lambda: time.sleep(LONG), Deadline(0.01))


@pytest.mark.parametrize("is_told", [True, False])
def test_a_later_threads_program_survives(monkeypatch, is_told):
    monkeypatch.setattr(watchdog, "_PATIENCE_SECONDS", 0.05)
    if not is_told:
        monkeypatch.setattr(watchdog, "_tells_parents", lambda: False)
    programs = []
    with ThreadPoolExecutor(1) as later:

        def work():
            command = [sys.executable, "-c", "input()"]
            programs.append(later.submit(subprocess.Popen, command, stdin=subprocess.PIPE).result())
            time.sleep(30)

        with pytest.raises(OutOfTime):
            watchdog.enforce(work, Deadline(0.3))
        programs[0].communicate(b"\n")
    assert programs[0].returncode == 0
