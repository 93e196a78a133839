"""Trusted: functions written in NumPy's notation."""
