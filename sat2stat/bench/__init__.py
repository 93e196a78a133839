"""Run testers on a suite, each run in its own process, and report the results."""
