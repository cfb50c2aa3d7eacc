"""Open each plugin once, and take its kernels. Callers must hold `LOCK`."""

from __future__ import annotations

import os

from cpugate import _native
from cpugate.cache import facts
from cpugate.loading.builds import Builds, for_dlopen, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.dispatch.binding import Tables

    Entry = tuple[int, int, int]  # a kernel's function, data and flags

_TABLES_LAYOUT = "binder 1: "  # so that cached tables of another layout are never read
# By path: what each open plugin has registered, by the text of the schema.
_registered: dict[str, dict[str, Entry]] = {}


class PluginBuild:
    """One operator of one build. If it can't be loaded, its verdict in `builds` says why."""

    def __init__(self, builds: Builds, path: str, key: str, schema: str) -> None:
        self.key, self.needs = key, builds.verdicts[path].needs
        self._builds, self._path, self._schema = builds, path, schema

    def open(self) -> Entry | None:
        path, verdicts = self._path, self._builds.verdicts
        if path not in _registered:
            entries = self._builds.open(path, _register)
            facts.save()
            if entries is None:
                return None
            _registered[path] = entries
        if self._schema not in _registered[path]:
            message = f"did not register {self._schema}"
            verdicts[path] = refusal(verdicts[path], path, "no-operator", message)
        return _registered[path].get(self._schema)


def binder_for(path: str, schema: str) -> _native.Binder:
    """The binder of an operator of the build at `path`, which must be one that runs here.

    Its tables are cached, which spares a warm start the import of the type system. They depend
    on the word size, which is the same in all processes that can run the build.
    """
    folder, name = os.path.split(path)
    tables = facts.remembered(folder, name, _TABLES_LAYOUT + schema, lambda: _plain_tables(schema))
    if tables:
        return _native.Binder(*tables)
    from cpugate.dispatch.binding import make_binder
    from cpugate.types.parser import parse_schema

    return make_binder(parse_schema(schema))


def _plain_tables(schema: str) -> Tables | None:
    from cpugate.dispatch.binding import plain_tables
    from cpugate.types.parser import parse_schema

    return plain_tables(parse_schema(schema))


def _register(path: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    # The plugin registers the same strings that its stamp holds, so reuse their parsed form.
    parsed = {each.text: each for part in facts.read_facts(path) for each in part.stamp.operators}
    for raw, function, data, flags in _native.open_plugin(for_dlopen(path)):
        text = raw.decode("utf-8", "backslashreplace")
        record = parsed.get(text)
        if record is None:
            from cpugate.stamp.operators import read_operator

            record = read_operator(text)
        if record.problem or not function or record.schema in entries:
            raise OSError(
                record.problem or f"it registers {record.name} twice, or without a kernel"
            )
        entries[record.schema] = function, data, flags
    return entries
