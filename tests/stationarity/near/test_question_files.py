"""An array with two possible meanings is refused."""

from pathlib import Path

import pytest

from sat2stat import InputError
from stationarity.near.check.argument_files import arguments_in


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
