"""What py-cpuinfo says of the host. It never decides: under emulation it sees the real CPU."""

from __future__ import annotations

from typing import Any

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target

_FACTS = {
    "brand": "brand_raw",
    "vendor": "vendor_id_raw",
    "cores": "count",
    "l1_data_cache": "l1_data_cache_size",
    "l1_instruction_cache": "l1_instruction_cache_size",
    "l2_cache": "l2_cache_size",
    "l3_cache": "l3_cache_size",
}


def details(target: Target) -> dict[str, Any]:
    try:
        import cpuinfo

        info = cpuinfo.get_cpu_info()
    except Exception as error:  # it raises a bare Exception on architectures that it doesn't know
        return {"py_cpuinfo_failed": str(error)}
    table = feature_table(target.architecture.isa)
    theirs = set(table.find_all(info.get("flags", ())))
    return {
        **{name: info[key] for name, key in _FACTS.items() if key in info},
        "only_py_cpuinfo_sees": sorted(theirs - target.features),
        "only_cpugate_sees": sorted(target.features - theirs),
    }
