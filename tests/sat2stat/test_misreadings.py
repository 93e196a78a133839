"""What a user writes is understood, or refused by name; it never silently means something else."""

import numpy as np
import pytest
import scipy.sparse
from pysat.formula import CNF, WCNF, CNFPlus

import sat2stat
from tests.support import DATA


def test_switch_values_may_differ_from_the_constants_by_rounding_alone():
    with pytest.raises(sat2stat.InputError, match=r"z\[0\]: is 0, but .* 5"):
        sat2stat.load_problem(DATA / "faults" / "absnormal_far_z.json")
    fields = {"J": [0], "Y": [1], "Z": [[3]], "point": [0.1], "z": [0]}
    assert sat2stat.test(sat2stat.AbsNormal("cppad", c=[-0.3], **fields)).verdict == "stationary"
    with pytest.raises(sat2stat.InputError, match="more than rounding"):
        sat2stat.AbsNormal("cppad", c=[-0.3 + 1e-9], **fields)
    with pytest.raises(sat2stat.InputError, match="more than rounding"):
        sat2stat.AbsNormal("adolc", Y=[0], J=[1], Z=[[1]], cz=[1e-30], z=[0])


def test_formulas_as_people_hold_them():
    clauses = [[1, -2], [2]]
    sat2stat.write_dimacs(clauses, "a.cnf")
    for formula in ("a.cnf", clauses, CNF(from_clauses=clauses)):
        assert sat2stat.reduce(formula).formula == sat2stat.Cnf(clauses)
        assert sat2stat.validate(formula, "plt")[0].assignment == (1, 2)
    bounded = CNFPlus()
    bounded.append([[1, 2], 1], is_atmost=True)
    for formula in (WCNF(), bounded, 3, [1, 2]):
        with pytest.raises(sat2stat.InputError):
            sat2stat.reduce(formula)


@pytest.mark.parametrize("compare", [lambda x: x != 0, lambda x: x == 0, lambda x: np.ones(2) != x])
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
