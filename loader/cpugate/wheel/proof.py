"""Show from a build's outputs that their code was compiled for its target, and for its platform.

Otherwise a cache, an old object or a compiler that no wrapper reached could put the plainest code
under a better build's label.
"""

from __future__ import annotations

import filecmp
import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from cpugate.build.compiler import Compiler
from cpugate.build.plan import PlannedBuild
from cpugate.errors import BuildError
from cpugate.formats.library import EXECUTABLE, LIBRARY, Library
from cpugate.formats.names import is_named_like_a_library, split_suffix
from cpugate.inputs.wheel_tags import parse_name, platform_of
from cpugate.wheel.archive import Unpacked
from cpugate.wheel.build_log import BuildLog
from cpugate.wheel.inputs import binaries_in, stamps_by_unit
from cpugate.wheel.selection import Selection

_LEAVE_ALONE = "To keep it at the plainest build, name it in `leave-alone` of [tool.cpugate.wheel]."
_CROSS_ADVICE = """\
To build for another architecture, tell Python's build tools of it too, as in
  _PYTHON_HOST_PLATFORM=linux-{arch} SETUPTOOLS_EXT_SUFFIX=.cpython-311-{arch}-linux-gnu.so
and put that Python's headers in CPPFLAGS."""


def require_right_platform(wheel: Unpacked, compiler: Compiler) -> None:
    """The wheel's tag and its modules' names come from Python, which may not know the compiler."""
    arch = compiler.architecture.name
    name = parse_name(wheel.file_name)
    platforms = list(filter(None, map(platform_of, name.platform_tags if name else ())))
    faults = []
    for platform in platforms:
        if platform.architectures and arch not in platform.architectures:
            faults.append(f"the wheel is tagged {platform.tag}")
    for path, library in binaries_in(wheel).items():
        named = _architectures_in_suffix(path)
        if library.arch == arch and named and arch not in named:
            faults.append(f"a module is named {path}")
    if faults:
        raise BuildError(
            f"{compiler.command[0]} builds for {arch}, but {' and '.join(faults[:2])}.\n"
            + _CROSS_ADVICE.format(arch=arch)
        )


def _architectures_in_suffix(path: str) -> tuple[str, ...]:
    """`_m.cpython-311-x86_64-linux-gnu.so` gives x86_64. Empty if the name does not tell."""
    tags = split_suffix(path)[1].split("-")
    if "linux" not in tags[1:]:
        return ()
    platform = platform_of(f"linux_{tags[tags.index('linux') - 1]}")
    return platform.architectures if platform else ()


def check_linked_code(wheel: Unpacked, log: BuildLog, selection: Selection) -> list[str]:
    """Raises BuildError if this build compiled code past the wrappers. Returns the warnings."""
    names = {posixpath.basename(name): name for name in wheel.files}
    warnings = []
    for unit in log.unwrapped_units:
        name = names.get(unit.linked)
        # A library that the wheel lacks may be there under another name.
        is_shipped = name is not None or is_named_like_a_library(unit.linked)
        if not is_shipped or selection.is_left_alone(name or unit.linked):
            continue
        if name and unit.is_new:
            raise BuildError(
                f"{name} holds {unit.source}, which was compiled without the target's flags.\n"
                "The project must call its compiler as CC, CXX or FC, or by a name on PATH that "
                f"leads to the same one.\n{_LEAVE_ALONE}"
            )
        file = os.path.basename(unit.path)
        warnings.append(
            f"{name or unit.linked} links {file}, which was not compiled for each target, "
            "so that code is the same in all builds"
        )
    return warnings


class StaleUnits:
    """Finds, by their stamps, the units that were compiled for a plainer target."""

    def __init__(self, compiler: Compiler, builds: Sequence[PlannedBuild], source: Path) -> None:
        """`builds` are plainest first. `source` is the folder of the project's files."""
        self._compiler = compiler
        self._builds = builds
        self._source = source

    def require_none(
        self,
        wheel: Unpacked,
        planned: PlannedBuild,
        log: BuildLog,
        selection: Selection,
    ) -> None:
        for name, library in binaries_in(wheel).items():
            is_linked_file = library.kind in (LIBRARY, EXECUTABLE)
            if not is_linked_file or not selection.wants(name, library.kind, planned.name):
                continue
            path = wheel.files[name]
            actual = next(self._plainer_targets(path, library, planned, log.lowering_flags), None)
            if actual and not self._is_prebuilt(path):
                raise BuildError(
                    f"the build of {name} for {planned.name} holds code that was compiled for "
                    f"{actual.name}.\nThe project has reused objects from a build folder or a "
                    f"cache outside its source, or links a prebuilt library.\n{_LEAVE_ALONE}"
                )

    def _plainer_targets(
        self, path: Path, library: Library, planned: PlannedBuild, lowering_flags: Collection[str]
    ) -> Iterator[PlannedBuild]:
        least = self._features([*planned.cpu_flags, *lowering_flags])
        for stamp in stamps_by_unit(path, library):
            if stamp.units and not stamp.features >= least:
                for plainer in self._builds[: self._builds.index(planned)]:
                    if stamp.features <= self._features(plainer.cpu_flags):
                        yield plainer

    def _features(self, flags: Sequence[str]) -> frozenset[str]:
        stamp = self._compiler.needs(flags)
        return stamp.features if stamp else frozenset()

    def _is_prebuilt(self, path: Path) -> bool:
        for folder, _, names in os.walk(self._source):
            if path.name in names and filecmp.cmp(Path(folder, path.name), path, shallow=False):
                return True
        return False
