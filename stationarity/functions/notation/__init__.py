"""Trusted: NumPy's notation, spelled as nodes. Every rewriting is an identity of real numbers.

`numpy_array` receives NumPy's calls, and `stand_ins` the few that NumPy does not pass on. They are
looked up in `numpy_functions`, and built by `reducing`, `products`, `arithmetic` and `moves`.
`array_classes` keeps the meaning of pandas and np.matrix.
"""
