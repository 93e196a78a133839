"""Exact, certified stationarity tests for nonsmooth functions, and their reductions from SAT.

The names in `__all__` are the public API. Each loads on first use, so importing is instant.
"""

from sat2stat._shadowing import refuse_shadowed_packages

__version__ = "0.2.0"

refuse_shadowed_packages()

from sat2stat._exports import HOMES as _HOMES  # noqa: E402
from sat2stat._exports import load as __getattr__  # noqa: E402, F401
from solvers import display as _display  # noqa: E402

__all__ = sorted(_HOMES)  # noqa: PLE0605


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _written(value: object, style: _display.Style) -> str | None:
    from sat2stat.presentation.objects import written

    return written(value, style)


_display.Displayed.writer = _written
