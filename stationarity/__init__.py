"""Problems and their files, the notions of stationarity, certificates and their checker."""

import solvers  # noqa: F401  # it keeps the paths of moved modules importable
