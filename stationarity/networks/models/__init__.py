"""Trusted: networks, their readers, their losses, and the objective that training minimised."""
