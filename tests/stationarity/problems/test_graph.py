import pytest

import sat2stat


def test_graph_written_by_hand():
    nodes = [
        {"name": "s", "linear": {"x": 1, "y": "-1/2"}},
        {"name": "r", "relu": "s"},
        {"name": "m", "min": ["r", 2, {"y": 1, "1": 1}]},
    ]
    assert sat2stat.Graph(["x", "y"], nodes, {"m": 2, "x": -1}, [2, 1]).value() == 1
    for wrong, message in [
        ({"name": "s", "abs": "x"}, "twice"),
        ({"name": "a", "abs": "a"}, "above"),
    ]:
        with pytest.raises(sat2stat.InputError, match=rf"nodes\[3\]: .*{message}"):
            sat2stat.Graph(["x", "y"], [*nodes, wrong], "m")
