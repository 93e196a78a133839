"""The names that a help text lists, as in `help="{engines}."`, come from the registries."""

import pkgutil
from typing import Any

from typer.core import TyperCommand

# Named and not imported: loading them takes several times as long as the rest of the start.
_REGISTRIES = {
    "{engines}": "solvers.engines:ENGINES",
    "{reductions}": "reductions.catalogue:REDUCTIONS",
    "{families}": "sat2stat.suites.families:FAMILIES",
    "{recipes}": "sat2stat.suites.families:RECIPES",
    "{testers}": "sat2stat.bench.builtin:BUILTIN",
}


class CommandWithNames(TyperCommand):
    """Fills the names in only when its own help is shown."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters: list[Any] = self.params
        for parameter in parameters:
            for word, registry in _REGISTRIES.items():
                if word in (parameter.help or ""):
                    names = ", ".join(pkgutil.resolve_name(registry))
                    parameter.help = parameter.help.replace(word, names)
        super().format_options(ctx, formatter)
