"""Points and directions as people save them. An array with two possible meanings is refused."""

from pathlib import Path

import pytest

from sat2stat import InputError
from stationarity.exact.solver_output import parse_direction
from stationarity.near.check.argument_files import arguments_in, read_named

TABLES = [
    "0.5\n-1.25\n",
    "0.5,-1.25",
    "x\r\n0.5\r\n\r\n-1.25\r\n",
    "best value\n0.5\n-1.25\n",
    "Answer of run 3, final\n\nx\n0.5\n-1.25\n",
    ",0\n0,0.5\n1,-1.25\n",
    'Final report\n""\nx\n0.5\n-1.25\n',
    "0,5;-1,25",
    "[ 0.5  -1.25]",
    "[0.5, -1.25]",
]


def point(text, **options):
    Path("point").write_text(text)
    return list(read_named("point", "x", **options)["x"])


@pytest.mark.parametrize("text", [*TABLES, '{"x": [0.5, -1.25]}'])
def test_points(text):
    assert point(text) == [0.5, -1.25]


@pytest.mark.parametrize("text", [*TABLES, "0\n0.5\n-1.25\n"])
def test_directions(text):
    assert parse_direction(text, 2) == (0.5, -1.25)


@pytest.mark.parametrize("first", ["nan", "-nan(ind)", "1.5x", "x = 1.5", "#N/A", '""', "0"])
def test_a_doubtful_first_entry_is_refused(first):
    with pytest.raises(InputError, match="line 1: "):
        point(f"{first}\n1.5\n2\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x\n3.5\n""\n3.5\n', "line 3, .* missing"),
        ("x\nfailed\n3.5\n", "line 2"),
        ("0,5\n-1,25\n", "decimal commas"),
        ("0,0.5\n1,-1.25\n", "row number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        point(text)


def test_options_settle_a_doubt():
    assert point("0,5\n-1,25\n", decimal="comma") == [0.5, -1.25]
    assert point("0\n0.5\n", header=True) == [0.5]
    assert point("0\n0.5\n", header=False) == point("0\n0.5\n", size=2) == [0, 0.5]


def test_a_header_of_several_words_costs_no_entry():
    with pytest.raises(InputError, match="the line above may be the header"):
        point("best value\n0.5\n1.5\n", header=True)


def point_of(parameters, data):
    Path("mine.py").write_text(f"def f({parameters}):\n    return 0\n")
    Path("point.json").write_text('{"x": [1, 2]}')
    Path("data.json").write_text(data)
    with arguments_in("mine.py:f", "point.json", "data.json", None, None, {}, print) as question:
        return list(question[1])


@pytest.mark.parametrize(("parameter", "array"), [("x", "x"), ("X", "x"), ("lower", "lower")])
def test_an_array_with_two_meanings(parameter, array):
    with pytest.raises(InputError, match=f"the array {array} .*meant for its parameter"):
        point_of(f"p, {parameter}=0", f'{{"{array}": [3, 4]}}')


def test_the_point_replaces_one_stored_with_the_data():
    assert point_of("x", '{"x": [3, 4]}') == [1, 2]
