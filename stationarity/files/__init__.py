"""Trusted: reading and writing files, arrays and archives."""
