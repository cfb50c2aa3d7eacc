"""Every error that cpugate raises on purpose."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Error(Exception):
    """The base of all of cpugate's errors."""


class IncompatibleError(Error, ImportError):
    """No build of a library, module or operator can be loaded here."""


class UnknownOperatorError(Error, AttributeError):
    """No plugin and no Python class offers the operator."""


class SchemaError(Error, ValueError):
    """A type, a schema or a declaration is wrong, or contradicts another."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument does not fit its schema or type."""


class KernelError(Error, RuntimeError):
    """A kernel failed, or every kernel declined the call."""


class ConfigError(Error, ValueError):
    """A target, a feature name, a variable or a setting is wrong."""


class FileError(Error):
    """A file is unreadable, damaged or past a limit."""


class CutShortError(FileError):
    """A segment lies past the end of its file, so that loading the file would be SIGBUS."""


class BuildError(Error):
    """A build failed, or its result needs more than its target."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, with the nearest known name."""
    import difflib

    nearest = difflib.get_close_matches(name[:100].lower(), sorted(known), n=1)
    message = f"unknown {kind} {name!r}"
    return f"{message}; did you mean {nearest[0]!r}?" if nearest else message
