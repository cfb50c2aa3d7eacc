"""The packages that installers have recorded in a folder of a tree. No Python is run."""

from __future__ import annotations

import os
import re
import urllib.parse
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from cpugate.inputs.tree import DISK, Tree
from cpugate.packages import records
from cpugate.packages.package import CONDA, DPKG, NPM, Package

# Below a prefix, in the order of `sys.path`: Debian's, POSIX's, and Windows'.
_SITE_PATTERNS = (
    "local/lib/python3*/dist-packages",
    "lib/python3*/dist-packages",
    "lib?*/p*/site-packages",
    "lib/p*/site-packages",
    "Lib/site-packages",
)
# Fedora's pip installs here. Elsewhere, they belong to another Python.
_FEDORA_PATTERNS = ("local/lib64/python3*/site-packages", "local/lib/python3*/site-packages")
_ADDSITEDIR = re.compile(r"""addsitedir\(\s*r?(['"])(.+?)\1""")
_MODULE_SUFFIXES = ("py", "so", "pyd")


def read_text(path: Path, tree: Tree = DISK) -> str:
    return records.decoded(tree.read(str(path)))


def is_prefix(folder: Path, tree: Tree = DISK) -> bool:
    """Whether this is the top of a virtual environment, or of one of conda's."""
    return tree.is_file(str(folder / "pyvenv.cfg")) or tree.is_folder(str(folder / "conda-meta"))


def is_site(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages")


def sites_under(prefix: Path, tree: Tree = DISK) -> list[Path]:
    """The folders in which the Pythons of a prefix, such as /usr, keep their packages."""
    is_like_fedora = bool(_matching(prefix, "lib64/python3*/site-packages", tree))
    sites = []
    for pattern in (*_FEDORA_PATTERNS, *_SITE_PATTERNS) if is_like_fedora else _SITE_PATTERNS:
        sites += _matching(prefix, pattern, tree)
    real_sites = (Path(tree.real_path(str(site))) for site in sites)
    return list(dict.fromkeys(real_sites))


def added_by(path: Path, tree: Tree = DISK) -> list[Path]:
    """The folders that a file in a site puts on `sys.path`, if it is a .pth file."""
    if path.suffix != ".pth" or path.name.startswith("."):
        return []
    names = []
    for line in read_text(path, tree).splitlines():
        if line.startswith(("import ", "import\t")):
            # Code is not run. But this call is how one environment is laid over another.
            names += [name for _quote, name in _ADDSITEDIR.findall(line)]
        elif line.strip() and not line.startswith("#"):
            names.append(line.rstrip())
    places = (os.path.join(path.parent, tree.from_root(name)) for name in names)
    return [Path(tree.real_path(place)) for place in places if tree.is_folder(place)]


def python_packages(site: Path, tree: Tree = DISK) -> Iterator[Package]:
    """Those with a `.dist-info` or an `.egg-info` in this folder, or linked by an `.egg-link`."""
    for name in tree.listing(str(site)):
        if name.endswith(".dist-info"):
            yield from _from_dist_info(site / name, tree)
        elif name.endswith(".egg-info"):
            yield from _from_egg_info(site / name, None, tree)
        elif name.endswith(".egg-link"):
            first_line = read_text(site / name, tree).partition("\n")[0].strip()
            project = Path(tree.real_path(str(site / tree.from_root(first_line))))
            for info in _matching(project, "*.egg-info", tree):
                yield from _from_egg_info(info, project, tree)


def conda_packages(prefix: Path, tree: Tree = DISK) -> Iterator[Package]:
    for path in _matching(prefix, "conda-meta/*.json", tree):
        record = records.json_object(read_text(path, tree))
        about = records.json_metadata(record)
        if about and "files" in record:
            files = records.conda_files(record)
            yield Package(about.name, about.version, CONDA, prefix, files, None, about.requires)


def dpkg_packages(root: Path, tree: Tree) -> Iterator[Package]:
    """Those of the system whose / is `root`."""
    paragraphs = read_text(root / "var/lib/dpkg/status", tree).split("\n\n")
    installed = filter(None, map(records.debian_metadata, paragraphs))
    versions = {about.name: about.version for about in installed}
    for path in _matching(root, "var/lib/dpkg/info/*.list", tree):
        name, _, _architecture = path.stem.partition(":")
        files = tuple(line.lstrip("/") for line in read_text(path, tree).splitlines())
        yield Package(name, versions.get(name, ""), DPKG, root, files)


def npm_package(folder: Path, tree: Tree) -> Package | None:
    """The package that is this folder, if npm installed it. npm keeps no list of files."""
    holder = folder.parent.parent if folder.parent.name.startswith("@") else folder.parent
    if holder.name != "node_modules":
        return None
    about = records.json_metadata(records.json_object(read_text(folder / "package.json", tree)))
    return about and Package(about.name, about.version, NPM, folder)


def packed_package(top: Path, tree: Tree) -> Package | None:
    """The package that a whole archive is: a .deb, one of conda's, or npm's tgz."""
    if about := records.debian_metadata(read_text(top / "DEBIAN/control", tree)):
        return Package(about.name, about.version, DPKG, top)
    for name, installer in (("info/index.json", CONDA), ("package/package.json", NPM)):
        if about := records.json_metadata(records.json_object(read_text(top / name, tree))):
            return Package(about.name, about.version, installer, top)
    return None


def module_files(site: Path, module: str, tree: Tree = DISK) -> list[str]:
    """The files of a top-level module or package, relative to `site`."""
    files = [
        name
        for name in tree.listing(str(site))
        if name.startswith(f"{module}.") and name.endswith(_MODULE_SUFFIXES)
    ]
    folders = [module] if module.isidentifier() else []
    for folder in folders:
        for name in tree.listing(str(site / folder)):
            path = str(site / folder / name)
            if not tree.is_folder(path):
                files.append(f"{folder}/{name}")
            elif tree.followed(path) == path:  # a link to a folder may lead round in a circle
                folders.append(f"{folder}/{name}")
    return files


def _matching(folder: Path, pattern: str, tree: Tree) -> list[Path]:
    """As `Path.glob`, in a tree."""
    found = [folder]
    for part in pattern.split("/"):
        parents, found = found, []
        for parent in parents:
            names = tree.listing(str(parent))
            found += [parent / name for name in names if fnmatchcase(name, part)]
    return found


def _from_dist_info(info: Path, tree: Tree) -> Iterator[Package]:
    about = records.python_metadata(read_text(info / "METADATA", tree))
    if not about:
        return
    listed = records.recorded_files(read_text(info / "RECORD", tree))
    yield Package(
        about.name,
        about.version,
        installer=read_text(info / "INSTALLER", tree).strip(),
        root=info.parent,
        listed=listed or _unrecorded_files(info, about.name, tree),
        project=_editable_project(info, tree),
        requires=about.requires,
        recommended=about.recommended,
        added=_added_by_own_files(info.parent, listed, tree),
    )


def _added_by_own_files(site: Path, listed: tuple[str, ...], tree: Tree) -> tuple[Path, ...]:
    """A site is no one package's folder."""
    folders = []
    for name in listed:
        if name.endswith(".pth") and "/" not in name:
            folders += added_by(site / name, tree)
    return tuple(folder for folder in folders if not is_site(folder))


def _editable_project(info: Path, tree: Tree) -> Path | None:
    """By PyPA's "Direct URL"."""
    origin = records.json_object(read_text(info / "direct_url.json", tree))
    details = origin.get("dir_info")
    if not (isinstance(details, dict) and details.get("editable")):
        return None
    from urllib.request import url2pathname  # it brings in a whole HTTP client

    url = urllib.parse.urlsplit(str(origin.get("url", "")))
    return Path(tree.real_path(tree.from_root(url2pathname(url.path))))


def _from_egg_info(info: Path, project: Path | None, tree: Tree) -> Iterator[Package]:
    metadata_file = info if tree.is_file(str(info)) else info / "PKG-INFO"
    about = records.python_metadata(read_text(metadata_file, tree))
    if not about:
        return
    root = info
    listed = tuple(read_text(info / "installed-files.txt", tree).splitlines())
    if not (listed or project):
        root = info.parent
        listed = _unrecorded_files(info, about.name, tree)
    yield Package(about.name, about.version, "", root, listed, project, about.requires)


def _unrecorded_files(info: Path, name: str, tree: Tree) -> tuple[str, ...]:
    """Distributions leave out the list of files, so the package's modules stand in for it."""
    modules = read_text(info / "top_level.txt", tree).split()
    modules = modules or [name.replace("-", "_"), name.lower()]
    files = []
    for module in dict.fromkeys(modules):
        files += module_files(info.parent, module, tree)
    return tuple(files)
