"""What the tools around the engine cost: starting, benchmarking, reporting, building functions."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

import sat2stat
from benchmarks.page import shown
from benchmarks.timing import timed
from sat2stat.bench.results import Journal, Outcome, Run


def measure(page):
    with tempfile.TemporaryDirectory() as folder:
        per_run, growth = campaign_of_2000_runs(Path(folder))
        seconds, megabytes = report_of_50000_runs(Path(folder))
    figures = [
        ("`--help`, over importing NumPy and Typer", start_up(), "x", 1),
        ("A run of `bench` with a tester that does nothing", 1000 * per_run, " ms", 50),
        ("Memory that `bench` gains from run 200 to run 2,000", growth, " MB", 5),
        ("A report of 50,000 runs", seconds, " s", 10),
        ("Its page", megabytes, " MB", 2),
        ("`at` on two dense 200 by 200 products", dense_products(), " s", 3),
        ("A function from a ten times longer loop", loop(25_000) / loop(2_500), "x", 20),
    ]
    for what, value, unit, most in figures:
        page.aim(what, value, unit, most=most)
    page.table(["What", "Cost"], [(what, shown(value) + unit) for what, value, unit, _ in figures])


def start_up():
    commands = (["-m", "sat2stat", "--help"], ["-c", "import numpy, typer"])
    times = [
        [timed(subprocess.check_output, [sys.executable, *command])[0] for command in commands]
        for _ in range(15)
    ]
    ours, floor = np.median(times, axis=0)
    return ours / floor


def campaign_of_2000_runs(folder):
    sat2stat.generate("planted", folder / "suite", sizes=[20], seeds=100)
    table = '[testers.t{}]\ncommand = ["echo", "s UNKNOWN\\nc", "{{problem}}"]\n'
    (folder / "t.toml").write_text("".join(map(table.format, range(20))))
    megabytes = []

    def sample(_, done, total):
        if done in (200, total):
            processes = [psutil.Process(), *psutil.Process().children()]
            megabytes.append(sum(process.memory_info().rss for process in processes) / 2**20)

    arguments = (folder / "suite", [folder / "t.toml"], folder / "campaign.jsonl")
    seconds, counts = timed(sat2stat.run_campaign, *arguments, jobs=1, progress=sample)
    assert counts == {"unknown": 2000}
    return seconds / 2000, megabytes[-1] - megabytes[0]


def report_of_50000_runs(folder):
    """Ten testers on 5,000 instances of ten families."""
    rng = random.Random(0)
    with Journal(folder / "results.jsonl", 60, 4096) as journal:
        for index in range(50_000):
            instance, tester = divmod(index, 10)
            size = 10 * (1 + instance // 10 % 20)
            seconds = min(60, rng.lognormvariate(size / 25 + tester / 4 - 6, 1.5))
            outcome = Outcome.CORRECT if seconds < 60 else Outcome.TIMEOUT
            outcome = Outcome.WRONG if tester == 9 and rng.random() < 0.2 else outcome
            names = (f"{instance:016x}", f"family-{instance % 10}", size, f"tester-{tester}", "")
            rest = (f"file-{instance}.cnf", "1.0", "host: processor", seconds)
            rest += (instance // 200, "stationary", {"ratio": 4.26, "width": 3, "to": "plt"})
            journal.append(Run(*names, outcome, "stationary", False, seconds, 50, "", *rest))
    seconds, scores = timed(sat2stat.write_report, folder / "results.jsonl", folder / "report")
    assert len(scores.runs) == 50_000
    return seconds, (folder / "report" / "index.html").stat().st_size / 1e6


def dense_products():
    A, B = np.random.default_rng(0).normal(size=(2, 200, 200))
    return timed(lambda: abs(A @ (B @ sat2stat.variables(200))).sum().at())[0]


def loop(size):
    x = sat2stat.variables(size)
    return timed(lambda: sum(abs(x[i] - i) for i in range(size)).at())[0]
