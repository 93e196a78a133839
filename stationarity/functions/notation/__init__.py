"""Trusted: NumPy's notation, spelled as nodes. Every rewriting is an identity of real numbers.

`numpy_array` receives NumPy's calls. They are looked up in `numpy_functions`, and built by
`reducing`, `products`, `arithmetic` and `moves`. `array_classes` keeps the meaning of pandas and
np.matrix, and `runs` lets code fill its own arrays and compute a gradient.
"""
