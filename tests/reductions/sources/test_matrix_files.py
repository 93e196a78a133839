from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from reductions.catalogue.copositivity import SOURCE as COPOSITIVITY
from reductions.catalogue.interval_matrix import SOURCE as INTERVAL_MATRIX
from reductions.catalogue.null_space import SOURCE as NULL_SPACE
from reductions.catalogue.p_matrix import SOURCE as P_MATRIX
from sat2stat import InputError

A = np.array([[0, 1, 2], [4, 0.5, -6], [0, 8, 9]])
MARKET = "%%MatrixMarket matrix "


def read(text, source=P_MATRIX, k=None):
    Path("matrix").write_text(text)
    return source.read("matrix", k)


@pytest.mark.parametrize("storage", [np.array, sparse.coo_array])
@pytest.mark.parametrize("dtype", [float, int, complex])
@pytest.mark.parametrize(
    ("symmetry", "sign"),
    [("general", 0), ("symmetric", 1), ("hermitian", 1), ("skew-symmetric", -1)],
)
def test_what_scipy_writes(storage, dtype, symmetry, sign):
    M = 2 * (A + sign * A.T)
    io.mmwrite("a.mtx", storage(M.astype(dtype)), symmetry=symmetry)
    assert P_MATRIX.read("a.mtx") == P_MATRIX.instance(storage(M)) == tuple(map(tuple, M))


def test_patterns_and_decimals():
    assert read(MARKET + "coordinate pattern symmetric\n2 2 1\n2 1\n") == ((0, 1), (1, 0))
    for text in (MARKET + "array real general\n1 1\n1.0D-01", "0.1", "1/10"):
        assert read(text) == ((Fraction(1, 10),),)
    assert read("0,1;2\n3;4\n") == ((Fraction(1, 10), 2), (3, 4))


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [None, list("abc")])
def test_what_pandas_and_numpy_write(index, names):
    np.save("a.npy", A)
    np.savetxt("a.txt", A, fmt="%g")
    table = read(pd.DataFrame(A, names, names).to_csv(index=index))
    assert table == P_MATRIX.read("a.npy") == P_MATRIX.read("a.txt") == tuple(map(tuple, A))


def test_an_interval_is_two_arrays_or_two_halves():
    np.savez("a.npz", radius=abs(A.T), centre=A)
    np.save("a.npy", np.hstack([A, abs(A.T)]))
    expected = INTERVAL_MATRIX.instance((A, abs(A.T)))
    assert INTERVAL_MATRIX.read("a.npz") == INTERVAL_MATRIX.read("a.npy") == expected


@pytest.mark.parametrize("source", [COPOSITIVITY, P_MATRIX, INTERVAL_MATRIX, NULL_SPACE])
def test_text_reads_back(source):
    for seed in range(30):
        instance = source.random(seed % 5, seed)
        assert read(source.text(instance), source, source.parameter and instance[1]) == instance


@pytest.mark.parametrize(
    ("source", "k", "text", "cause"),
    [
        (P_MATRIX, None, "1 2 3\n4 5 6", "not square: it is 2 by 3"),
        (P_MATRIX, None, ",1,2\n3,4,5\n6,7,8", "line 1, column 1: expected a number"),
        (P_MATRIX, None, "1,2\n3,nan", "line 2, column 2: expected a number"),
        (P_MATRIX, None, MARKET + "array real general\n2 2\n1\n2\n3", "4 lines of entries, not 3"),
        (P_MATRIX, None, MARKET + "array complex general\n1 1\n1 2", "line 3: .* not real"),
        (P_MATRIX, None, MARKET + "array real general\n9999 9999", "the limit is"),
        (P_MATRIX, None, MARKET + "coordinate real general\n1 1 1\n0 0 1", "outside"),
        (P_MATRIX, None, MARKET + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1", "twice"),
        (COPOSITIVITY, None, "1 2\n3 4", "not symmetric: row 1, column 2"),
        (INTERVAL_MATRIX, None, "1 2\n3 4", "side by side"),
        (INTERVAL_MATRIX, None, "1 -2", "radius is negative"),
        (NULL_SPACE, 1, "0,1,2\n3,4,5", "may be a row, or the header"),
        (NULL_SPACE, -1, "1 2", "k: expected a whole number"),
    ],
)
def test_bad_input_names_its_cause(source, k, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, source, k)


@pytest.mark.parametrize(
    ("text", "column"), [(",1,2\n,4,5\n", 1), ("1,,2,3\n4,,5,6\n", 2), ("1,2,\n4,5,\n", 3)]
)
def test_a_blank_column_is_not_dropped_where_it_could_mean_zeros(text, column):
    with pytest.raises(InputError, match=f"column {column} is blank"):
        read(text, NULL_SPACE, k=1)
