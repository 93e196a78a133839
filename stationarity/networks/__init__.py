"""Robust stationarity of trained two-layer networks: floating point finds, balls prove."""
