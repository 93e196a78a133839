"""Measure, and print docs/performance.md: `python -m benchmarks [SECTION ...]`.

The exit code is 1 if a section fails, as it does on a wrong verdict. Missed aims go on the page.
"""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path

import psutil

import sat2stat
from benchmarks import convex, formulas, lean, mpec, networks, overheads, peers, solver_outputs
from benchmarks.page import Page, Unavailable, wrapped

SECTIONS = {
    "formulas": ("Formulas", formulas.measure),
    "families": ("Against the peers", peers.families),
    "applied": ("Functions from applied fields", peers.applied_fields),
    "held-out": ("Families that nothing was tuned on", peers.held_out_families),
    "mpec": ("MPECs", mpec.measure),
    "certify": ("Judging a solver's answer", solver_outputs.measure),
    "networks": ("Networks", networks.measure),
    "convex": ("The convex relaxation", convex.measure),
    "lean": ("The checker in Lean", lean.measure),
    "overheads": ("Overheads", overheads.measure),
}


def opening(page, minutes, busy):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    method = f"""**How fast is sat2stat, and where does it lose?** This page is the output of one
    run of `python -m benchmarks`, in a checkout with the `test` extra. Name a section, as in
    `python -m benchmarks mpec`, to run it alone.

    The run took {minutes:.0f} minutes on {processor[1] if processor else platform.machine()}
    with {os.cpu_count()} cores, {busy:.0f}% busy in all, and
    {psutil.virtual_memory().total / 2**30:.0f} GiB. It used sat2stat {sat2stat.__version__},
    Python {platform.python_version()} and HiGHS {version("highspy")}. Times are CPU seconds on one
    core, and can move by half between runs. A dash means that time ran out. A *peer* is an open
    solver that can answer the same question: HiGHS, which is inexact, Yices or z3."""
    blocks = ["# Performance", wrapped(method)]
    for title, items in (("Where it loses", page.losses), ("Aims that it misses", page.missed)):
        if items:
            blocks += [f"## {title}", "\n".join(wrapped(f"- {item}", "  ") for item in items)]
    return blocks


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}; there are {', '.join(SECTIONS)}")
    page, started, has_failed = Page(), time.monotonic(), False
    output = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # what the solvers print must not reach the page
    psutil.cpu_percent()
    for name in names:
        title, measure = SECTIONS[name]
        first = len(page.blocks)
        page.blocks.append(f"## {title}")
        try:
            measure(page)
        except Unavailable as lack:
            page.say(f"Not measured: {lack}.")
        except Exception as error:  # the other sections took too long to be thrown away
            traceback.print_exc()
            page.say(f"**This section failed:** {error!r}")
            has_failed = True
        print(
            *page.blocks[first:], f"{time.monotonic() - started:.0f} s", sep="\n", file=sys.stderr
        )
    minutes = (time.monotonic() - started) / 60
    with output:
        print(*opening(page, minutes, psutil.cpu_percent()), *page.blocks, sep="\n\n", file=output)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
