"""Trusted: NumPy's notation, spelled as nodes. Every rewriting is an identity of real numbers.

`numpy_array` receives NumPy's calls, and `stand_ins` the few that NumPy does not pass on. They are
looked up in `ufuncs` and `numpy_functions`, and built by `reducing`, `products`, `powers`,
`arithmetic` and `moves`. `affine` recognises a `where` that is continuous. `array_classes` keeps
the meaning of pandas and np.matrix.
"""
