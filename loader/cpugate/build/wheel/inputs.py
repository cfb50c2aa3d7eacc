"""The wheels to merge, one for each target. One that has choosers is split into its targets."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cpugate.build.wheel.archive import Unpacked
from cpugate.build.wheel.pyinstaller import without_hooks
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import BuildError, ConfigError
from cpugate.formats.library import Library
from cpugate.formats.read import read_file
from cpugate.gate.chooser_rows import read_rows
from cpugate.gate.family import split_name
from cpugate.targets.labels import label_for
from cpugate.targets.models import LEVELS
from cpugate.targets.named import named_target, target_names
from cpugate.targets.resolve import resolve_name


@dataclass(frozen=True)
class Input:
    wheel: Unpacked
    target: Target
    binaries: dict[str, Library]  # by the name in the wheel


def built_for(wheel: Unpacked, target: Target) -> Input:
    return Input(wheel, target, binaries_in(wheel))


def binaries_in(wheel: Unpacked) -> dict[str, Library]:
    found = {name: read_file(str(path)) for name, path in wheel.files.items()}
    for name, slices in found.items():
        if len(slices) > 1 and any(each.stamp.units for each in slices):
            raise BuildError(f"{name} is a universal binary; build one architecture at a time")
    return {name: slices[0] for name, slices in found.items() if slices}


def inputs_from_stamps(wheels: Sequence[Unpacked]) -> list[Input]:
    """For wheels built elsewhere, whose targets only their stamps and labels tell."""
    inputs: list[Input] = []
    for wheel, label in (each for whole in wheels for each in _split_by_label(whole)):
        binaries = binaries_in(wheel)
        stamped = [library for library in binaries.values() if library.stamp.units]
        if not stamped:
            raise BuildError(
                f"{wheel.origin} has no stamped binary, so nothing tells which CPU it is for.\n"
                "Build it with `cpugate wheel --target T`, or with the flags of `cpugate flags`."
            )
        inputs.append(Input(wheel, _target_of(stamped, label), binaries))
    return inputs


def plainest_first(inputs: Sequence[Input]) -> list[Input]:
    if len({each.target.arch for each in inputs}) > 1:
        kinds = ", ".join(f"{each.wheel.origin} is {each.target.arch}" for each in inputs)
        raise BuildError(f"a wheel is for one architecture, but {kinds}")
    table = feature_table(inputs[0].target.architecture.isa)
    return sorted(inputs, key=lambda each: (table.rank_key(each.target.features), each.target.name))


def _split_by_label(wheel: Unpacked) -> list[tuple[Unpacked, str]]:
    """A wheel that has choosers already, as the plain wheel of each of its labels."""
    files = without_hooks(wheel)
    by_label: dict[str, dict[str, Path]] = {}
    for name, library in binaries_in(wheel).items():
        if library.stamp.chooser:
            stem, _, suffix = posixpath.basename(name).partition(".")
            for row in reversed(read_rows(library.stamp)):
                build = posixpath.join(posixpath.dirname(name), row.file)
                if build not in files:
                    raise BuildError(f"{wheel.origin}: {name} lists {row.file}, which is missing")
                label = row.file.removeprefix(f"{stem}.").removesuffix(f".{suffix}")
                by_label.setdefault(label, {})[name] = files.pop(build)
                # A target for which a module has no build of its own gets the plainest one.
                if files[name] == wheel.files[name]:
                    files[name] = by_label[label][name]
        elif library.stamp.plugin_abi and split_name(name)[1]:
            stem, label, suffix = split_name(name)
            by_label.setdefault(label, {})[stem + suffix] = files.pop(name)
            files.setdefault(stem + suffix, by_label[label][stem + suffix])
    split = [(replace(wheel, files=files | own), label) for label, own in by_label.items()]
    return split or [(replace(wheel, files=files), "")]


def _target_of(stamped: Sequence[Library], label: str) -> Target:
    """The target of that label; else the plainest level, or named CPU, that runs all of these."""
    architecture = stamped[0].architecture
    needs = frozenset[str]().union(*(library.stamp.features for library in stamped))
    width = max((bits for library in stamped for bits in library.stamp.sve_bits), default=0)

    def fits(target: Target) -> bool:
        has_width = width in (0, target.sve_bits)
        return target.architecture == architecture and needs <= target.features and has_width

    with suppress(ConfigError):
        if label and fits(labelled := resolve_name(label.replace("-no-", ",-").replace("+", ",+"))):
            return labelled
    named = [named_target(name) for name in target_names() if label_for(name) == name]
    for candidates in ([named_target(name) for name in LEVELS], named):
        if fitting := list(filter(fits, candidates)):
            return min(fitting, key=lambda target: len(target.features))
    raise BuildError(f"no CPU that cpugate knows has all of {', '.join(sorted(needs))}")
