"""How work is run: time and memory limits, child processes and workers. No proof rests on it."""
