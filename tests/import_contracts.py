"""Two contracts that import-linter lacks."""

import sys
from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, fields, output


def is_within(module, packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


class AllowList(Contract):
    """For the trusted base: whatever is not listed is forbidden."""

    trusted = fields.ListField(subfield=fields.StringField())
    harmless = fields.ListField(subfield=fields.StringField())
    libraries = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        allowed = [*self.trusted, *self.harmless, *self.libraries, *sys.stdlib_module_names]
        breaches = [
            f"{module} imports {imported}"
            for module in sorted(graph.modules)
            if is_within(module, self.trusted)
            for imported in sorted(graph.find_modules_directly_imported_by(module))
            if not is_within(imported, allowed)
        ]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check):
        for breach in check.metadata["breaches"]:
            output.print_error(breach)


class NoCircles(Contract):
    """Imports inside functions count, and so do those between a package and its own modules."""

    def check(self, graph, verbose):
        imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" imports ".join(check.metadata["circle"]))
