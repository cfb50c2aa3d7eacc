"""A file that describes machines: a recorded host, or the saved output of a command."""

from __future__ import annotations

import io
import json
import os

from cpugate._files import open_regular
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, FileError
from cpugate.targets import kubernetes, pasted
from cpugate.targets.linux_description import linux_machine
from cpugate.targets.macos_description import macos_machine
from cpugate.targets.recorded import from_record

# A thousand nodes, as `kubectl` prints them, are about half of it.
MAX_BYTES = 32 << 20
_WHAT_TO_PASTE = (
    "it is not the JSON of `cpugate host --json`, and lists no CPU flags\n"
    "Save all the output of one of these: `lscpu`, `cat /proc/cpuinfo`, `sysctl -a` on macOS, "
    "`kubectl get nodes -o json`"
)


def read_machines(path: str, name: str = "") -> list[Target]:
    """The machines at `path`. One without a name of its own gets `name`, or the file's."""
    try:
        # Buffered, since one read of /proc/cpuinfo gives only a page.
        with io.BufferedReader(open_regular(path)) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FileError(f"it is longer than the limit of {MAX_BYTES} bytes")
        machines = machines_in(data.decode(json.detect_encoding(data), "replace"))
    except (ConfigError, FileError) as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path}: not the JSON of `cpugate host --json`, `lscpu -J` or `kubectl`: {error}"
        ) from None
    name = name or os.path.splitext(os.path.basename(path))[0]
    return [
        each.replace(name=each.name or (f"{name}-{number}" if machines[1:] else name))
        for number, each in enumerate(machines, 1)
    ]


def machines_in(text: str) -> list[Target]:
    lines = pasted.plain_lines(text)
    text = "\n".join(lines)
    if text.lstrip().startswith(("[]", "[{", "[\n", '["')):
        raise ConfigError("expected the JSON object of `cpugate host --json`, not a list")
    machines = []
    for document in pasted.json_documents(text):
        if "lscpu" in document:
            pairs = tuple(pasted.fields_of_lscpu_json(document["lscpu"]))
            machines.append(_described(pasted.Fields(pairs)))
        elif nodes := list(kubernetes.nodes_of_json(document)):
            machines += kubernetes.machines(nodes)
        else:
            machines.append(from_record(document))
    if machines:
        return machines
    if "kubernetes.io/" in text and (nodes := list(kubernetes.nodes_of_text(text))):
        return kubernetes.machines(nodes)
    return [_described(pasted.fields_of_lines(lines))]


def _described(fields: pasted.Fields) -> Target:
    machine = macos_machine(fields) or linux_machine(fields)
    if machine is None:
        raise ConfigError(_WHAT_TO_PASTE)
    return machine
