"""Formulas, notebook displays and pictures of problems."""

import random
import re
import shutil
import string
import subprocess
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from sat2stat.presentation.figure import problem_figure
from sat2stat.presentation.objects import written
from sat2stat.presentation.section import Sampler, plane_for
from tests.support import run

X, Y = sat2stat.variables(2)
FORMULA = sat2stat.Cnf([[1, -2, 3], [-1, 2, 3]])
ODD = sat2stat.Graph(["a$b", "c_<d>\\e%"], [{"name": "é}\x1b", "abs": "a$b"}], "é}\x1b")
KINDS = [
    (abs(X - 1) - sat2stat.minimum(X, 2 * Y, 1)).at([1, 3]),
    sat2stat.AbsLinear(a=[1, 0, 2], b=[-2], Z=[[1, -1, 0]]),
    sat2stat.reduce(FORMULA, "plt").problem,
    sat2stat.reduce(FORMULA, "nnt").problem,
    sat2stat.TwoLayer(X=[[1, 0], [1, 1]], y=[1, 2], u=[1, -2], W=[[3, 0], [0, 1]]),
    ODD,
]


def evaluated(formula, point):
    code = re.sub(r"\|([^|]*)\|", r"abs(\1)", formula)
    names = {f"x{i}": Fraction(value) for i, value in enumerate(point)}
    return eval(code, {"relu": lambda z: max(z, 0), **names})


@pytest.mark.parametrize("seed", range(30))
def test_the_formula_is_the_function_and_its_kinks_hold_at_the_point(seed):
    rng, x = random.Random(seed), sat2stat.variables(2)

    def form():
        return x @ [rng.choice([-2, -1, 1]), rng.randint(-1, 1)] + rng.randint(-1, 1)

    f = sat2stat.relu(form()) - sat2stat.minimum(form(), abs(form())) - 2 * abs(form())
    point = [rng.randint(-1, 1), rng.randint(-1, 1)]
    text = sat2stat.show(f.at(point)).replace("\n" + " " * 8, " ")
    formula = text.splitlines()[0].split(" = ")[1]
    for place in ([3, -2], [-1, 5], point):
        assert evaluated(formula, place) == f.at(place).value()
    for kink in re.findall(r"^    (.* = .*)", text, re.MULTILINE):
        assert len({evaluated(side, point) for side in kink.split(" = ")}) == 1


def test_kinks_elsewhere_hidden_or_repeated_are_not_listed():
    f = abs(X) + abs(-2 * X) + abs(Y - 1) + sat2stat.maximum(abs(Y), 5)
    assert "1 kink:\n    x0 = 0\n" in sat2stat.show(f.at())


def test_large_objects_stay_short():
    formula = sat2stat.Cnf([[i, -i - 1, i + 2] for i in range(1, 500)])
    x = sat2stat.variables(500)
    problems = [sat2stat.reduce(formula, to).problem for to in ("plt", "nnt")]
    network = sat2stat.TwoLayer(X=np.eye(60), y=[1] * 60, u=[1], W=[[0] * 60])
    for value in [*problems, network, formula, x, abs(x).max(), sat2stat.test(x.sum().at())]:
        assert len(written(value, "line")) < 100
        assert 10 < len(written(value, "text")) < 1000
        assert len(written(value, "latex") or written(value, "html")) < 2500


def test_names_stay_text():
    assert "\x1b" not in str(ODD) + repr(ODD)
    assert not set(ODD._repr_latex_()[1:-1]) & set("$<>%\x1b")
    (row,) = sat2stat.validate(FORMULA, "plt")
    page = written(type(row)(**vars(row) | {"file": "<i>", "faults": ("<u>",)}), "html")
    assert "&lt;i&gt;" in page
    assert "&lt;u&gt;" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    sat2stat.save_problem(ODD, "odd.json")
    (tmp_path / "odd.tex").write_text(run("show", "odd.json", "--latex").stdout)
    subprocess.run(["pdflatex", "-halt-on-error", "odd.tex"], check=True, capture_output=True)
    assert (tmp_path / "odd.pdf").stat().st_size


@pytest.mark.parametrize("problem", KINDS, ids=lambda problem: problem.kind)
def test_the_drawn_values_are_the_functions(problem):
    direction = sat2stat.test(problem).direction
    plane = plane_for(problem.local_model(), direction)
    assert plane.units @ plane.units.T == pytest.approx(np.eye(2))
    places = np.random.default_rng(0).normal(size=(2, 10)) * 3
    points = np.array(problem.point, float) + places.T @ plane.units
    expected = [float(problem.value(point) - problem.value()) for point in points]
    assert Sampler(problem).at(plane, places)[0] == pytest.approx(expected, abs=1e-9)


def test_the_picture_has_the_visible_kinks_and_the_three_sets():
    hidden = sat2stat.maximum(abs(X - Y), 100) + sat2stat.maximum(abs(X), 2 * abs(X))
    figure = problem_figure((hidden - abs(Y) + abs(X + Y - 1) / 10**12).at(), 10)
    (kinks,) = (each for each in figure.axes[0].collections if each.get_label() == "kinks")
    middles = abs(np.mean(kinks.get_segments(), axis=1))
    assert middles.min(axis=1).max() < 0.05 < 1 < middles.max(axis=0).min()
    titles = [axes.get_title() for axes in figure.axes[-3:]]
    assert titles == ["Fréchet: empty", "Limiting: does not contain 0", "Clarke: contains 0"]


def test_the_command_draws_and_refuses_a_bad_name_first(tmp_path):
    sat2stat.save_problem(abs(sat2stat.variables(1)).at(), "v.json")
    assert "F(x0) = |x0|" in run("show", "v.json", "--plot", "v.png").stdout
    assert (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")
    refused = run("show", "v.json", "--plot", "v.gif")
    assert not refused.stdout
    assert "must end in .png" in refused.stderr


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_sign_in_a_name_is_set_without_bitmap_fonts(tmp_path):
    name = "ßčΩ\N{EM DASH}" + string.punctuation
    document = sat2stat.show(sat2stat.Graph([name], [], name), latex=True)
    assert "U+" not in document
    (tmp_path / "f.tex").write_text(document, encoding="ascii")
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "f.tex"])
    assert b"pk>" not in log.replace(b"\n", b"")  # the log names each font file as <...>


def test_a_number_never_runs_into_a_coefficient_in_latex():
    assert r"3 \cdot 2\,x_{0}\,x_{1}" in sat2stat.show((3 * ((2 * X) * Y)).at(), latex=True)


def test_bars_and_dollars_in_names_hide_no_sum():
    nodes = [{"name": "p", "product": [{"a|$": 1, "b|$": 1}, "c"]}]
    text = sat2stat.show(sat2stat.Program(["a|$", "b|$", "c"], nodes, "p"))
    assert "F('a|$', 'b|$', c) = p" in text
    assert "p = ('a|$' + 'b|$')*c" in text


def test_a_choice_shows_its_test():
    problem = sat2stat.Program(["x"], [{"name": "w", "where": ["x", 1, 2]}], "w", point=[1])
    assert "w = where(x > 0, 1, 2)" in sat2stat.show(problem)


def test_a_line_is_drawn_with_its_kinks():
    x = sat2stat.variables(1)[0]
    problem = (abs(x) - 2 * sat2stat.relu(x - 1) + sat2stat.maximum(abs(x + 1), 9)).at()
    samples = Sampler(problem).sample(plane_for(problem.local_model(), None), None)
    assert sorted(samples.kinks) == pytest.approx([0, 1], abs=1e-3)
