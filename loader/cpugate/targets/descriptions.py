"""A file that describes machines: a recorded host, or the saved output of a command."""

from __future__ import annotations

import io
import json
import os
from typing import Any

from cpugate._files import open_regular
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, FileError
from cpugate.targets import brand_description, kubernetes, pasted
from cpugate.targets.linux_description import linux_machine
from cpugate.targets.macos_description import macos_machine
from cpugate.targets.recorded import from_record

# A thousand nodes, as `kubectl` prints them, are about half of it.
MAX_BYTES = 32 << 20
_NO_FLAGS = "it is not the JSON of `cpugate host --json`, and lists no CPU flags"


def read_machines(path: str, name: str = "") -> list[Target]:
    """The machines at `path`. One without a name of its own gets `name`, or the file's."""
    try:
        machines = machines_in(_read_text(path))
    except (ConfigError, FileError) as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path}: not the JSON of `cpugate host --json`, `lscpu -J` or `kubectl`: {error}"
        ) from None
    name = name or os.path.splitext(os.path.basename(path))[0]
    named = []
    for number, machine in enumerate(machines, start=1):
        default_name = f"{name}-{number}" if len(machines) > 1 else name
        named.append(machine.replace(name=machine.name or default_name))
    return named


def machines_in(text: str) -> list[Target]:
    lines = pasted.plain_lines(text)
    text = "\n".join(lines)
    is_powershells = '"DeviceID"' in text
    # Of a machine with several sockets, PowerShell's JSON is a list of like chips.
    if text.lstrip().startswith(("[]", "[{", "[\n", '["')) and not is_powershells:
        raise ConfigError("expected the JSON object of `cpugate host --json`, not a list")
    machines = []
    for document in pasted.json_documents(text):
        machines += _machines_in_json(document)
    if machines:
        return machines[:1] if is_powershells else machines
    nodes = kubernetes.nodes_of_text(text)
    if nodes:
        return kubernetes.machines(nodes)
    pairs = (*pasted.fields_of_lines(lines).pairs, *brand_description.fields_of_table(lines))
    return [_described(pasted.Fields(pairs or (("name", text.strip()),)))]


def _read_text(path: str) -> str:
    # Buffered, since one read of /proc/cpuinfo gives only a page.
    with io.BufferedReader(open_regular(path)) as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise FileError(f"it is longer than the limit of {MAX_BYTES} bytes")
    return data.decode(json.detect_encoding(data), "replace")


def _machines_in_json(document: dict[str, Any]) -> list[Target]:
    if "lscpu" in document:
        pairs = tuple(pasted.fields_of_lscpu_json(document["lscpu"]))
        return [_described(pasted.Fields(pairs))]
    nodes = kubernetes.nodes_of_json(document)
    if nodes:
        return kubernetes.machines(nodes)
    fields = pasted.Fields(tuple(brand_description.fields_of_json(document)))
    if "features" not in document and (machine := brand_description.named_machine(fields)):
        return [machine]
    return [from_record(document)]


def _described(fields: pasted.Fields) -> Target:
    machine = macos_machine(fields) or linux_machine(fields)
    machine = machine or brand_description.named_machine(fields)
    if machine is None:
        raise ConfigError(f"{_NO_FLAGS}\n{pasted.WHAT_TO_PASTE}")
    return machine
