"""Sections 4 and 5 of Tian and So for the `two-layer` kind, in exact arithmetic."""
