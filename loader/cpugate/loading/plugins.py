"""Open each plugin once, and take its kernels. Callers must hold `LOCK`."""

from __future__ import annotations

import os

from cpugate import _native
from cpugate.cache import facts
from cpugate.gate.family import split_name
from cpugate.loading.builds import Builds, refusal
from cpugate.stamp.operators import read_operator

TYPE_CHECKING = False
if TYPE_CHECKING:
    Entry = tuple[int, int, int]  # a kernel's function, data and flags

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


def keys_of(paths: list[str]) -> list[str]:
    """Each build's key: its label, or its file name if the label is missing or not unique."""
    names = [os.path.basename(path) for path in paths]
    labels = [split_name(name)[1] for name in names]
    return [
        label if label and labels.count(label) == 1 else name
        for name, label in zip(names, labels, strict=True)
    ]


def _register(path: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for text, function, data, flags in _native.open_plugin(path):
        record = read_operator(text.decode("utf-8", "backslashreplace"))
        if record.problem or not function or record.schema in entries:
            raise OSError(
                record.problem or f"it registers {record.name} twice, or without a kernel"
            )
        entries[record.schema] = function, data, flags
    return entries
