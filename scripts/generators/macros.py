"""Print include/cpugate/stamp_macros.h, made from the feature tables. `--write` replaces it.

Usage: python -m scripts.generators.macros [--write]
"""

import sys
from pathlib import Path

from cpugate._text import dotted
from cpugate.cpu.features import ISAS
from cpugate.stamp import macros

HEADER = Path(__file__).parents[2] / "loader/cpugate/include/cpugate/stamp_macros.h"


def define_list(name: str, members: list[str]) -> str:
    return " \\\n    ".join([f"#define {name}", *(f"CPUGATE_R_{macro}" for macro in members)])


def define_lists(kind: str, isa: str) -> list[str]:
    return [
        define_list(f"CPUGATE_TF_{kind}_", macros.tensorflow_list(isa)),
        define_list(f"CPUGATE_OWN_{kind}_", macros.own_list(isa)),
    ]


def generate() -> str:
    lines = [
        "/* Generated from the feature tables by scripts/generators/macros.py. Do not edit. */",
        f'#define CPUGATE_TF_VERSION_ "{macros.TF_VERSION_RECORD}={dotted(macros.TF_VERSION)}"',
        f'#define CPUGATE_OWN_VERSION_ "{macros.OWN_VERSION_RECORD}={dotted(macros.OWN_VERSION)}"',
    ]
    written = set().union(*map(macros.known_macros, ISAS))
    for macro in sorted(written - {macros.TF_VERSION_RECORD, macros.OWN_VERSION_RECORD}):
        lines += [
            f"#ifdef {macro}",
            f'#define CPUGATE_R_{macro} CPUGATE_MAGIC_ "{macro}=" CPUGATE_TEXT_({macro})',
            "#else",
            f"#define CPUGATE_R_{macro}",
            "#endif",
        ]
    for index, isa in enumerate(ISAS):
        condition = " || ".join(f"defined({macro})" for macro in macros.ISA_MACROS[isa].split())
        directive = "#if" if index == 0 else "#elif"
        lines += [f"{directive} {condition}", *define_lists("FAMILY", isa)]
    lines += ["#else", *define_lists("FAMILY", ""), "#endif", *define_lists("GENERIC", "generic")]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        HEADER.write_text(generate())
    else:
        sys.stdout.write(generate())
