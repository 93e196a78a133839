"""--help costs no more than importing NumPy and Typer."""

import subprocess
import sys

import numpy as np

from benchmarks.support import once, timed


def test_help(benchmark, report):
    commands = (["-m", "sat2stat", "--help"], ["-c", "import numpy, typer"])

    def both():
        return [timed(subprocess.check_output, [sys.executable, *c])[0] for c in commands]

    ours, floor = np.median(once(benchmark, lambda: [both() for _ in range(15)]), axis=0)
    report(help_seconds=ours, ratio=ours / floor)
    assert ours <= floor
