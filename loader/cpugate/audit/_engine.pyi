"""The C half of the audit, in loader/native/audit. A table is an array of 64-bit numbers.

The header that is named above each group of constants says what they mean.
"""

from collections.abc import Callable
from typing import Final, final

# arch/traits.h
TRAIT_INVALID: Final[int]
TRAIT_PROBE: Final[int]
TRAIT_DENSE: Final[int]
TRAIT_COUNT: Final[int]

# arch/instruction.h
ASK_CPUID: Final[int]
ASK_XCR: Final[int]
ASK_AUXV: Final[int]
ASK_WINDOWS: Final[int]
ASK_SYSCTL: Final[int]
ASK_ID_REGISTER: Final[int]
ASK_LIBRARY: Final[int]

# arch/x86/forms.h
ROLE_REG_GENERAL: Final[int]
ROLE_REG_VECTOR: Final[int]
ROLE_RM_GENERAL: Final[int]
ROLE_RM_VECTOR: Final[int]
ROLE_VVVV_GENERAL: Final[int]
ROLE_VVVV_VECTOR: Final[int]
ROLE_FLAGS: Final[int]
ROLE_FLOW: Final[int]

# program/program.h
POINTS_HERE: Final[int]
POINTS_TO_IMPORT: Final[int]
POINTS_BY_RESOLVER: Final[int]

# domain/level.h
LEVEL_UNREACHED: Final[int]
LEVEL_PRESUMED: Final[int]
LEVEL_INDIRECT: Final[int]
LEVEL_REACHED: Final[int]
LEVEL_CERTAIN: Final[int]
CAUSE_HEAP: Final[int]
CAUSE_ELSEWHERE: Final[int]
CAUSE_ANSWER: Final[int]
CAUSE_POINTER: Final[int]
CAUSE_SWITCH: Final[int]
CAUSE_HANDLER: Final[int]
CAUSE_SKIMMED: Final[int]
CAUSE_EXPORT: Final[int]
CAUSE_REFUSAL: Final[int]
CAUSE_NO_PATH: Final[int]
PHASE_AT_LOAD: Final[int]

# models/questions.h
CPUID_LEAF_SHIFT: Final[int]
CPUID_SUBLEAF_SHIFT: Final[int]
CPUID_ANY_SUBLEAF: Final[int]
IMPORT_SHIFT: Final[int]
FIRST_VARIABLE_BYTE: Final[int]
ANY_ARGUMENT: Final[int]

# policy/survey.h
NO_OFFSET: Final[int]

# policy/roots.h
ROOT_RESOLVER: Final[int]
ROOT_INITIALISER: Final[int]
ROOT_MODULE: Final[int]
ROOT_MODULE_SLOTS: Final[int]
ROOT_JNI: Final[int]
ROOT_PROGRAM: Final[int]
ROOT_HANDED_MAIN: Final[int]
ROOT_ENTRY: Final[int]
ROOT_INTERNAL: Final[int]
ROOT_OPTIONAL: Final[int]
ROOT_MODULE_STEP: Final[int]

# python/elf_tables.h
RELOCATES_TO_ADDEND: Final[int]
RELOCATES_BY_RESOLVER: Final[int]
RELOCATES_TO_SYMBOL: Final[int]
RELOCATES_FOR_LINKAGE: Final[int]
RELOCATES_TO_NO_POINTER: Final[int]

# python/tables.h
POINTER_KIND_MASK: Final[int]
POINTER_IS_LINKAGE: Final[int]

# python/results.h
FUNCTION_LEVEL_MASK: Final[int]
FUNCTION_IS_LIVE: Final[int]
FUNCTION_SAYS_NO: Final[int]
FUNCTION_IS_GUARDED: Final[int]

# thresholds.h
STEPS: Final[int]
STEPS_FOR_EACH_BYTE: Final[int]
THOROUGH_STEPS: Final[int]
MAX_CODE_BYTES_PER_FUNCTION: Final[int]
BASELINE_NEWER_PERCENT: Final[int]
BASELINE_MIN_WITNESSES: Final[int]
BASELINE_PARTS: Final[int]
BASELINE_SPREAD_PARTS: Final[int]
BASELINE_EVERYWHERE_PARTS: Final[int]
BASELINE_MIN_FUNCTIONS: Final[int]
BASELINE_MIN_UNCHECKED: Final[int]
BASELINE_UNCHECKED_PERCENT: Final[int]
BASELINE_VARIANT_DISTANCE: Final[int]
MIN_FEATURES_OF_MASK: Final[int]
MAX_LAUNCHER_BYTES: Final[int]
MANY_EXPORTED_KERNELS: Final[int]

# models/imports.c: a model's number is its index here.
IMPORT_MODELS: Final[list[str]]

def question_of_name(name: bytes, /) -> int:
    """The number under which the engine looks up the answer to `sysctlbyname(name)`."""

def indices_within(column: bytes, ranges: bytes, /) -> list[int]:
    """Of the numbers that lie in one of the ranges: rows of a start and a stop, in order."""

def elf_pointers(
    relocations: bytes,  # as the file has them
    kinds: bytes,  # one byte for each type of relocation
    symbol_kinds: bytes,  # one byte for each symbol: the kind of a pointer to it
    symbol_targets: bytes,  # each symbol's address, or its index among the imports
    /,
) -> bytes:
    """The table of pointers that these relocations make."""

def elf_functions(search_table: bytes, base: int, frames: bytes, frames_address: int, /) -> bytes:
    """The table of functions, from .eh_frame_hdr's offsets from `base`, and from .eh_frame."""

@final
class Code:
    """A binary's code, read in full and cut into functions. ValueError if the tables are absurd."""

    def __init__(
        self,
        architecture: str,
        is_windows: bool,
        is_fixed: bool,
        base: int,
        segments: bytes,  # address, size, is writable
        contents: tuple[bytes, ...],  # of each segment; zeros follow
        code: bytes,  # start, stop
        functions: bytes,  # start, size
        pointers: bytes,  # slot, target, kind
        imports: bytes,  # one byte each: the number of its model
        entries: bytes,  # addresses at which functions start
        boundaries: bytes,  # addresses at which sections start
        encodings: bytes,  # of AArch64: mask, value, traits in two halves
        prerequisites: bytes,  # of each trait, in two halves
        describe: Callable[[int, bytes], tuple[int, int, int, int, int, int]] | None,  # of x86
    ) -> None: ...
    def functions(self) -> tuple[bytes, bytes]:
        """Each function's address, size and set of traits; and those sets, in two halves."""

    def is_referred_to(self, address: int, /) -> bool:
        """Whether the rest of the file names the function or object at `address`."""

    def functions_taken(self, address: int, /) -> list[int]:
        """The functions that the one at `address` takes the address of, or jumps to."""

    def instructions(self, address: int, size: int, /) -> list[tuple[int, int, int]]:
        """Each one's address, and its traits in two halves."""

    def page_limit(self, roots: bytes, complaints: bytes, /) -> tuple[int, int]:
        """The largest page that start-up takes, and the function that refuses more; or zeros."""

    def survey(
        self, roots: bytes, answers: bytes, /
    ) -> tuple[
        list[tuple[tuple[int, int, int], tuple[int, int]]],
        list[tuple[tuple[int, int], tuple[int, int, bool]]],
    ]:
        """Stores to fields, by function, offset and size; and results, by export and argument.

        Each comes with its bits, and which of them are known; a result also with its sureness.
        """

    def evaluate(
        self,
        roots: bytes,  # kind, address
        answers: bytes,  # kind, question, bits, which of them are known
        fields: bytes,  # a byte's offset, bits, which of them are known, is a flag
        guarded: bytes,  # the addresses of the functions whose guard is known
        lacking_low: int,
        lacking_high: int,
        has_hidden_checks: bool,
        others_may_ask: bool,
        thorough_steps: int,
        step_limit: int,
        /,
    ) -> tuple[
        # Trait, phase, level, cause, address, the calls from last to first, is past a check, root.
        list[tuple[int, int, int, int, int, list[int], bool, tuple[int, int]]],
        bytes,  # a state for each function
        bytes,  # for each with a use: (its set of traits * 256 + its state) * 256 + its cause
        int,
        bool,
        bool,
        bool,
        int,
    ]:
        """The witnesses, and then the other fields of `evaluation.Evaluation`."""
