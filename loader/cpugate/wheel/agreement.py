"""Wheels can be merged only if they differ in nothing but their compiled code."""

from __future__ import annotations

import difflib
import filecmp
import re
from collections.abc import Sequence

from cpugate.errors import BuildError
from cpugate.wheel.debug_files import holds_debug_symbols
from cpugate.wheel.inputs import Input
from cpugate.wheel.selection import Selection

_MOST_FILES_NAMED = 20
_MOST_DIFF_LINES = 8
_LONGEST_DIFF_LINE = 160
# What a text may tell of the build that made it: an absolute path, and a compiler's CPU flag.
_PATH = re.compile(r"""(?:(?<![\w.)}/])|(?<=-[IL]))(?:[A-Za-z]:)?[/\\][^\s"';:,)]+""")
_CPU_FLAG = re.compile(r"[ ;]*(?<![\w-])(?:-m[a-z][\w=.+-]*|/arch:\w+)")


def require_agreement(inputs: Sequence[Input], selection: Selection) -> None:
    """`inputs` are plainest first."""
    _require_one_file_name(inputs)
    names: set[str] = set()
    for source in inputs:
        names.update(source.wheel.files)
    compared = [name for name in sorted(names) if not selection.is_left_alone(name)]
    faults = list(filter(None, (_disagreement(name, inputs) for name in compared)))
    if not faults:
        return
    shown = faults[:_MOST_FILES_NAMED]
    if len(faults) > len(shown):
        shown.append(f"and {len(faults) - len(shown)} more")
    lines = "".join(f"\n  {fault}" for fault in shown)
    raise BuildError(
        f"files that are no builds must be equal for all targets:{lines}\n"
        "If the plainest target's serves all, name it in `leave-alone` of [tool.cpugate.wheel]."
    )


def first_different(name: str, inputs: Sequence[Input]) -> Input | None:
    """The first input whose file `name` has other bytes than that of `inputs[0]`."""
    plainest_file = inputs[0].wheel.files[name]
    for source in inputs[1:]:
        if not filecmp.cmp(plainest_file, source.wheel.files[name], shallow=False):
            return source
    return None


def _require_one_file_name(inputs: Sequence[Input]) -> None:
    wheels = [source.wheel for source in inputs]
    if len({wheel.file_name for wheel in wheels}) > 1:
        lines = "".join(f"\n  {wheel.origin}: {wheel.file_name}" for wheel in wheels)
        raise BuildError(f"the wheels must have one name, version and set of tags:{lines}")


def _disagreement(name: str, inputs: Sequence[Input]) -> str:
    """What is wrong with the file `name`, or "" if nothing is."""
    if holds_debug_symbols(name):
        return ""
    holders = [source.wheel.origin for source in inputs if name in source.wheel.files]
    if len(holders) < len(inputs):
        # auditwheel names the libraries that it bundles by their hash, so each target has its own.
        if any(source.is_linked(name) for source in inputs):
            return ""
        return f"{name} is only in {', '.join(holders)}"
    if all(name in source.binaries for source in inputs) or not first_different(name, inputs):
        return ""
    plainest, *others = [source.wheel for source in inputs]
    content = plainest.files[name].read_bytes()
    for other in others:
        other_content = other.files[name].read_bytes()
        if _without_build_details(content) != _without_build_details(other_content):
            fault = f"{name} differs between {plainest.origin} and {other.origin}"
            return "\n    ".join([fault, *_diff(content, other_content)])
    return ""


def _is_text(content: bytes) -> bool:
    return b"\0" not in content


def _without_build_details(content: bytes) -> str | bytes:
    """Such as a `.pc` or a `*-config.cmake` file has. The plainest build's are true enough."""
    if not _is_text(content):
        return content
    return _PATH.sub("/", _CPU_FLAG.sub("", content.decode("latin-1")))


def _diff(content: bytes, other: bytes) -> list[str]:
    if not (_is_text(content) and _is_text(other)):
        return []
    old, new = (text.decode(errors="replace").splitlines() for text in (content, other))
    _old_header, _new_header, *lines = [*difflib.unified_diff(old, new, n=0), "", ""]
    changed = [line[:_LONGEST_DIFF_LINE] for line in lines if line.startswith(("-", "+"))]
    return changed[:_MOST_DIFF_LINES]
