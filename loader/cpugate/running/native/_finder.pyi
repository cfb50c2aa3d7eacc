from collections.abc import Callable

# The flags of a form of instruction. loader/native/sites/finder.h explains them.
GOES_ON: int
CALLS: int
JUMPS: int
BRANCHES: int
CALLS_INDIRECTLY: int
JUMPS_INDIRECTLY: int
STOPS: int
IS_INVALID: int
IS_UNLIKELY: int
IS_PADDING: int
IS_SITE: int
ACCESSES_MEMORY: int
WRITES_REG: int
WRITES_RM: int
WRITES_OPCODE_REG: int
WRITES_RAX: int

READING_IMPORT: int

# The kinds of `CodeRead`.
READS_ITSELF: int
READS_BY_IMPORT: int
READS_TABLE_OF_CODE: int

def find(
    sections: tuple[tuple[int, int, bytes], ...],  # each with its address and its file offset
    known_functions: bytes,  # rows of a start and a size. All these tables hold 64-bit numbers.
    entries: bytes,  # further functions
    objects: bytes,  # where data starts
    slots: bytes,  # rows of a slot, and its target or READING_IMPORT
    base: int,
    entry: int,
    is_fixed: bool,
    names_all_functions: bool,
    has_unwind_tables: bool,
    table_of_code: tuple[int, int],  # its address and its size
    describe: Callable[[bytes], int],
) -> tuple[bytes, bytes, bytes, set[tuple[int, int, int, int, int, int, int]], int]:
    """The sites' file offsets, their first bytes, the functions' offsets, the fields of each
    `CodeRead`, and the number of doubtful bytes. Offsets are 32-bit numbers."""

def replace_bytes(
    window: bytearray, start: int, offsets: memoryview, old: bytes, new: bytes, /
) -> None:
    """`window` is the file from offset `start` on. A byte changes only if it has its old value."""
