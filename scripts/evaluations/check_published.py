"""Hold cpugate to published binaries, which it downloads into .work: TensorFlow's stamp and
reader, a wheel with an executable stack, and a universal wheel that lacks a slice.

Usage: python -m scripts.evaluations.check_published
"""

import subprocess
import sys
from pathlib import Path

from scripts.benchmarks.measuring import CPUGATE, best, build_simd, peak_megabytes, process, run
from scripts.evaluations import tensorflow_files as tensorflow

failures: list[str] = []


def expect(what: str, holds: bool) -> None:
    print("ok    " if holds else "FAILED", what, flush=True)
    if not holds:
        failures.append(what)


def expect_gate(path: Path, target: str, code: int, words: str = "") -> None:
    done = subprocess.run(
        [*CPUGATE, "check", path, "--target", target], capture_output=True, text=True
    )
    expect(
        f"{path.name} on {target}: exit {code}", done.returncode == code and words in done.stdout
    )


def expect_same_records(path: Path) -> None:
    theirs = run([tensorflow.READER, path])
    same = theirs != "" and theirs == run([*CPUGATE, "strings", path])
    expect(f"{path.name}: the {len(theirs.splitlines())} records of TensorFlow's reader", same)


def main() -> None:
    tensorflow.prepare()
    library = tensorflow.LIBRARY
    expect_same_records(library)
    ours = [*CPUGATE, "strings", library]
    times = best({"ours": process(ours), "theirs": process([tensorflow.READER, library])}, 3)
    ratio = times["theirs"] / times["ours"]
    memory = peak_megabytes(ours)
    expect(f"{ratio:.0f} times faster than that reader, of 15 required", ratio >= 15)
    expect(f"{memory:.0f} MB, of 100 allowed", memory < 100)
    expect_gate(library, "sandybridge", 1, "needs f16c")
    expect_gate(library, "ivybridge", 0)

    source = tensorflow.FOLDER / "macro.cpp"
    built = tensorflow.FOLDER / "macro.so"
    source.write_text(
        '#include "tensorflow/core/platform/platform_strings.h"\nTF_PLATFORM_STRINGS()\n'
    )
    run(
        ["g++", "-shared", "-fPIC", "-O2", "-mavx2", f"-I{tensorflow.INCLUDE}", source, "-o", built]
    )
    expect_same_records(built)
    expect_gate(built, "ivybridge", 1, "needs avx2")
    expect_gate(built, "haswell", 0)
    expect_same_records(build_simd(tensorflow.FOLDER / "simd") / "simd.x86-64-v3.so")

    for version, code, words in (("4.5.0", 1, "executable stack"), ("4.6.0", 0, "")):
        wheel = tensorflow.download("ctranslate2", version, "manylinux2014_x86_64")
        expect_gate(wheel, "haswell", code, words)
    wheel = tensorflow.download("ruckig", "0.9.2", "macosx_12_0_universal2")
    expect_gate(wheel, "haswell", 1, "no build or slice for arm64")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
