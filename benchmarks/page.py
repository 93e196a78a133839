"""The page that the benchmarks write: sections of text and tables, and a list of the losses."""

import inspect
import math
import textwrap


class Unavailable(Exception):
    """A section needs data or a program that is not here."""


class Page:
    def __init__(self):
        self.blocks, self.losses, self.missed = [], [], []

    def say(self, text):
        self.blocks.append(wrapped(text))

    def table(self, header, rows):
        lines = ["| " + " | ".join(map(shown, row)) + " |" for row in (header, *rows)]
        self.blocks.append("\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]))

    def aim(self, what, value, unit="", *, most=math.inf, least=-math.inf):
        if not least <= value <= most:
            aim = least if value < least else most
            measured = f"{shown(value)}{unit}" if math.isfinite(value) else "out of time"
            self.missed.append(f"{what}: {measured}, for an aim of {aim}{unit}.")


def wrapped(text, indent=""):
    return "\n\n".join(
        textwrap.fill(paragraph, 100, subsequent_indent=indent, break_on_hyphens=False)
        for paragraph in inspect.cleandoc(text).split("\n\n")
    )


def shown(value):
    """Two digits are all that a noisy machine supports."""
    if not isinstance(value, float):
        return str(value)
    if math.isinf(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
