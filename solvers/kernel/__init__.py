"""Trusted: exact numbers, forms, the model of a function, and the steps of a proof."""
