"""The exceptions that sat2stat raises on purpose."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class Sat2StatError(Exception):
    """The root of every exception that sat2stat raises on purpose."""


class InputError(Sat2StatError, ValueError):
    """A file or an argument cannot be used; the message gives the place and the cause."""


class LimitError(InputError):
    """An input, or what would be built from it, passes a stated size limit."""


class Undecided(Sat2StatError):
    """A search gives up; the message says why."""


class MissingExtraError(Sat2StatError, ImportError):
    """The job needs an optional dependency; the message gives the install command."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtraError(
            f'this needs {module.partition(".")[0]}; run: pip install "sat2stat[{extra}]"'
        ) from None
