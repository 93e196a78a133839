"""Keeps a results file from mixing versions or machines unnoticed."""

import warnings

from sat2stat.bench.journal import Journal
from sat2stat.bench.results import hardware
from solvers.kernel.errors import InputError
from stationarity.files.files import PathLike


class MixingGuard:
    def __init__(self, path: PathLike, journal: Journal, mix_versions: bool) -> None:
        self._path, self._mix_versions = path, mix_versions
        self._versions = {name: set(own) for name, own in journal.versions.items()}
        self._machines = set(journal.machines) - {""}
        self._announced: set[str] = set()
        if unknown := [name for name, own in self._versions.items() if "" in own]:
            self._warn(
                f"the versions and machine of its earlier runs of {', '.join(unknown)} are "
                "unknown; use another file if they may have changed"
            )

    def admit_version(self, tester: str, version: str) -> None:
        known = self._versions.setdefault(tester, set())
        if version and version not in known and (earlier := sorted(known - {""})):
            change = f"holds runs of {tester} at {' and '.join(earlier)}, but it is now {version}"
            if not self._mix_versions:
                raise InputError(
                    f"{self._path}: {change}; restore that version, rename the tester, use "
                    "another file, or accept the mixture with --mix-versions"
                )
            self._warn(f"{change}; the report will name each")
        known.add(version)

    def admit_machine(self, machine: str) -> None:
        """Warns once for each kind of hardware, since a cluster may have many equal workers."""
        if not machine or machine in self._machines:
            return
        if self._machines and hardware(machine) not in self._announced:
            self._warn(
                f"holds runs from [{min(self._machines)}], and now gets runs from [{machine}]; "
                "their times may not compare, so use another file to keep them apart"
            )
        self._announced.add(hardware(machine))
        self._machines.add(machine)

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._path}: {message}", stacklevel=2)
