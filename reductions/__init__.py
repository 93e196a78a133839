"""Formulas, DIMACS files, the reductions to stationarity problems, and their validation."""
