"""A small process that runs one command at a time within limits, and leaves no child behind.

It reads requests on standard input and answers on standard output, one JSON line each. When its
input closes, because the campaign was stopped or killed, it kills the run and ends. On Linux it
adopts orphans, so a tester cannot escape by forking twice.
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
import time
from typing import Any

import psutil

_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.02
_ANSWER_SECONDS = 0.7  # to print the answer and exit, which is off the clock
STARTED, FINISHED = ".started", ".finished"
"""Files in which a Python tester notes its CPU time, after its imports and before its exit."""
OUTPUT_BYTES = 256 * 2**20


def cpu_seconds(*whose: int) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, whose))


def _noted(folder: str, name: str) -> float | None:
    with contextlib.suppress(OSError, ValueError), open(os.path.join(folder, name)) as stream:
        return float(stream.read(40))
    return None


def supervise(
    command: list[str], folder: str, seconds: float, memory: int, startup: float
) -> dict[str, Any]:
    """`startup` seconds are granted on top, until the command creates the file STARTED."""
    cpu_before = cpu_seconds(resource.RUSAGE_CHILDREN)
    outputs = [os.path.join(folder, name) for name in (".stdout", ".stderr")]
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
            return {"stop": f"cannot start: {error}", "code": None, "seconds": 0.0, "bytes": 0}
    stop, peak, pause = None, 0, 0.001
    next_look, due = started + _POLL_SECONDS, started + startup + seconds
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
            startup, due = 0, min(due, now + seconds + _ANSWER_SECONDS)
        stop = stop or ("time" if now > due else None)
        if stop:
            break
    elapsed = time.perf_counter() - started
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
    return {
        "stop": stop,
        "code": process.returncode,
        "seconds": elapsed,
        "bytes": peak,
        "cpu": max(0.0, cpu),
    }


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
            os.write(1, json.dumps(supervise(**json.loads(line))).encode() + b"\n")


if __name__ == "__main__":
    main()
