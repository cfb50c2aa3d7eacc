"""Hold the audit to generated libraries with right, wrong and forgotten checks. QEMU labels each.

Every form of check is built with every fault, `--rounds` times. The seed picks the rest: the
architecture, the feature, the compiler, its optimisation, stripping and the library's size.
Exits 1 unless 90% of the crashes are caught, no library that runs is refused, and all of those
pass under --strict.
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.corpus import c_cases, is_good_enough, result_of, rust_cases


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.evaluations.audit_corpus",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--no-rust", action="store_true", help="leave out what needs rustc")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-corpus"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["CPUGATE_CACHE"] = "off"

    totals = Counter[str]()
    for number in range(options.rounds):
        generator = random.Random(f"{options.seed} {number}")
        cases = list(c_cases(generator))
        if not options.no_rust:
            cases += rust_cases(generator)
        for case in cases:
            result, library = result_of(case, options.work)
            totals[result] += 1
            if result not in ("caught", "shown safe"):
                print(result, case.name, case.kernel.target, library, sep="\t", flush=True)
    for result, count in sorted(totals.items()):
        print(count, result, sep="\t")
    return 0 if is_good_enough(totals) else 1


if __name__ == "__main__":
    sys.exit(main())
