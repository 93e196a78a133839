"""Trusted: networks, their losses, and the objective that training minimised."""
