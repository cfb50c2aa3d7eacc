"""An index of the operators that each file of a folder defines. Callers must hold `LOCK`."""

from __future__ import annotations

import os

from cpugate._files import cause, identity, is_settled, raise_if_exhausted, same_file_key, status_of
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.errors import FileError
from cpugate.gate.clashes import find_clashes
from cpugate.gate.platform_rules import foreign
from cpugate.loading.builds import binary_at, library_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from cpugate._files import Identity
    from cpugate.cpu.target import Target
    from cpugate.formats.library import Library
    from cpugate.stamp.facts import OperatorRecord

    Summary = tuple[str, str, tuple[str, ...]]  # a file's family, its label, and its operators


class Catalog:
    """An index of one source, made once so that each lookup takes constant time."""

    def __init__(self, folder: str, origin: str) -> None:
        self.folder, self.origin, self.problem = folder, origin, ""
        self.operators: dict[str, tuple[str, ...]] = {}  # by file name
        self.labels: dict[str, str] = {}  # by file name
        self.files: dict[str, list[str]] = {}  # by operator
        self._identities: dict[str, Identity] = {}  # by file name; "" is the folder itself
        self._is_settled = True
        self._family_of: dict[str, str] = {}
        self._families: dict[str, list[str]] = {}
        self._plugins: dict[tuple[str, ...], Plugins] = {}
        self._remember("")
        try:
            names = library_names(folder)
        except (OSError, ValueError) as error:
            raise_if_exhausted(error)
            names, self.problem = [], cause(error)
        debug(f"{folder} ({origin}): {self.problem or f'{len(names)} libraries'}")
        for name, status in self._distinct(names):
            family, self.labels[name], self.operators[name] = self._summary(name, status)
            self._family_of[name] = family
            self._families.setdefault(family, []).append(name)
            for operator in self.operators[name]:
                self.files.setdefault(operator, []).append(name)
        self._namespaces = {operator.partition("::")[0] for operator in self.files}

    def __contains__(self, name: str) -> bool:
        """Whether a file names this operator, or an operator of this namespace."""
        return name in self.files or name in self._namespaces

    def is_current(self, operator: str = "") -> bool:
        """Whether the folder's listing, and the files that decide `operator`, are unchanged."""
        plugins = self._plugins.get(self._families_with(operator))
        names = plugins.files_read if plugins else self._members(self._families_with(operator))
        for name in ("", *names):
            status = self._status(name)
            if self._identities.get(name) != (status and identity(status)):
                return False
        return self._is_settled

    def plugins_with(self, operator: str, target: Target) -> Plugins:
        families = self._families_with(operator)
        if families not in self._plugins:
            # Registration is all or nothing, so look for clashes over the plugin's other operators.
            theirs = {each for name in self._members(families) for each in self.operators[name]}
            rivals = {family for each in theirs for family in self._families_with(each)}
            members = {family: self._members([family]) for family in rivals}
            self._plugins[families] = Plugins(self.folder, families, members, target)
        return self._plugins[families]

    def _families_with(self, operator: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._family_of[name] for name in self.files.get(operator, ())))

    def _members(self, families: Iterable[str]) -> list[str]:
        return [name for family in families for name in self._families[family]]

    def _summary(self, name: str, status: os.stat_result | None) -> Summary:
        try:
            if status:
                return facts.remembered(
                    self.folder, name, "summary", lambda: _summarise(self.folder, name), status
                )
        except FileError as error:
            raise_if_exhausted(error)
        return (*_family_and_label(name), ())

    def _distinct(self, names: list[str]) -> list[tuple[str, os.stat_result | None]]:
        """Each file once. Of a file and a link to it, the file's own name is kept."""
        found: dict[object, tuple[str, os.stat_result | None]] = {}
        for name in names:
            status = self._remember(name)
            key = same_file_key(status, name)
            if key not in found or os.path.islink(os.path.join(self.folder, found[key][0])):
                found[key] = name, status
        return list(found.values())

    def _remember(self, name: str) -> os.stat_result | None:
        status = self._status(name)
        if status:
            self._identities[name] = identity(status)
            self._is_settled = self._is_settled and is_settled(status)
        return status

    def _status(self, name: str) -> os.stat_result | None:
        return status_of(f"{self.folder}{os.sep}{name}")


class Plugins:
    """The stamps of the families that define an operator. Their other operators reuse it."""

    def __init__(
        self, folder: str, own: tuple[str, ...], members: dict[str, list[str]], target: Target
    ) -> None:
        """`members` has the file names of the `own` families, and of those that may clash."""
        self.files_read = [name for names in members.values() for name in names]
        families = {
            family: [binary_at(os.path.join(folder, name), target) for name in names]
            for family, names in members.items()
        }
        native = {
            family: [each for each in binaries if _is_native(each.library, target)]
            for family, binaries in families.items()
        }
        clashes = [each for each in find_clashes(native) if not set(own).isdisjoint(each.families)]
        self.clash = "\n".join(each.reason.message for each in clashes)
        self.binaries = [binary for family in own for binary in families[family]]
        self.records: dict[str, dict[str, OperatorRecord]] = {}  # by operator, then by path
        for binary in self.binaries:
            for record in binary.library.stamp.operators:
                self.records.setdefault(record.name, {})[binary.path] = record


def _summarise(folder: str, name: str) -> Summary:
    """This is cheap, since it searches the file's bytes and parses no header."""
    from cpugate.stamp.operators import operator_names
    from cpugate.stamp.search import platform_strings

    records = platform_strings(os.path.join(folder, name))
    return (*_family_and_label(name), operator_names(records))


def _family_and_label(name: str) -> tuple[str, str]:
    from cpugate.gate.family import family_name, split_name

    return family_name(name), split_name(name)[1]


def _is_native(library: Library, target: Target) -> bool:
    return not foreign(library, target) and library.system.libc in ("", target.system.libc)
