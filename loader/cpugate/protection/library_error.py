"""The error for a library that ctypes or cffi may not open."""

from __future__ import annotations

from cpugate import _native
from cpugate.errors import Error, IncompatibleError


class IncompatibleLibraryError(OSError, Error):
    """Code that opens a library expects an OSError. It is an IncompatibleError too."""

    # ImportError's own would read the fields of an OSError.
    name = None
    path = None

    @property
    def msg(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[object, ...]:
        return IncompatibleError, self.args  # a pickle names only public paths


# loader/native/ancestry.c says why this takes C, and why it is safe.
_native.set_ancestors(
    IncompatibleLibraryError,
    (IncompatibleLibraryError, IncompatibleError, OSError, Error, *ImportError.__mro__),
)
