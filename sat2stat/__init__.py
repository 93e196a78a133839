"""Exact, certified stationarity tests for nonsmooth functions, and their reductions from SAT.

The names in `__all__` are the public API. Each loads on first use, so importing is instant.
"""

from sat2stat import _exports

__version__ = "0.3.0"
__all__ = sorted(_exports.HOMES)  # noqa: PLE0605
__getattr__ = _exports.load

_exports.refuse_shadowed_packages()

from solvers import display as _display  # noqa: E402


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _written(value: object, style: _display.Style) -> str | None:
    from sat2stat.presentation.objects import written

    return written(value, style)


_display.Displayed.writer = _written
