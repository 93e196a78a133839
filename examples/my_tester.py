"""An external tester: it tries random sign vectors on an abs-normal export."""

import sys

import numpy as np

arrays = np.load(sys.argv[1])
a, b, Z, L = (arrays[name] for name in "abZL")
points = np.random.default_rng(0).choice([-1.0, 1.0], size=(len(a), 2000))
magnitudes = np.zeros((len(b), points.shape[1]))
for i in range(len(b)):
    magnitudes[i] = np.abs(Z[i] @ points + L[i, :i] @ magnitudes[:i])
values = a @ points + b @ magnitudes

if values.min() < -1e-9:
    print("s NOT-STATIONARY")
    print("v", *points[:, values.argmin()])
else:
    print("s UNKNOWN")
