"""Which files each import needs, for the tools that freeze a program. Pure."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cpugate.inputs.wheels import installed_path
from cpugate.wheel.inputs import Input


@dataclass(frozen=True)
class Family:
    """All paths are the installed ones."""

    chooser: str
    builds: tuple[str, ...]
    is_module: bool
    is_program: bool
    is_static: bool  # its builds are programs that link no library


@dataclass
class Importer:
    module: str
    folder: str  # of a package, its own; of any other module, the one that holds it
    is_extension: bool
    families: list[Family] = field(default_factory=list)

    @property
    def builds(self) -> set[str]:
        return {build for family in self.families for build in family.builds}


def importers(
    plainest: Input, modules: Mapping[str, str], families: Sequence[Family]
) -> list[Importer]:
    """A module brings its builds and its libraries'. A package brings those of the rest.

    `modules` has each extension module's own name, by the name of its file in the wheel.
    """
    by_chooser = {family.chooser: family for family in families}
    sources = [installed_path(name) for name in plainest.wheel.files if name.endswith(".py")]
    found: dict[str, Importer] = {}
    for name in plainest.binaries:
        path = installed_path(name)
        owners = _python_owners(path, sources)
        if name in modules:
            owners = {modules[name]: posixpath.dirname(path)}
        for file in (path, *plainest.linked_by(name)):
            for module, folder in owners.items() if file in by_chooser else ():
                importer = found.setdefault(module, Importer(module, folder, name in modules))
                if by_chooser[file] not in importer.families:
                    importer.families.append(by_chooser[file])
    return [found[module] for module in sorted(found)]


def _python_owners(path: str, sources: Collection[str]) -> dict[str, str]:
    """The modules that may open a library or start a program, each with its folder."""
    *folders, _file = path.split("/")
    if not folders:
        stems = (source.removesuffix(".py") for source in sources)
        return {stem: "" for stem in stems if stem.isidentifier()}
    # Other wheels may have a namespace package too, and only one hook for a name is run.
    with_code = set(map(posixpath.dirname, sources))
    enclosing = ["/".join(folders[: depth + 1]) for depth in range(len(folders))]
    package = next((folder for folder in enclosing if folder in with_code), folders[0])
    if not all(part.isidentifier() for part in package.split("/")):
        return {}
    return {package.replace("/", "."): package}
