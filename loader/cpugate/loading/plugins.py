"""Open each plugin once, and take its kernels. Callers must hold `LOCK`."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._files import identity, same_file_key, status_of
from cpugate.cache import facts
from cpugate.errors import IncompatibleError
from cpugate.loading.builds import Builds, for_dlopen, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cpugate._files import Identity
    from cpugate.dispatch.binding import Tables
    from cpugate.stamp.facts import OperatorRecord

    Entry = tuple[int, int, int]  # a kernel's function, data and flags

_NO_KERNEL = (0, 0, 0)  # for an overload that an override leaves to the next build
# By path: what each open plugin has registered, by the meaning of the schema.
_registered: dict[str, dict[str, Entry]] = {}
_opened_as: dict[str, Identity | None] = {}  # by path


class PluginBuild:
    """One operator of one build. If it can't be loaded, its verdict in `builds` says why."""

    def __init__(
        self, builds: Builds, path: str, family: str, key: str, overloads: Sequence[OperatorRecord]
    ) -> None:
        self.key = key
        self.path = sys.intern(path)  # so that C can match a handle to its build by identity
        self.plugin = os.path.join(os.path.dirname(path), family)
        self.needs = builds.verdicts[path].needs
        self._builds = builds
        self._overloads = overloads

    def open(self) -> tuple[Entry, ...] | None:
        """An entry for each overload."""
        path = self.path
        if path not in _registered:
            entries = self._builds.open(path, lambda path: _register(path, self.plugin))
            facts.save()
            if entries is None:
                return None
            _registered[path] = entries
            _opened_as[path] = _identity_of(path)
        found = [_registered[path].get(record.meaning, _NO_KERNEL) for record in self._overloads]
        if _NO_KERNEL in found and _opened_as[path] != _identity_of(path):
            raise IncompatibleError(
                f"{path} has changed since this process opened it, and a plugin can't be "
                f"reloaded: restart Python to call {self._overloads[0].name}"
            )
        if set(found) == {_NO_KERNEL}:
            verdicts = self._builds.verdicts
            message = f"did not register {self._overloads[0].schema}"
            verdicts[path] = refusal(verdicts[path], path, "load-failed", message)
            return None
        return tuple(found)


def binder_for(path: str, schema: str) -> _native.Binder:
    """The binder of an operator of the build at `path`, which must be one that runs here.

    Its tables are cached, which spares a warm start the import of the type system. They depend
    on the word size, which is the same in all processes that can run the build.
    """
    folder, name = os.path.split(path)
    tables = facts.remembered(folder, name, f"binder of {schema}", lambda: _plain_tables(schema))
    if tables:
        return _native.Binder(*tables)
    from cpugate.dispatch.binding import make_binder
    from cpugate.types.parser import parse_schema

    return make_binder(parse_schema(schema))


def _plain_tables(schema: str) -> Tables | None:
    from cpugate.dispatch.binding import plain_tables
    from cpugate.types.parser import parse_schema

    return plain_tables(parse_schema(schema))


def _identity_of(path: str) -> Identity | None:
    status = status_of(path)
    return identity(status) if status else None


def _state_key(plugin: str) -> bytes:
    """Equal for all builds of a plugin, by whichever path their folder is reached."""
    folder, family = os.path.split(plugin)
    return os.fsencode(f"{same_file_key(status_of(folder), folder)}/{family}")


def _register(path: str, plugin: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    # The plugin registers the same strings that its stamp holds, so reuse their parsed form.
    parsed: dict[str, OperatorRecord] = {}
    for library in facts.read_facts(path):
        parsed |= {record.text: record for record in library.stamp.operators}
    for raw, function, data, flags in _native.open_plugin(for_dlopen(path), _state_key(plugin)):
        text = raw.decode("utf-8", "backslashreplace")
        record = parsed.get(text)
        if record is None:
            from cpugate.stamp.operators import read_operator

            record = read_operator(text)
        if record.problem or not function or record.meaning in entries:
            raise OSError(
                record.problem or f"it registers {record.name} twice, or without a kernel"
            )
        entries[record.meaning] = function, data, flags
    return entries
