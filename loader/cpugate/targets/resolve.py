"""What users write for a target: a name, a file or a folder, then [:32][,-FEATURE][,+FEATURE]."""

from __future__ import annotations

import os
from contextlib import suppress

from cpugate._text import harmless, some_of
from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError
from cpugate.targets.named import in_32_bit_mode, named_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target

# Switches that people give QEMU and Proxmox, and that no program's instructions depend on.
FOR_THE_KERNEL = """
    pcid invpcid spec-ctrl ssbd md-clear ibpb virt-ssbd amd-ssbd amd-no-ssb pdpe1gb hv-tlbflush
    hv-evmcs vmx svm x2apic hypervisor
"""
_MOST_MACHINES_NAMED = 3
_notes_logged: set[str] = set()


def resolve_targets(text: str, folder: str = "") -> list[Target]:
    """The targets that `text` means. A file is relative to `folder`.

    A CPU's name wins over a file's, and that over a product's.
    """
    text = text.strip()
    name = _file_name_in(text, folder)
    if name is None:
        return [resolve_name(text)]
    from cpugate.targets.products import cores_of

    is_file = os.path.lexists(os.path.join(folder, name))
    if not (is_file and cores_of(_base_of(text))):
        with suppress(ConfigError):
            return [resolve_name(text)]
    from cpugate.targets.descriptions import read_machines
    from cpugate.targets.fleet import read_fleet

    path = os.path.join(folder, name)
    machines = read_fleet(path) if os.path.isdir(path) else read_machines(path)
    _log_notes(machines)
    if name == text:  # any comma in it is part of the file's name
        return machines
    return [_changed(machine, text) for machine in machines]


def resolve_target(text: str) -> Target:
    targets = resolve_targets(text)
    if len(targets) > 1:
        raise ConfigError(f"{text} holds {len(targets)} hosts, and one target is needed here")
    return targets[0]


def resolve_name(text: str) -> Target:
    base, *changes = text.split(",")
    changes = [change for change in changes if not _is_a_figure(change)]
    text = ",".join([base, *changes])
    return _changed(named_target(_base_of(text)), text)


def masked(target: Target, text: str) -> Target:
    """`target`, with the features that follow its name in `text` taken away or added."""
    table = feature_table(target.architecture.isa)
    for change in text.split(",")[1:]:
        sign, spelling = _read_change(change.strip(), text)
        if spelling.lower().replace("_", "-") in FOR_THE_KERNEL.split():
            continue
        feature = table.named(spelling)
        target = target.without([feature]) if sign == "-" else target.adding([feature])
        target = target.replace(name=f"{target.name},{sign}{feature}")
    return target


def _read_change(change: str, text: str) -> tuple[str, str]:
    """The sign and the feature of `-fma` or `+aes`, or of QEMU's `fma=off` or `aes=on`."""
    feature, _, value = change.lower().partition("=")
    if value == "on":
        return "+", feature
    if value == "off":
        return "-", feature
    if change.startswith(("-", "+")):
        return change[0], change[1:]
    raise ConfigError(
        f"{text!r}: after a comma comes a feature to take away or to add, as in "
        "'haswell,-fma' or 'kvm64,+aes'; give several targets one by one"
    )


def _is_a_figure(text: str) -> bool:
    """As "12 Compute Cores" in a brand string of AMD's, or "3401 Mhz" in Windows' msinfo32."""
    number, _, unit = text.strip().partition(" ")
    return number.isdigit() and bool(unit)


def _base_of(text: str) -> str:
    """`haswell:32,-fma` gives `haswell`."""
    return text.partition(",")[0].strip().removesuffix(":32")


def _file_name_in(text: str, folder: str) -> str | None:
    """The file or folder that `text` names; None if it seems to be meant for a CPU's name."""
    for name in (text, _base_of(text)):
        if name and os.path.lexists(os.path.join(folder, name)):
            return name
    if "/" in text or text.lower().endswith((".json", ".txt")):
        return text  # so that the error speaks of a missing file
    return None


def _changed(target: Target, text: str) -> Target:
    """`target`, with all that follows its name in `text` applied."""
    if text.partition(",")[0].strip().endswith(":32"):
        target = in_32_bit_mode(target).replace(name=f"{target.name}:32")
    return masked(target, text)


def _log_notes(machines: list[Target]) -> None:
    """Log what a description could not tell, once. Python prints it unless told otherwise."""
    names_by_note: dict[str, list[str]] = {}
    for machine in machines:
        for note in machine.notes:
            names_by_note.setdefault(note, []).append(machine.name)
    for note, names in names_by_note.items():
        subject = some_of(names, _MOST_MACHINES_NAMED)
        line = f"note: {subject}: {note}"
        if line not in _notes_logged:
            import logging

            _notes_logged.add(line)
            logging.getLogger("cpugate").warning("%s", harmless(line))
