"""Comparisons of expressions are refused, and sparse operands keep their meaning."""

import numpy as np
import pytest
import scipy.sparse

import sat2stat


@pytest.mark.parametrize(
    "compare", [lambda x: x != 0, lambda x: bool(x == 0), lambda x: np.ones(2) != x]
)
def test_comparing_expressions_is_refused(compare):
    with pytest.raises(sat2stat.InputError):
        compare(sat2stat.variables(2))


def test_an_expression_differs_from_none_and_from_text():
    x = sat2stat.variables(2)
    assert x not in (None, "auto") and x != "auto"


def test_sparse_products_stay_sparse_and_mean_the_same():
    size = 30_000
    assert abs(sat2stat.variables(size) @ scipy.sparse.eye(size)).sum().at().dimension == size
    table = scipy.sparse.coo_array(([1, 2, 3, 0.1], ([0, 0, 2, 1], [1, 1, 0, 1])), (3, 2))
    for shape in ((3,), (4, 3)):
        x = sat2stat.variables(*shape)
        sparse, dense = (abs(x @ m).sum().at().fields() for m in (table, table.toarray()))
        assert sparse == dense
