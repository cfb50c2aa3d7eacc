"""What users write for a target: NAME[:32][,-FEATURE]..., a recorded host, or a folder of them."""

from __future__ import annotations

import os

from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError
from cpugate.targets.named import in_32_bit_mode, named_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target


def resolve_targets(text: str, folder: str = "") -> list[Target]:
    """The targets that `text` means. A name wins over a file, which is relative to `folder`."""
    text = text.strip()
    try:
        return [resolve_name(text)]
    except ConfigError:
        path = os.path.join(folder, text)
        if not text or not (os.path.lexists(path) or "/" in text or text.lower().endswith(".json")):
            raise
    from cpugate.targets.recorded import read_recorded

    if not os.path.isdir(path):
        return [read_recorded(path)]
    names = [name for name in sorted(os.listdir(path)) if not _is_about_the_folder(name)]
    if not names:
        raise ConfigError(f"{path}: no recorded hosts in this folder")
    return [read_recorded(os.path.join(path, name)) for name in names]


def _is_about_the_folder(name: str) -> bool:
    """Every other file is a machine, so that none is left out of a check for its name."""
    return name.lower().startswith((".", "readme", "license", "thumbs.db", "desktop.ini"))


def resolve_target(text: str) -> Target:
    targets = resolve_targets(text)
    if len(targets) > 1:
        raise ConfigError(f"{text} holds {len(targets)} hosts, and one target is needed here")
    return targets[0]


def resolve_name(text: str) -> Target:
    name = text.partition(",")[0].strip()
    target = named_target(name.removesuffix(":32"))
    if name.endswith(":32"):
        target = in_32_bit_mode(target).replace(name=f"{target.name}:32")
    return masked(target, text)


def masked(target: Target, text: str) -> Target:
    """`target`, less the features that follow its name in `text`."""
    table = feature_table(target.architecture.isa)
    for mask in map(str.strip, text.split(",")[1:]):
        if not mask.startswith("-"):
            raise ConfigError(
                f"{text!r}: after a comma comes a feature to take away, as in 'haswell,-fma'; "
                "give several targets one by one"
            )
        feature = table.named(mask[1:])
        target = target.without([feature]).replace(name=f"{target.name},-{feature}")
    return target
