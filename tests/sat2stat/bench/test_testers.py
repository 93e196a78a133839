"""The harness, against testers that misbehave."""

import csv
import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import sat2stat
from sat2stat.bench import runs, testers
from sat2stat.bench.results import read_results
from tests.support import COMMAND, ENVIRONMENT, ROOT, heed_ctrl_c, run

DAEMON = """import os, sys, time
if not os.fork():
    os.setsid()
    if not os.fork():
        time.sleep(600)
    os._exit(0)
"""
MISBEHAVING = {
    "hangs": ("import time; time.sleep(600)", "timeout"),
    "hangs-after-forking": (DAEMON + "time.sleep(600)", "timeout"),
    "forks": (DAEMON + "print('s NOT-STATIONARY')", "correct"),
    "crashes": ("import os; os.abort()", "crashed"),
    "raises": ("print('s NOT-STATIONARY'); 1 / 0", "crashed"),
    "hoards": ("import time; hoard = b'x' * 400_000_000; time.sleep(600)", "out-of-memory"),
    "is-refused-memory": ("raise MemoryError", "out-of-memory"),
    "prints-rubbish": ("import os; os.write(1, bytes(range(256)) * 99)", "crashed"),
    "wavers": ("print('s STATIONARY\\ns NOT-STATIONARY')", "crashed"),
    "lies": ("print('s STATIONARY')", "wrong"),
    "bluffs": ("print('s NOT-STATIONARY\\nv 0 0')", "wrong"),
    "stutters": ("print('s NOT-STATIONARY\\nv 1 x')", "wrong"),
    "gives-up": ("print('c sorry\\ns UNKNOWN')", "unknown"),
    "solves": ("print('s SATISFIABLE\\nv 0.5\\nv -1e-3 0'); raise SystemExit(10)", "correct"),
}


def write_testers(scripts, path="testers.toml"):
    lines = []
    for index, (name, code) in enumerate(scripts.items()):
        Path(f"tester{index}.py").write_text(code)
        lines.append(f'[testers.{json.dumps(name)}]\ncommand = "{{python}} -S tester{index}.py"')
    Path(path).write_text("\n".join(lines))


def running_from(folder):
    processes = psutil.process_iter(["cmdline"])
    return [
        p for p in processes if any(f"{folder}/tester" in word for word in p.info["cmdline"] or ())
    ]


def until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def lines_in(path):
    return Path(path).read_text().count("\n") if Path(path).exists() else 0


@pytest.fixture
def one_instance():
    sat2stat.write_dimacs(sat2stat.Cnf([[1], [-2]]), "f.cnf")
    sat2stat.generate("f.cnf", "suite")


def test_misbehaving_testers_are_classified(one_instance, tmp_path):
    outcomes = {}
    for hangs, timeout in ((True, 2), (False, 240)):  # only those that hang may meet the limit
        write_testers({n: c for n, (c, o) in MISBEHAVING.items() if (o == "timeout") == hangs})
        path = f"results-{timeout}.jsonl"
        sat2stat.run_campaign("suite", "testers.toml", path, timeout=timeout, memory_mb=200)
        outcomes |= {result.tester: result.outcome for result in read_results(path)[1]}
    assert outcomes == {name: outcome for name, (_, outcome) in MISBEHAVING.items()}
    assert not running_from(tmp_path)


def test_python_testers_and_hindsight():
    sat2stat.write_dimacs(sat2stat.Cnf([[1], [-2]]), "f.cnf")
    sat2stat.generate("f.cnf", "suite", timeout=0)
    Path("mine.py").write_text("def guess(problem):\n    print('s noise')\n    return 'stationary'")
    testers = {"direction": lambda problem: [1.0, -0.5], "file": "mine.py:guess", "yices": "yices"}
    counts = sat2stat.run_campaign("suite", testers, "results.jsonl")
    assert counts == {"correct": 1, "unknown": 2}
    scores = sat2stat.write_report("results.jsonl")
    assert {r.tester: r.outcome for r in scores.runs} == {
        "file": "wrong",
        "direction": "correct",
        "yices": "correct",
    }
    assert scores.table[0] == ("file", 1, 0, 0, 0, 0, 0, 0, 120)


def test_loading_is_off_the_clock_and_has_its_own_limit(one_instance, monkeypatch):
    Path("slow.py").write_text(
        "import os, time\ntime.sleep(3)\ndef idle(p): ...\ndef quits(p): os._exit(0)"
    )
    counts = sat2stat.run_campaign("suite", "slow.py:idle,slow.py:quits", "r.jsonl", timeout=2)
    assert counts == {"unknown": 1, "crashed": 1}
    monkeypatch.setattr(runs, "_STARTUP_SECONDS", 1)
    sat2stat.run_campaign("suite", "slow.py:idle", "s.jsonl", timeout=0.5)
    (result,) = read_results("s.jsonl")[1]
    assert (result.outcome, result.detail) == ("crashed", "it was still loading after 1 s")


def test_what_a_function_returns_or_raises_is_explained(one_instance):
    bodies = {
        "raises": ("1 / 0", ": mine.py, line 1: ZeroDivisionError"),
        "quits": ("__import__('sys').exit(0)", ": mine.py, line 2: SystemExit"),
        "true": ("True", "returned True; return 'stationary', 'not-stationary'"),
        "spaced": ("'not stationary'", "'not stationary'; return 'stationary', 'not-stationary'"),
        "pair": ("'not-stationary', [1, -1]", ""),
        "texts": ("'1/2', '-1'", ""),
    }
    Path("mine.py").write_text("".join(f"def {n}(p): return {b[0]}\n" for n, b in bodies.items()))
    sat2stat.run_campaign("suite", [f"mine.py:{name}" for name in bodies], "r.jsonl")
    results = {result.tester: result for result in read_results("r.jsonl")[1]}
    for name, (_, detail) in bodies.items():
        assert detail in results[name].detail
        assert results[name].proved == (not detail)


def test_wrong_answers_leave_the_exit_code_as_the_help_says(one_instance):
    write_testers({"lies": "print('s STATIONARY')"})
    assert run("bench", "suite", "--testers", "testers.toml", "-o", "r.jsonl").returncode == 0
    assert run("report", "r.jsonl").returncode == 0
    assert "exit with 0 even if a tester is wrong" in " ".join(run("--help").stdout.split())


def test_three_commands():
    assert run("generate", "near-tie", "--sizes", 2, "-o", "suite").returncode == 0
    assert run("generate", "planted", "--sizes", 5, "--seeds", 1, "-o", "suite").returncode == 0
    name = "=<script>$x^$"
    write_testers({name: "print('s UNKNOWN')"})
    testers = f"search,gradient-norm,gradient-sampling,testers.toml,{ROOT}/examples/testers.toml"
    assert "15 new runs" in run("bench", "suite", "--testers", testers, "-o", "r.jsonl").stdout
    assert "wrong answers" in run("report", "r.jsonl", "-o", "out").stdout.splitlines()[0]
    with open("out/summary.csv") as stream:
        rows = {row["tester"]: row for row in csv.DictReader(stream)}
    assert [rows[t]["solved"] for t in ("search", "random-signs", f"'{name}")] == ["3", "1", "0"]
    assert int(rows["gradient-norm"]["wrong"]) > 0
    page = Path("out/index.html").read_text()
    assert "<script" not in page
    assert page.index("Wrong answers") < page.index("Scores")
    assert {p.name for p in Path("out").glob("*.pdf")} == {
        "cactus.pdf",
        "scatter.pdf",
        "profile.pdf",
        "scaling.pdf",
    }


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resuming_loses_and_repeats_nothing(stop, tmp_path):
    sat2stat.generate("planted", "suite", sizes=[5], seeds=10)
    log, gate = tmp_path / "log", tmp_path / "gate"
    script = f"""import os, sys, time
with open({str(log)!r}, "a") as stream: print(os.path.basename(sys.argv[1]), file=stream)
while len(open({str(log)!r}).readlines()) > 4 and not os.path.exists({str(gate)!r}):
    time.sleep(0.05)
print("s NOT-STATIONARY")"""
    write_testers({"slow": script})
    command = ["bench", "suite", "--testers", "testers.toml", "-o", "r.jsonl", "--jobs", "1"]
    with subprocess.Popen(
        [*COMMAND, *command],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        preexec_fn=heed_ctrl_c,  # noqa: PLW1509
    ) as process:
        until(lambda: lines_in(log) == 5)
        assert "another campaign" in run(*command).stderr
        process.send_signal(stop)
        assert process.wait(60) == (130 if stop == signal.SIGINT else -9)
        hint = b"interrupted after 4 of 10 new runs; the same command resumes"
        assert (hint in process.stderr.read()) == (stop == signal.SIGINT)
    until(lambda: not running_from(tmp_path))
    gate.touch()
    with open("r.jsonl", "a") as stream:
        stream.write('{"instance": "cut sho')
    assert "6 new runs" in run(*command).stdout
    assert (
        len({result.instance for result in read_results("r.jsonl")[1]})
        == lines_in("r.jsonl") - 1
        == 10
    )
    assert lines_in(log) == 11
    assert "use those limits" in run(*command, "--timeout", 5).stderr
    write_testers({"slow": "print('s UNKNOWN')"})
    assert "an earlier slow" in run(*command).stderr


def test_another_file_is_never_taken_for_results(one_instance):
    with pytest.raises(sat2stat.InputError, match="not a results file"):
        sat2stat.run_campaign("suite", "search", "f.cnf")
    assert sat2stat.read_dimacs("f.cnf").clauses == ((1,), (-2,))


def test_dask_campaign_survives_a_killed_worker(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, gate = f"tcp://127.0.0.1:{port}", tmp_path / "gate"
    sat2stat.generate("planted", "suite", sizes=[5], seeds=8)
    # It answers only if it runs from a shipped copy, beside the problem.
    script = f"""import os, sys, time
open({str(tmp_path)!r} + "/started-%d" % os.getpid(), "w")
while not os.path.exists({str(gate)!r}): time.sleep(0.05)
if os.path.dirname(__file__) == os.path.dirname(sys.argv[1]): print("s NOT-STATIONARY")"""
    write_testers({"remote": script})
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--port", str(port), *local]]
    commands += [[*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]] * 2
    Path("elsewhere").mkdir()
    quiet = {"env": ENVIRONMENT, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(command, cwd="elsewhere", **quiet) for command in commands]
    try:
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        arguments = [
            "bench",
            "suite",
            "--testers",
            "testers.toml",
            "-o",
            "r.jsonl",
            "--scheduler",
            address,
        ]
        processes.append(subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT))
        until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        started = [int(path.name.partition("-")[2]) for path in tmp_path.glob("started-*")]
        processes[1].kill()
        until(lambda: sum(map(psutil.pid_exists, started)) == 1)
        gate.touch()
        assert processes[-1].wait(120) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    results = read_results("r.jsonl")[1]
    assert [result.outcome for result in results] == ["correct"] * 8
    assert all(result.version and result.machine and result.cpu_seconds for result in results)
    assert len({result.instance for result in results}) == 8


def test_a_worker_gets_no_file_outside_its_runs_folder():
    Path("code").mkdir()
    Path("code/mine.py").touch()
    Path("data").touch()
    Path("t.toml").write_text('[testers.mine]\ncallable = "code/mine.py:test"\nfiles = ["data"]')
    (tester,) = testers.testers_from("t.toml")
    tester.packed().unpack("worker/run")
    assert [path.name for path in Path("worker").iterdir()] == ["run"]
    script = Path(tester.packed().filled(tester.command, "worker/run")[3].removesuffix(":test"))
    assert (script.is_file(), (script.parent.parent / "data").is_file()) == (True, True)
