"""This machine as a target: what it has, less what the environment's variables take away."""

from __future__ import annotations

import os

from cpugate.cpu.features import ISAS, feature_table
from cpugate.cpu.host import DISABLE_VARIABLE, MAX_VARIABLE, hardware_host
from cpugate.errors import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.cpu.target import Target


def host() -> Target:
    """Describe the machine that this process runs on.

    Returns:
        A target whose `arch` names the architecture, and whose `features` is the set of CPU
        features that may be used. CPUGATE_MAX and CPUGATE_DISABLE take features away.

    Raises:
        ConfigError: One of those variables names an unknown CPU or feature.
    """
    target = hardware_host()
    for variable, narrow in ((MAX_VARIABLE, capped), (DISABLE_VARIABLE, _disabled)):
        value = os.environ.get(variable, "").strip()
        if value:
            try:
                target = narrow(target, value, f"{variable} takes it away")
            except ConfigError as error:
                raise ConfigError(f"{variable}: {error}") from None
    return target


def capped(target: Target, cap_name: str, why: str) -> Target:
    """`target` with only what the target called `cap_name` has too."""
    from cpugate.targets.resolve import resolve_target

    cap = resolve_target(cap_name)
    if cap.architecture.isa != target.architecture.isa:
        raise ConfigError(f"{cap.name} is {cap.arch}, and this process is {target.arch}")
    kept = cap.features | target.architecture.baseline_features
    return target.without(target.features - kept, why)


def _disabled(target: Target, spellings: str, why: str) -> Target:
    table = feature_table(target.architecture.isa)
    names = []
    for spelling in spellings.replace(",", " ").split():
        # One setting may serve a mixed fleet, so another architecture's feature is no error.
        if table.find(spelling) or not _is_feature_of_any_isa(spelling):
            names.append(table.named(spelling))
    return target.without(names, why)


def _is_feature_of_any_isa(spelling: str) -> bool:
    return any(feature_table(isa).find(spelling) for isa in ISAS)
