"""Lets an object show itself through a writer that a higher layer installs."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

Style: TypeAlias = Literal["line", "text", "latex", "html"]
Writer: TypeAlias = Callable[[object, Style], str | None]
"""Spells an object in a style, or gives None if the style does not suit it."""


class Displayed:
    """`repr` gives one line, `print` a few, and a notebook a formula or a table."""

    writer: Writer = staticmethod(lambda _value, _style: None)

    def __repr__(self) -> str:
        return f"<{Displayed.writer(self, 'line') or type(self).__name__}>"

    def __str__(self) -> str:
        return Displayed.writer(self, "text") or repr(self)

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        # IPython's stack holds the containers around this object; in them it gets one line.
        printer.text(repr(self) if len(printer.stack) > 1 else str(self))

    def _repr_latex_(self) -> str | None:
        return Displayed.writer(self, "latex")

    def _repr_html_(self) -> str | None:
        return Displayed.writer(self, "html")
