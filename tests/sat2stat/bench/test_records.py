"""What results record about versions, machines and plans, and what reports make of it."""

import csv
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import pytest

import sat2stat
from sat2stat.bench import figures
from sat2stat.bench.results import Journal, Outcome, Run, read_results
from sat2stat.bench.testers import fingerprint
from tests.support import DATA

STORED = DATA / "stored"
ECHO = '[testers.mine]\ncommand = ["echo", "s UNKNOWN\\nc"]\n'
NAMES = ["_a&b%#$x^{~}\\", "[x]<é|ε>--模", "long-name-" * 12 + "1", "long-name-" * 12 + "2"]


def grow(seeds):
    sat2stat.generate("planted", "suite", sizes=[5], seeds=seeds)


def bench(toml, **options):
    Path("t.toml").write_text(toml)
    return sat2stat.run_campaign("suite", "t.toml", "r.jsonl", jobs=1, **options)


@pytest.mark.parametrize("how", ["version", "version_command", "program"])
def test_a_resume_refuses_another_version(how, tmp_path):
    def toml(number):
        program = tmp_path / "program"
        program.write_text(f"#!/bin/sh\necho c {number}; echo s UNKNOWN")
        program.chmod(0o700)
        key = {"version": f'version = "{number}"', "version_command": 'version_command = "program"'}
        return ECHO + key[how] if how in key else f'[testers.mine]\ncommand = ["{program}"]'

    grow(1)
    bench(toml("1.9"))
    grow(2)
    before = Path("r.jsonl").read_bytes()
    with pytest.raises(sat2stat.InputError, match=r"mine at .* but it is now .*--mix-versions"):
        bench(toml("1.10"))
    assert Path("r.jsonl").read_bytes() == before
    assert bench(toml("1.9")) == {"unknown": 1}
    grow(3)
    with pytest.warns(UserWarning, match="mine at"):
        assert bench(toml("1.10"), mix_versions=True) == {"unknown": 1}
    assert "mine mix versions" in sat2stat.write_report("r.jsonl").caveats[0]


@pytest.mark.parametrize("how", ['callable = "mine.py:test"', 'command = "{python} mine.py"'])
def test_a_resume_notices_edited_code_and_may_mix_it(how):
    toml, results = f"[testers.mine]\n{how}", Path("r.jsonl")
    Path("mine.py").write_text("def test(problem):\n    import helper")
    Path("helper.py").write_text("import deeper")
    Path("deeper.py").touch()
    grow(1)
    bench(toml)
    results.write_text(re.sub(r", imports \w+", "", results.read_text()))  # as 0.2 wrote it
    grow(2)
    bench(toml)
    assert not sat2stat.write_report(results).caveats
    for seeds, name in enumerate(["deeper.py", "mine.py"], 3):
        Path(name).write_text(Path(name).read_text() + "\nedited = True")
        with pytest.raises(sat2stat.InputError, match="--mix-versions"):
            bench(toml)
        grow(seeds)
        with pytest.warns(UserWarning, match="mixture"):
            assert sum(bench(toml, mix_versions=True).values()) == 1
        assert "mine mix versions" in sat2stat.write_report(results).caveats[0]


def test_a_resume_names_another_machine():
    grow(1)
    bench(ECHO)
    results = Path("r.jsonl")
    results.write_text(results.read_text().replace('"machine": "', '"machine": "elsewhere-'))
    grow(2)
    with pytest.warns(UserWarning, match="elsewhere-"):
        bench(ECHO)
    assert "2 machines" in sat2stat.write_report("r.jsonl").caveats[0]


def test_a_function_is_known_by_its_code_and_settings():
    def make(answer):
        return lambda problem: answer

    functions = [make("a"), make("b"), lambda problem: "c", partial(make, 1), partial(make, 2)]
    assert len(set(map(fingerprint, functions))) == len(functions)
    assert fingerprint(make("a")) == fingerprint(functions[0])


def test_cpu_time_counts_children_but_not_sleep_or_imports():
    grow(1)
    Path("busy.py").write_text(
        "import os, time\nread, write = os.pipe()\nif not os.fork():\n"
        "    while time.process_time() < 0.3: pass\n    os.write(write, b'x'); time.sleep(60)\n"
        "os.read(read, 1); print('s UNKNOWN')"
    )
    Path("idle.py").write_text("import time\ndef idle(problem): time.sleep(0.3)")
    bench('[testers.busy]\ncommand = "{python} busy.py"\n[testers.idle]\ncallable = "idle.py:idle"')
    cpu = sat2stat.write_report("r.jsonl").cpu_seconds
    assert cpu["idle"] < 0.15 < 0.3 <= cpu["busy"]


def test_a_campaign_cut_short_knows_what_nobody_ran():
    def stop(*_):
        raise KeyboardInterrupt

    sat2stat.write_dimacs(sat2stat.Cnf([[1], [-2]]), "f.cnf")
    sat2stat.generate("f.cnf", "suite")
    grow(2)
    with pytest.raises(KeyboardInterrupt):
        bench(ECHO, progress=stop)
    scores = sat2stat.write_report("r.jsonl")
    assert "2 of 3 runs are missing, and no tester ran 2" in scores.incomplete
    assert sorted(row[2] for row in scores.by_family) == [1, 2]
    bench(ECHO)
    scores = sat2stat.write_report("r.jsonl")
    assert not scores.caveats
    label = "planted plt, size 5, ratio 4.26, width 3, seed 1"
    assert {"f.cnf", label} < {run.label for run in scores.runs}


def test_old_results_gain_runs_and_keep_their_own():
    shutil.copy(STORED / "results.jsonl", "old.jsonl")
    Path("r.jsonl").symlink_to("old.jsonl")
    shutil.copytree(STORED / "suite", "suite")
    with pytest.warns(UserWarning, match="search, echo are unknown"):
        assert bench(ECHO) == {"unknown": 2}
    kept = [replace(run, seed=None, answer="unknown") for run in read_results("old.jsonl")[1][:4]]
    assert kept == read_results(STORED / "results.jsonl")[1]
    scores = sat2stat.write_report("old.jsonl")
    assert (scores.versions["search"], scores.cpu_seconds["search"]) == ("unknown", None)
    assert scores.versions["mine"].startswith("digest")


@pytest.fixture
def awkward():
    first = Run("", "", 3, "", "", Outcome.CORRECT, "stationary", False, 0.5, 1, "")
    with Journal("r.jsonl", 1, 100) as journal:
        for family in NAMES[::2]:
            for tester in NAMES[1:]:
                journal.append(replace(first, instance=family, family=family, tester=tester))
    return sat2stat.write_report("r.jsonl", "out")


def test_report_files_with_awkward_names(awkward):
    with open("out/summary.csv") as stream:
        assert next(csv.reader(stream))[8:] == ["PAR-2", "version", "cpu_seconds", "alone"]
    assert len(list(Path("out/figures").iterdir())) == 3 + 2
    assert not any(b"/Type3" in path.read_bytes() for path in Path("out").rglob("*.pdf"))
    drawing = figures.Plots(awkward)
    for kind in ("cactus", "profile", "scaling", "scatter"):
        figures.pdf(figure := drawing.figure(kind, [*drawing.panels[kind]]), "")
        boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends)]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    for path in (Path("out/table.tex"), next(Path("out/figures").iterdir())):
        path.write_text("mine")
        with pytest.raises(sat2stat.InputError, match="would be overwritten"):
            sat2stat.write_report("r.jsonl", "out")
        path.unlink()


def test_a_new_report_removes_only_its_own_stale_plots(awkward):
    shutil.copy(next(Path("out/figures").iterdir()), "out/figures/scaling-kept.pdf")
    Path("out/figures/scatter-mine.pdf").write_text("Matplotlib")
    with Journal("one.jsonl", 1, 100) as journal:
        journal.append(Run("i", "new", 1, "t", "", Outcome.CORRECT, "stationary", False, 1, 1, ""))
    sat2stat.write_report("one.jsonl", "out")
    left = {path.stem for path in Path("out").rglob("*.pdf")}
    assert left == {"cactus", "profile", "scaling", "scaling-new", "scaling-kept", "scatter-mine"}
    assert b"/FontFile2" in Path("out/cactus.pdf").read_bytes()


def test_a_run_with_a_repeated_key_is_refused():
    with Journal("r.jsonl", 1, 100) as journal:
        journal.append(Run("i", "f", 1, "t", "", Outcome.CORRECT, "stationary", False, 1, 1, ""))
    Path("r.jsonl").write_text(Path("r.jsonl").read_text().replace('"size"', '"size" : 2, "size"'))
    with pytest.raises(sat2stat.InputError, match="line 2: the key 'size' appears twice"):
        read_results("r.jsonl")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("options", ["", "twocolumn", "twocolumn,12pt"])
def test_the_tables_compile(awkward, options):
    outcomes = {"enumerate": Outcome.WRONG, "yices-unit": Outcome.TIMEOUT, "z": Outcome.CORRECT}
    with Journal("wide.jsonl", 60, 100) as journal:
        for i, (name, outcome) in product(range(120), outcomes.items()):
            run = Run(str(i), "pigeonhole", 3, name, "", outcome, "stationary", False, 0.004, 1, "")
            journal.append(replace(run, cpu_seconds=60))
    sat2stat.write_report("wide.jsonl", "wide")
    inputs = r"\input{out/table}\input{out/families}\input{wide/table}\input{wide/families}"
    Path("paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\begin{{document}}{inputs}\end{{document}}"
    )
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "paper.tex"])
    assert b"Overfull" not in log
    assert b"too large" not in log


@pytest.mark.parametrize(
    ("key", "value"), [("seconds", -1), ("seconds", "1"), ("outcome", "won"), ("proved", "no")]
)
def test_a_bad_field_is_named(key, value):
    run = Run("a", "f", 1, "t", "", Outcome.CORRECT, "stationary", False, 1, 1, "")
    with Journal("r.jsonl", 1, 100) as journal:
        journal.append(replace(run, **{key: value}))
    with pytest.raises(sat2stat.InputError, match=rf"r\.jsonl: line 2: .*{key}"):
        read_results("r.jsonl")
