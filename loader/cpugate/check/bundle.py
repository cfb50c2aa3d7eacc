"""Files that are delivered together, and whom they are for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from cpugate.cpu.target import System, Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.gate import platform_rules
from cpugate.gate.verdict import Reason
from cpugate.inputs.files import File
from cpugate.inputs.tree import Tree
from cpugate.inputs.wheels import Wheel
from cpugate.packages.package import Package


@dataclass
class Bundle:
    """The loose files, or one wheel, archive, image or root folder. Paths are the report's."""

    # `opening` fills these.
    tree: Tree
    files: dict[str, File] = field(default_factory=dict)  # those to judge
    named: frozenset[str] = frozenset()  # by the user, so reported even if they are no binaries
    owners: dict[str, Package] = field(default_factory=dict)
    wheel: Wheel | None = None
    only_for: frozenset[str] | None = None  # the names of the targets that would get it
    system: System | None = None  # of an image or a root, which replaces the targets' own
    is_payload: bool = False  # it lies in a package or a system, which may never open it
    warnings: list[Reason] = field(default_factory=list)
    problems: list[Reason] = field(default_factory=list)
    lacks_image_for: set[str] = field(default_factory=set)  # names of targets
    doubt: Reason | None = None  # why none of it can be judged

    # By a plugin's path, what its libraries define, if that is known. `linked_symbols` fills it.
    linked_symbols: dict[str, set[str]] = field(default_factory=dict)

    # `linking` fills these.
    closures: list[Closure] = field(default_factory=list)  # one for each slice of each binary
    identities: dict[str, object] = field(default_factory=dict)  # equal for links to one file
    ignored_builds: set[str] = field(default_factory=set)  # that a chooser lists

    # `choices` fills this.
    unnamed_builds: set[str] = field(default_factory=set)  # that no code of their package names

    @property
    def wheel_to_install(self) -> Wheel | None:
        """Only such a wheel is held to its tags. One that a package carries is mere data."""
        return None if self.is_payload else self.wheel

    @property
    def libcs(self) -> set[str]:
        """The C libraries that its tags name. An empty name stands for any."""
        platforms = self.wheel.platforms if self.wheel else ()
        return {platform.system.libc for platform in platforms}

    def targets_among(self, targets: Sequence[Target]) -> list[Target]:
        """Those that would get these files, with the system that they would run them on."""
        own = []
        for target in targets:
            if self.only_for is not None and target.name not in self.only_for:
                continue
            if self.system is not None:
                # An image brings all but the kernel.
                system = self.system.replace(page_size=target.system.page_size)
                target = target.replace(system=system, is_host=False)
            own.append(target)
        return own

    def is_for(self, binary: Binary, target: Target) -> bool:
        """Whether one of its binaries is for the target's platform, whatever its CPU."""
        libc = target.system.libc
        # An installer takes a wheel only for its own C library.
        if libc and self.libcs and self.libcs.isdisjoint(("", libc)):
            return False
        return not platform_rules.foreign(binary.library, target)
