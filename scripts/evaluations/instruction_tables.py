"""Hold the tables from instruction to feature to LLVM, the GNU assembler and QEMU.

Prints each instruction on which a judge disagrees, and exits 1 if there is one.
"""

import argparse
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from cpugate.cpu.features import UNPLACED


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.evaluations.instruction_tables", description=__doc__
    )
    parser.add_argument("--llvm-mc", default="llvm-mc-19", help="the newer, the more it knows")
    parser.add_argument("--each-row", type=int, default=20, help="AArch64 words of each row")
    parser.add_argument("--random", type=int, default=100_000, help="further AArch64 words")
    options = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    sweeps = import_module("support.instruction_sweeps")

    words = sweeps.arm_words(options.each_row, options.random)
    texts = sweeps.llvm_texts(words, options.llvm_mc)
    unplaced = Counter(
        text.split()[0] for word, text in texts.items() if UNPLACED in sweeps.arm_needs(word)
    )
    forms = sweeps.x86_forms()
    newer_forms = sweeps.x86_newer_forms(options.llvm_mc)
    print(f"AArch64: {len(texts)} instructions; not placed: {dict(unplaced)}")
    print(f"x86-64: {len(forms)} forms that iced-x86 knows, and {len(newer_forms)} newer ones")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = {
            "AArch64, LLVM": sweeps.arm_against_assembler(texts, sweeps.llvm_assembler),
            "AArch64, GNU": sweeps.arm_against_assembler(texts, sweeps.gnu_assembler),
            "AArch64, QEMU": sweeps.arm_against_qemu(texts, folder),
            "x86-64, GNU": sweeps.x86_against_assembler(forms),
            "x86-64, LLVM": sweeps.x86_newer_against_audit(newer_forms, folder),
            "x86-64, QEMU": sweeps.x86_against_qemu(forms, folder),
        }
    for judge, different in results.items():
        print(f"{judge}: {len(different)} differ", *different, sep="\n  ")
    return int(any(results.values()))


if __name__ == "__main__":
    sys.exit(main())
