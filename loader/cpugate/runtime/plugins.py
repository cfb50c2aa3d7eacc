"""Opening plugins, each once, and taking their kernels. Hold the lock."""

from __future__ import annotations

import os

from cpugate import _native
from cpugate.gate.family import split_name
from cpugate.runtime import facts
from cpugate.runtime.admission import open_if_fit, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target
    from cpugate.gate.verdict import Verdict
    from cpugate.stamp.facts import OperatorRecord

    Entry = tuple[int, int, int]  # a kernel's function, data and flags

# By path: what each open plugin has registered, by the text of the schema.
_registered: dict[str, dict[str, Entry]] = {}


class PluginBuild:
    """One operator of one build. `verdicts` learns of a failure to load."""

    def __init__(
        self,
        path: str,
        key: str,
        record: OperatorRecord,
        verdicts: dict[str, Verdict],
        target: Target,
    ) -> None:
        self.key, self.needs = key, verdicts[path].needs
        self._path, self._record, self._verdicts, self._target = path, record, verdicts, target

    def open(self) -> Entry | None:
        path, record = self._path, self._record
        if path not in _registered:
            entries, self._verdicts[path] = open_if_fit(path, self._target, self._register)
            facts.save()
            if entries is None:
                return None
            _registered[path] = entries
        if record.schema not in _registered[path]:
            message = f"did not register {record.schema}"
            self._verdicts[path] = refusal(self._verdicts[path], path, "no-operator", message)
        return _registered[path].get(record.schema)

    def _register(self, path: str) -> dict[str, Entry]:
        from cpugate.stamp.operators import read_operator

        entries: dict[str, Entry] = {}
        for text, function, data, flags in _native.open_plugin(path):
            record = read_operator(text.decode("utf-8", "backslashreplace"))
            if record.problem or not function or record.schema in entries:
                raise OSError(
                    record.problem or f"it registers {record.name} twice, or without a kernel"
                )
            entries[record.schema] = function, data, flags
        return entries


def keys_of(paths: list[str]) -> list[str]:
    """A build's key is its label; or its file name, where that would not tell it apart."""
    names = [os.path.basename(path) for path in paths]
    labels = [split_name(name)[1] for name in names]
    return [
        label if label and labels.count(label) == 1 else name
        for name, label in zip(names, labels, strict=True)
    ]
