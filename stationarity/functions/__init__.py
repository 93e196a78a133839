"""Trusted: functions written in NumPy's notation, and the graphs that they become.

Read in the order in which a function travels:

1. `tracing` calls the user's code on an `Expression` (`expression`), which records what happens.
   Code that converts it to an array runs as a copy (`rebinding`). What a loop did entry by
   entry is then put into arrays (`batching`).
2. `notation` spells each of NumPy's operations as nodes.
3. `node` is one step of the graph. What it computes stands in the one table, `operations`.
4. `function` finishes the graph for `certify`; `lowering` turns it into a model for `test`.

`function_file` keeps a function on disk, with its constraints.
"""
