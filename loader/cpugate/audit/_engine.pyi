"""The C half of the audit, in loader/native/audit. A table is an array of 64-bit numbers."""

from collections.abc import Callable
from typing import final

@final
class Code:
    """A binary's code, read in full and cut into functions. ValueError if the tables are absurd."""

    def __init__(
        self,
        base: int,
        segments: bytes,  # address, size, is writable
        contents: tuple[bytes, ...],  # of each segment; zeros follow
        code: bytes,  # start, stop
        functions: bytes,  # start, size
        pointers: bytes,  # slot, target, kind
        imports: bytes,  # one byte each: its kind
        entries: bytes,  # addresses at which functions start
        boundaries: bytes,  # addresses at which sections start
        encodings: bytes,  # of AArch64: mask, value, traits in two halves
        describe: Callable[[int, bytes], tuple[int, int, int, int, int, int]] | None,  # of x86
        is_arm: bool,
        is_windows: bool,
        is_fixed: bool,
    ) -> None: ...
    def functions(self) -> tuple[bytes, bytes]:
        """Each function's address, size and set of traits; and those sets, in two halves."""

    def is_referred_to(self, address: int, /) -> bool: ...
    def functions_taken(self, address: int, /) -> list[int]:
        """The functions that the one at `address` takes the address of, or jumps to."""

    def instructions(self, address: int, size: int, /) -> list[tuple[int, int, int]]:
        """Each one's address, and its traits in two halves."""

    def evaluate(
        self,
        roots: bytes,  # kind, address
        answers: bytes,  # kind, question, bits, which of them are known
        lacking_low: int,
        lacking_high: int,
        has_hidden_checks: bool,
        thorough_steps: int,
        budget: int,
        /,
    ) -> tuple[
        list[tuple[int, int, int, int, list[int], bool]], bytes, bool, bool, bool, bool, int
    ]:
        """The fields of `reach.Evaluation`."""
