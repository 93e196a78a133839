"""The font of a report's plots."""

import string
import tempfile
import weakref
from collections.abc import Container, Iterable
from pathlib import Path

from fontTools import subset  # type: ignore[import-untyped]
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

FAMILY = "DejaVu Sans"


def known_letters() -> Container[int]:
    return font_manager.get_font(font_manager.findfont(FAMILY)).get_charmap()


class SmallFont:
    """A temporary copy of the font with only ASCII and the letters of `names`.

    Matplotlib parses the font's file anew for each PDF, which for the whole font takes longer
    than drawing the plot.
    """

    def __init__(self, names: Iterable[str]) -> None:
        options = subset.Options(notdef_outline=True, glyph_names=True)
        options.drop_tables += ["FFTM", "MATH"]
        options.layout_features.remove("liga")  # a ligature makes a PDF embed the font twice
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join([string.printable, "\N{MINUS SIGN}", *names]))
        with (
            subset.load_font(str(font_manager.findfont(FAMILY)), options) as font,
            tempfile.NamedTemporaryFile(suffix=".ttf", delete=False) as stream,
        ):
            self._path = stream.name
            weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
            subsetter.subset(font)
            font.save(stream)

    def apply(self, figure: Figure) -> None:
        for text in figure.findobj(Text):
            text.get_fontproperties().set_file(self._path)
