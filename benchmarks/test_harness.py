"""What the harness adds to a run, and whether its memory grows with the campaign; reports."""

import random
import subprocess
from pathlib import Path

import psutil

import sat2stat
from benchmarks.support import once, timed
from sat2stat.bench.journal import Journal
from sat2stat.bench.results import Limits, Outcome, Run

COMMAND = ["echo", "s UNKNOWN", "\n"]


def campaign(folder, testers, progress=None):
    sat2stat.generate("planted", folder / "suite", sizes=[20], seeds=100)
    table = '[testers.t{}]\ncommand = ["echo", "s UNKNOWN\\nc", "{{problem}}"]\n'
    Path(folder / "t.toml").write_text("".join(map(table.format, range(testers))))
    arguments = (folder / "suite", [folder / "t.toml"], folder / "results.jsonl")
    seconds, counts = timed(sat2stat.run_campaign, *arguments, jobs=1, progress=progress)
    assert counts == {"unknown": 100 * testers}
    return seconds / (100 * testers)


def test_overhead(benchmark, report, tmp_path):
    bare, _ = timed(
        lambda: [subprocess.run(COMMAND, capture_output=True, check=True) for _ in range(200)]
    )
    added = once(benchmark, lambda: campaign(tmp_path, 2)) - bare / 200
    report(bare_ms=5 * bare, added_ms=1000 * added)
    assert added <= 0.05


def test_memory_over_10000_runs(benchmark, report, tmp_path):
    megabytes = {}

    def sample(_, done, total):
        if done in (1000, total):
            processes = [psutil.Process(), *psutil.Process().children()]
            megabytes[done] = sum(process.memory_info().rss for process in processes) / 2**20

    once(benchmark, lambda: campaign(tmp_path, 100, sample))
    report(after_1000_mb=megabytes[1000], after_10000_mb=megabytes[10_000])
    assert megabytes[10_000] <= megabytes[1000] + 5


def test_report_of_50000_runs(benchmark, report, tmp_path):
    """Ten testers on 5,000 instances of ten families."""
    rng = random.Random(0)
    with Journal(tmp_path / "results.jsonl", Limits(60, 4096)) as journal:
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
    arguments = (tmp_path / "results.jsonl", tmp_path / "report")
    seconds, scores = once(benchmark, lambda: timed(sat2stat.write_report, *arguments))
    megabytes = (tmp_path / "report" / "index.html").stat().st_size / 1e6
    report(seconds=seconds, page_mb=megabytes)
    assert len(scores.runs) == 50_000
    assert megabytes < 2
    assert seconds < 10
