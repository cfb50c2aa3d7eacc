"""Counting bytes, at the best speed of the CPU."""

import cpugate


def count_lines(text: bytes) -> int:
    return int(cpugate.ops.textstats.count(text, ord("\n")))
