"""Run an outside command within limits of time and memory, and leave none of its children behind.

`Supervisors` starts this file as a small process of its own, which runs one command at a time. It
reads requests on standard input and answers on standard output, one JSON line each. When its input
closes, because the caller was stopped or killed, it kills the run and ends. On Linux it adopts
orphans, so a command cannot escape by forking twice. As a script, it imports nothing of ours.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import psutil

_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.02
_ANSWER_SECONDS = 0.7  # to print the answer and exit, which is off the clock
STARTED, FINISHED = ".started", ".finished"
"""Files in which a Python command notes its CPU time, after its imports and before its exit."""
STDOUT, STDERR = ".stdout", ".stderr"
OUTPUT_BYTES = 256 * 2**20


class Ending(NamedTuple):
    stop: str | None
    """Why the command was stopped: "time", "memory" or a sentence. None if it ended by itself."""
    code: int = 0
    seconds: float = 0
    peak_bytes: int = 0
    cpu_seconds: float = 0


class Supervisors:
    """One supervisor process for each thread that asks."""

    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def run(
        self, command: list[str], folder: str, seconds: float, memory: int, startup: float = 0
    ) -> Ending | None:
        """Run it in `folder`, where STDOUT and STDERR get its output. None if the run was lost.

        With `startup`, the clock starts when it creates the file STARTED, within so many seconds.
        """
        with self._lock:
            if self._closed:
                return None
            process = self._processes.get(threading.get_ident())
            if process is None or process.poll() is not None:
                process = self._processes[threading.get_ident()] = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    start_new_session=True,  # Ctrl-C must not stop it before it has cleaned up
                    env={"OMP_NUM_THREADS": "1", **os.environ},
                )
            assert process.stdin is not None
            assert process.stdout is not None
            print(
                json.dumps([command, folder, seconds, memory, startup]),
                file=process.stdin,
                flush=True,
            )
        if line := process.stdout.readline():
            return Ending(*json.loads(line))
        for orphan in psutil.pids():  # its session holds what it started, and nothing else
            with contextlib.suppress(OSError):
                if os.getsid(orphan) == process.pid:
                    os.kill(orphan, signal.SIGKILL)
        process.communicate()
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                assert process.stdin is not None
                assert process.stdout is not None
                process.stdin.close()
                process.wait()
                process.stdout.close()


def cpu_seconds(*whose: int) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, whose))


def _noted(folder: str, name: str) -> float | None:
    with contextlib.suppress(OSError, ValueError), open(os.path.join(folder, name)) as stream:
        return float(stream.read(40))
    return None


def _supervise(
    command: list[str], folder: str, seconds: float, memory: int, startup: float
) -> Ending:
    cpu_before = cpu_seconds(resource.RUSAGE_CHILDREN)
    outputs = [os.path.join(folder, name) for name in (STDOUT, STDERR)]
    with open(outputs[0], "wb") as stdout, open(outputs[1], "wb") as stderr:
        started = time.perf_counter()
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        except (OSError, ValueError) as error:
            return Ending(f"cannot start: {error}")
    stop, peak, pause = None, 0, 0.001
    next_look, due = started + _POLL_SECONDS, started + (startup or seconds)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if select.select([sys.stdin], [], [], pause)[0]:
            _kill_all(process.pid)
            shutil.rmtree(folder, ignore_errors=True)
            sys.exit()
        now = time.perf_counter()
        pause = min(_POLL_SECONDS, max(pause, (now - started) / 50))
        if now >= next_look:
            peak = max(peak, _tree_bytes())
            next_look = now + max(_POLL_SECONDS, 20 * (time.perf_counter() - now))  # 5% of a core
            if peak > memory:
                stop = "memory"
            elif sum(_size(path) for path in outputs) > OUTPUT_BYTES:
                stop = "it printed without end"
        if startup and os.path.exists(os.path.join(folder, STARTED)):
            startup, started, due = 0, now, now + seconds + _ANSWER_SECONDS
        if now > due and not stop:
            stop = f"it was still loading after {startup:g} s" if startup else "time"
        if stop:
            break
    elapsed = 0 if startup else time.perf_counter() - started
    _kill_all(process.pid)
    has_ended, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status) if has_ended else -signal.SIGKILL
    if has_ended:
        peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    stop = stop or ("memory" if peak > memory else None)
    # Every descendant has been waited for by now, by its parent or by us.
    cpu = cpu_seconds(resource.RUSAGE_CHILDREN) - cpu_before - (_noted(folder, STARTED) or 0)
    if has_ended and (finished := _noted(folder, FINISHED)) is not None:
        cpu -= usage.ru_utime + usage.ru_stime - finished
    return Ending(stop, process.returncode, elapsed, peak, max(0.0, cpu))


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _tree_bytes() -> int:
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += child.memory_info().rss
    return total


def _kill_all(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
        time.sleep(0.001)


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin:
            os.write(1, json.dumps(_supervise(*json.loads(line))).encode() + b"\n")


if __name__ == "__main__":
    main()
