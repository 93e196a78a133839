"""Exact linear algebra and optimisation for the searches. No checker uses it."""
