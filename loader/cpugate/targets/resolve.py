"""What users write for a target: a name, a file or a folder, then [:32][,-FEATURE][,+FEATURE]."""

from __future__ import annotations

import os

from cpugate._text import harmless
from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError
from cpugate.targets.named import in_32_bit_mode, named_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target

# Switches that people give QEMU and Proxmox, and that no program's instructions depend on.
_FOR_THE_KERNEL = """
    pcid invpcid spec-ctrl ssbd md-clear ibpb virt-ssbd amd-ssbd amd-no-ssb pdpe1gb hv-tlbflush
    hv-evmcs vmx svm x2apic hypervisor
"""
_said: set[str] = set()


def resolve_targets(text: str, folder: str = "") -> list[Target]:
    """The targets that `text` means. A name wins over a file, which is relative to `folder`."""
    text = text.strip()
    try:
        return [resolve_name(text)]
    except ConfigError:
        base = text.partition(",")[0].strip().removesuffix(":32")
        found = [n for n in (text, base) if n and os.path.lexists(os.path.join(folder, n))]
        if not (found or "/" in text or text.lower().endswith((".json", ".txt"))):
            raise
    from cpugate.targets.descriptions import read_machines
    from cpugate.targets.fleet import read_fleet

    name = found[0] if found else text
    path = os.path.join(folder, name)
    machines = read_fleet(path) if os.path.isdir(path) else read_machines(path)
    _say_notes(machines)
    return machines if name == text else [_changed(each, text) for each in machines]


def resolve_target(text: str) -> Target:
    targets = resolve_targets(text)
    if len(targets) > 1:
        raise ConfigError(f"{text} holds {len(targets)} hosts, and one target is needed here")
    return targets[0]


def resolve_name(text: str) -> Target:
    return _changed(named_target(text.partition(",")[0].strip().removesuffix(":32")), text)


def masked(target: Target, text: str) -> Target:
    """`target`, with the features that follow its name in `text` taken away or added."""
    table = feature_table(target.architecture.isa)
    for change in map(str.strip, text.split(",")[1:]):
        word, _, value = change.lower().partition("=")
        if value in ("on", "off"):  # QEMU's other way to write it
            change = "+-"[value == "off"] + word
        if not change.startswith(("-", "+")):
            raise ConfigError(
                f"{text!r}: after a comma comes a feature to take away or to add, as in "
                "'haswell,-fma' or 'kvm64,+aes'; give several targets one by one"
            )
        if change[1:].lower().replace("_", "-") in _FOR_THE_KERNEL.split():
            continue
        feature = table.named(change[1:])
        target = target.without([feature]) if change[0] == "-" else target.adding([feature])
        target = target.replace(name=f"{target.name},{change[0]}{feature}")
    return target


def _changed(target: Target, text: str) -> Target:
    if text.partition(",")[0].strip().endswith(":32"):
        target = in_32_bit_mode(target).replace(name=f"{target.name}:32")
    return masked(target, text)


def _say_notes(machines: list[Target]) -> None:
    """Log what a description could not tell, once. Python prints it unless told otherwise."""
    names: dict[str, list[str]] = {}
    for machine in machines:
        for note in machine.notes:
            names.setdefault(note, []).append(machine.name)
    for note, each in names.items():
        line = (
            f"note: {', '.join(each[:3])}{f' and {len(each) - 3} more' * (len(each) > 3)}: {note}"
        )
        if line not in _said:
            import logging

            _said.add(line)
            logging.getLogger("cpugate").warning("%s", harmless(line))
