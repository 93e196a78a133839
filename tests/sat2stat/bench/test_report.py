"""A report's statistics, against SciPy and planted growth rates, and its treatment of options."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sat2stat
from sat2stat.bench import figures
from sat2stat.bench.censored import Time, growth, quartiles
from sat2stat.bench.results import Journal, Outcome, Run
from tests.support import run

SIZES = [8, 12, 16, 20, 24]


def made(instance, tester, seconds, outcome="correct", size=3, answer="stationary", **options):
    first = Run(instance, "f", size, tester, "", Outcome(outcome), answer, False, seconds, 1, "")
    return replace(first, cpu_seconds=seconds / 2, seed=0, answer=answer, options=options)


def write(runs):
    with Journal("r.jsonl", 10, 100) as journal:
        for one in runs:
            journal.append(one)
    return "r.jsonl"


def fitted(median, limit, rng, spread=lambda size: 0.7, seeds=12):
    drawn = [(n, median(n) * rng.lognormal(0, spread(n))) for n in SIZES for _ in range(seeds)]
    times = [Time(n, min(t, limit), t < limit, t >= limit) for n, t in drawn]
    return growth(times, [n for n in SIZES if quartiles([t for t in times if t.size == n])[1]])


def test_quartiles_are_numpys_without_timeouts_and_scipys_with_them():
    rng = np.random.default_rng(0)
    for count in range(1, 40):
        seconds, stops = rng.lognormal(size=(2, count)).round(5) * [[1], [2]]
        plain = np.quantile(seconds, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
        assert quartiles([Time(1, t, True, False) for t in seconds]) == pytest.approx(plain)
        seen, late = np.minimum(seconds, stops), seconds > stops
        curve = stats.ecdf(stats.CensoredData.right_censored(seen, late)).cdf
        found = quartiles([Time(1, t, not cut, cut) for t, cut in zip(seen, late, strict=True)])
        for level, value in zip((0.25, 0.5, 0.75), found, strict=True):
            if value is None:
                assert curve.probabilities[-1] <= level + 1e-9
            else:
                assert (
                    curve.evaluate(value - 1e-6) - 1e-9
                    <= level
                    <= curve.evaluate(value + 1e-6) + 1e-9
                )


@pytest.mark.parametrize("spread", [lambda size: 0.7, lambda size: size / 25])
def test_intervals_cover_a_planted_rate_although_a_quarter_times_out(spread):
    rng = np.random.default_rng(1)
    fits = [fitted(lambda n: 1e-3 * 1.4**n, 1e-3 * 1.4**21, rng, spread) for _ in range(150)]
    fits = [fit for fit in fits if fit.factor]
    assert len(fits) > 135
    assert np.mean([fit.factor for fit in fits]) == pytest.approx(1.4, abs=0.015)
    assert np.mean([fit.factor_low < 1.4 < fit.factor_high for fit in fits]) > 0.9
    assert np.mean([fit.factor_high - fit.factor_low for fit in fits]) < 0.16


def test_growth_tells_the_laws_apart_and_says_when_none_holds():
    def fit(median, limit=1e9, noise=0.05, **options):
        return fitted(median, limit, np.random.default_rng(2), lambda _: noise, **options)

    cubic, exact = fit(lambda n: n**3), fit(lambda n: 2.0**n, noise=0)
    assert (cubic.law, cubic.factor) == ("power", None)
    assert cubic.degree_low < 3 < cubic.degree_high
    assert (exact.law, exact.factor) == ("exponential", pytest.approx(2))
    slow_start = fit(lambda n: 2000 + 2.0**n)
    assert (slow_start.from_size, slow_start.factor) == (16, pytest.approx(2, abs=0.02))
    assert fit(lambda n: 2.0**n, limit=2**18).to_size == 16
    assert "falls" in fit(lambda n: 1 / n).note
    assert "no growth" in fit(lambda n: 1).note
    assert "bend" in fit(lambda n: 1 + 9 * (n == 20)).note
    assert "fewer than 3 sizes" in fit(lambda n: 2.0**n, limit=2**14).note
    assert "fewer than 6 solved" in fit(lambda n: 2.0**n, seeds=1).note


def test_a_wrong_answer_is_never_solved():
    write(
        [
            *(made(name, "sound", 4) for name in "ab"),
            made("c", "sound", 10, "timeout"),
            *(made(name, "hasty", 1, "wrong") for name in "ac"),
            made("b", "hasty", 2),
        ]
    )
    scores = sat2stat.write_report("r.jsonl", "out")
    table = pd.read_csv("out/summary.csv", index_col="tester")
    assert table.solved.to_dict() == {"hasty": 1, "sound": 2, "virtual best": 2}
    assert (table.alone["sound"], table.alone["hasty"]) == (1, 0)
    assert table["PAR-2"]["virtual best"] == pytest.approx((4 + 2 + 20) / 3, abs=1e-4)
    assert pd.read_csv("out/medians.csv")["median"].fillna(-1).tolist() == [-1, 4]
    assert pd.read_csv("out/growth.csv").note[0] == "no fit: it gave wrong answers"
    hasty, sound = figures.Plots(scores).figure("profile", [""]).axes[0].lines
    assert hasty.get_ydata() * 3 == pytest.approx([1, 1])
    assert sound.get_xydata()[:2] == pytest.approx(np.array([[0, 1 / 3], [1, 2 / 3]]))


def test_options_are_kept_apart_everywhere():
    write(
        made(f"{ratio} {n} {seed}", "t", base**n / 100, "correct", n, answer, ratio=ratio, width=3)
        for ratio, base, answer in ((10, 2, "stationary"), (4.5, 3, "not-stationary"))
        for n in (2, 3, 4)
        for seed in range(3)
    )
    said = run("report", "r.jsonl", "--by", "ratio", "--cpu", "-o", "out").stdout
    assert "pool instances that differ in ratio." in said
    assert "differ in ratio" in Path("out/table.tex").read_text()
    assert list(pd.read_csv("out/families.csv").family) == ["f, ratio=4.5", "f, ratio=10"]
    fits = pd.read_csv("out/growth.csv", index_col="ratio")
    assert fits.factor.to_dict() == pytest.approx({4.5: 3, 10: 2})
    assert list(pd.read_csv("out/answers.csv").share) == [0, 0, 0, 1, 1, 1]
    assert list(pd.read_csv("out/medians.csv")["median"])[3:] == [0.02, 0.04, 0.08]
    assert {"size", "seed", "answer", "cpu_seconds", "width"} < set(pd.read_csv("out/runs.csv"))
    assert len(list(Path("out/figures").glob("by-*"))) == 1 + 3
    sat2stat.write_report("r.jsonl", "out")
    assert not list(Path("out").rglob("by*"))
    with pytest.raises(sat2stat.InputError, match="they have ratio, width"):
        sat2stat.write_report("r.jsonl", by="rato")


def test_options_stay_text_and_hide_no_column():
    name = "=<b>$x^&"
    write(made(str(v), "t", 1, **{name: v, "family": 7}) for v in ("@<i>%", None, 2))
    sat2stat.write_report("r.jsonl", "out", by=name)
    runs = pd.read_csv("out/runs.csv")
    assert (runs.family[0], runs.option_family[0], runs[f"'{name}"][0]) == ("f", 7, "'@<i>%")
    page = Path("out/index.html").read_text()
    assert "<b>" not in page
    assert "<i>%" not in page
    assert "$x^&" not in Path("out/families.tex").read_text() + Path("out/table.tex").read_text()


@pytest.fixture
def hasty():
    """Five testers of 4 ms, of which one is wrong once."""
    return write(
        made(str(n), tester, 0.004, "wrong" if (tester, n) == ("a", 5) else "correct", n)
        for tester in "abcde"
        for n in (3, 5, 7)
    )


def test_the_table_by_family_shows_wrong_answers_small_times_and_its_parts(hasty):
    sat2stat.write_report(hasty, "out")
    text = Path("out/families.tex").read_text()
    assert text.count("wrong") == text.count(r"2 (6.67)\par\textbf{1 wrong}") == 1
    assert text.count("3 (0.004)") == 5
    assert text.count("Part 1 of 2.") == text.count("Part 2 of 2.") == 1


@pytest.mark.filterwarnings("ignore:.*earlier runs")
def test_plots_put_no_time_on_what_has_none(hasty):
    plots = figures.Plots(sat2stat.write_report(hasty))
    figure = plots.figure("scaling", ["f"])
    assert figure.get_figwidth() < 3.6
    (axes,) = figure.axes
    assert [*axes.get_xticks()] == [3, 5, 7]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0.01", "0.001", "none"]
    (axes,) = plots.figure("scatter", ["b vs a"]).axes
    (crosses,) = (line for line in axes.lines if line.get_marker() == "x")
    assert crosses.get_xydata() == pytest.approx(
        np.array([[np.log10(0.004), axes.get_yticks()[-1]]])
    )
    write([made("9", "b", 10, "timeout", 9)])
    (axes,) = figures.Plots(sat2stat.write_report(hasty)).figure("cactus", [""]).axes
    assert axes.get_yticklabels()[0].get_text() == "10"
