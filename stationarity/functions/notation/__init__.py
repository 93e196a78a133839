"""Trusted: NumPy's notation, spelled as nodes. Every rewriting is an identity of real numbers.

`numpy_array` receives NumPy's calls, and `wrapping` catches the few that NumPy does not pass on.
They are looked up in `ufuncs` and `numpy_functions`, and built by `reducing`, `products`, `powers`,
`arithmetic` and `moves`. `affine` recognises a `where` that is continuous.
"""
