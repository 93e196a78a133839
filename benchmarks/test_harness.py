"""What the harness adds to a run, and whether its memory grows with the campaign."""

import subprocess
from pathlib import Path

import psutil

import sat2stat
from benchmarks.support import once, timed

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
