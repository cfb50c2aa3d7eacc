"""An index of the operators that each file of a folder defines. Callers must hold `LOCK`."""

from __future__ import annotations

import os

from cpugate._files import cause, identity, is_settled, raise_if_exhausted, same_file_key, status_of
from cpugate._text import debug
from cpugate.cache import facts
from cpugate.errors import FileError
from cpugate.gate.clashes import definitions_in, find_clashes
from cpugate.gate.platform_rules import foreign
from cpugate.loading.builds import binary_at, library_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from cpugate._files import Identity
    from cpugate.cpu.target import Target
    from cpugate.formats.library import Library
    from cpugate.gate.clashes import Definition
    from cpugate.stamp.facts import OperatorRecord

    # A file's family, its label, its operators, and those of them that it overrides.
    Summary = tuple[str, str, tuple[str, ...], tuple[str, ...]]


class Catalog:
    """An index of one source, made once so that each lookup takes constant time."""

    def __init__(self, folder: str, origin: str) -> None:
        self.folder = folder
        self.origin = origin  # such as "CPUGATE_PATH"
        self.problem = ""  # why the folder can't be listed
        self.operators: dict[str, tuple[str, ...]] = {}  # by file name
        self.labels: dict[str, str] = {}  # by file name
        self.files: dict[str, list[str]] = {}  # by operator
        self.overriding: set[str] = set()  # the operators that it declares to override
        self.family_of: dict[str, str] = {}  # by file name
        self._identities: dict[str, Identity] = {}  # by file name; "" is the folder itself
        self._is_settled = True  # no file is so new that a change could leave its time the same
        self._families: dict[str, list[str]] = {}  # each family's file names
        self._plugins: dict[tuple[str, ...], Plugins] = {}  # by the families with an operator
        self._remember("")
        try:
            names = library_names(folder)
        except (OSError, ValueError) as error:
            raise_if_exhausted(error)
            names = []
            self.problem = cause(error)
        debug(f"{folder} ({origin}): {self.problem or f'{len(names)} libraries'}")
        for name, status in self._distinct(names):
            family, label, operators, overriding = self._summary(name, status)
            self.overriding.update(overriding)
            self.labels[name] = label
            self.operators[name] = operators
            self.family_of[name] = family
            self._families.setdefault(family, []).append(name)
            for operator in operators:
                self.files.setdefault(operator, []).append(name)
        self._namespaces = {operator.partition("::")[0] for operator in self.files}

    def __contains__(self, name: str) -> bool:
        """Whether a file names this operator, or an operator of this namespace."""
        return name in self.files or name in self._namespaces

    def is_current(self, operator: str = "") -> bool:
        """Whether the folder's listing, and the files that decide `operator`, are unchanged."""
        families = self._families_with(operator)
        plugins = self._plugins.get(families)
        names = plugins.files_read if plugins else self._members(families)
        for name in ("", *names):
            status = self._status(name)
            now = identity(status) if status else None
            if now != self._identities.get(name):
                return False
        return self._is_settled

    def plugins_with(self, operator: str, target: Target) -> Plugins:
        families = self._families_with(operator)
        if families not in self._plugins:
            members = {family: self._families[family] for family in self._rivals_of(families)}
            self._plugins[families] = Plugins(self.folder, families, members, target)
        return self._plugins[families]

    def _rivals_of(self, families: Iterable[str]) -> set[str]:
        """These families, and all that share any operator with them.

        Registration is all or nothing, so a clash over one operator stops a plugin's others too.
        """
        operators: set[str] = set()
        for name in self._members(families):
            operators.update(self.operators[name])
        rivals: set[str] = set()
        for operator in operators:
            rivals.update(self._families_with(operator))
        return rivals

    def _families_with(self, operator: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.family_of[name] for name in self.files.get(operator, ())))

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
        return (*_family_and_label(name), (), ())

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
        binaries = {}
        native = {}  # a build for another platform clashes with none of these
        for family, names in members.items():
            found = [binary_at(os.path.join(folder, name), target) for name in names]
            binaries[family] = found
            native[family] = [binary for binary in found if _is_native(binary.library, target)]
        clashes = [clash for clash in find_clashes(native) if set(own) & set(clash.families)]
        self.clash = "\n".join(clash.reason.message for clash in clashes)
        self.binaries = [binary for family in own for binary in binaries[family]]
        self._native = {family: native[family] for family in own}
        self._definitions: dict[str, list[Definition]] = {}  # by operator; filled when asked for
        self.records: dict[str, dict[str, list[OperatorRecord]]] = {}  # by operator, then by path
        for binary in self.binaries:
            for record in binary.library.stamp.operators:
                by_path = self.records.setdefault(record.name, {})
                by_path.setdefault(binary.path, []).append(record)

    def definitions_of(self, operator: str) -> tuple[Definition, ...]:
        """In the builds for this platform."""
        if not self._definitions:
            for definition in definitions_in(self._native):
                self._definitions.setdefault(definition.name, []).append(definition)
        return tuple(self._definitions.get(operator, ()))


def _summarise(folder: str, name: str) -> Summary:
    """This is cheap, since it searches the file's bytes and parses no header."""
    from cpugate.stamp.operators import operator_names, overriding_names
    from cpugate.stamp.search import platform_strings

    records = platform_strings(os.path.join(folder, name))
    return (*_family_and_label(name), operator_names(records), overriding_names(records))


def _family_and_label(name: str) -> tuple[str, str]:
    from cpugate.gate.family import family_name, split_name

    label = split_name(name)[1]
    return family_name(name), label


def _is_native(library: Library, target: Target) -> bool:
    return not foreign(library, target) and library.system.libc in ("", target.system.libc)
