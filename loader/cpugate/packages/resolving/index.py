"""The user's indexes and folders of wheels: what they list, and copies of their files."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from packaging.requirements import Requirement
from unearth import Link
from unearth.collector import IndexPage, parse_html_page, parse_json_response

from cpugate._files import cause
from cpugate.errors import ConfigError
from cpugate.packages import records
from cpugate.packages.resolving import sources
from cpugate.packages.resolving.client import Client, FetchError
from cpugate.packages.resolving.releases import Distribution, is_wheel
from cpugate.packages.resolving.settings import Settings

_JSON = "application/vnd.pypi.simple.v1+json"
_PAGE_TYPES = f"{_JSON}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"
_MAX_METADATA_BYTES = 16 << 20
_CONNECTIONS = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Index:
    """Each page and file is fetched once. Copies lie in `scratch`."""

    def __init__(self, settings: Settings, scratch: str) -> None:
        self.settings = settings
        self._scratch = scratch
        self._client = Client(settings)
        self._listed_at = cache(self._read_listing)
        self._copy_of = cache(self._download)

    def close(self) -> None:
        self._client.close()

    def files_of(self, name: str, index: str = "") -> list[Distribution]:
        """All that may be of the package, whose name is normalised. `index` replaces the user's."""
        index = index or self.settings.index_of_package.get(name, "")
        own_indexes = [] if self.settings.is_on("no-index") else self.settings.indexes
        files = []
        if not index:
            start = re.compile(name.replace("-", "[-_.]+") + "-", re.IGNORECASE)
            for place in self.settings.find_links:
                listed = self._listed_at(url_of(place))
                files += [file for file in listed if start.match(file.file_name)]
        excusable = []
        for root in map(url_of, [index] if index else own_indexes):
            root = root.rstrip("/") + "/"
            if not self._client.is_trusted(root):
                excusable.append(FetchError(root, "pip takes plain HTTP only from a trusted-host"))
                continue
            try:
                listed = self._listed_at(f"{root}{name}/", is_project_page=True)
                files += listed
                if listed and self.settings.takes_first_index:
                    break
            except FetchError as error:
                # An index in a storage bucket answers 403 for what it lacks.
                if error.status != 403 or not self._answers(root):
                    raise
                excusable.append(error)
        if excusable and not files:
            raise excusable[0]
        return files

    def fetch(self, wheel: Distribution) -> Path:
        """A file on this machine that has the wheel's bytes."""
        try:
            path = self._copy_of(wheel.url or self._look_up(wheel))
        except FetchError:
            # Only the user's mirror may be within reach. The hash shows its file to be the same.
            if not (wheel.url and _checkable(wheel.hashes) and (url := self._mirrored(wheel))):
                raise
            path = self._copy_of(url)
        _verify(path, wheel)
        return path

    def metadata(self, wheel: Distribution) -> records.Metadata | None:
        if wheel.has_metadata:
            try:
                with self._client.get(f"{wheel.url}.metadata") as response:
                    return records.python_metadata(records.decoded(response.read()))
            except FetchError:
                pass  # some mirrors pass on the promise, and not the file
        return metadata_in(self.fetch(wheel), wheel.file_name)

    def requirements_of(self, source: Distribution) -> list[Requirement] | None:
        """Of an sdist, a folder or a repository. None if they can't be told."""
        link = Link(source.url)
        if link.is_vcs:
            return None
        if link.is_file and link.file_path.is_dir():
            return sources.requirements_of(link.file_path)
        try:
            return sources.requirements_of(self.fetch(source))
        except FetchError:
            return None

    def _look_up(self, wheel: Distribution) -> str:
        name = re.sub(r"[_.]+", "-", wheel.file_name.partition("-")[0]).lower()
        for file in self.files_of(name, wheel.index):
            may_be_it = not (file.hashes and wheel.hashes) or set(file.hashes) & set(wheel.hashes)
            if file.file_name == wheel.file_name and may_be_it:
                return file.url
        raise ConfigError(f"no index lists {wheel.file_name} with the hash that the lock has")

    def _mirrored(self, wheel: Distribution) -> str:
        try:
            return self._look_up(wheel)
        except ConfigError:
            return ""

    def _answers(self, url: str) -> bool:
        try:
            with self._client.get(url, _PAGE_TYPES):
                return True
        except FetchError:
            return False

    def _read_listing(self, url: str, is_project_page: bool = False) -> list[Distribution]:
        link = Link(url)
        if link.is_file and link.file_path.is_dir():
            if is_project_page:
                return self._listed_at((link.file_path / "index.html").as_uri())
            paths = sorted(filter(Path.is_file, link.file_path.iterdir()))
            return [file for path in paths for file in self._listed_at(path.as_uri())]
        if link.is_file and not link.file_path.exists():
            return []
        if is_wheel(link.filename) or (link.is_file and not url.endswith((".html", ".htm"))):
            return [distribution_at(link)]
        try:
            return list(map(distribution_at, self._links_on_page(url)))
        except FetchError as error:
            if is_project_page and error.status in (404, 410):
                return []
            raise

    def _links_on_page(self, url: str) -> list[Link]:
        with self._client.get(url, _PAGE_TYPES) as response:
            content_type = response.headers.get("Content-Type", "")
            page = IndexPage(
                Link(str(response.url)), response.read(), response.encoding, content_type
            )
        parse = parse_json_response if content_type.startswith(_JSON) else parse_html_page
        try:
            return list(parse(page))
        except (ValueError, TypeError, AttributeError) as error:
            raise FetchError(url, f"it is no page of an index: {error}") from None

    def _download(self, url: str) -> Path:
        link = Link(url)
        if link.is_file:
            if not link.file_path.is_file():
                raise FetchError(url, "no such file")
            return link.file_path
        # Under a name of ours, so that none from an index reaches the file system.
        descriptor, path = tempfile.mkstemp(".whl", dir=self._scratch)
        with open(descriptor, "wb") as copy, self._client.get(url) as response:
            copy.writelines(response.iter_bytes())
        return Path(path)


def side_by_side(fetch: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """As `map`, for calls that wait on the network."""
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        return list(pool.map(fetch, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def url_of(place: str) -> str:
    """`place` is a URL or a path."""
    if re.match(r"[\w+]+://|file:/", place):
        return place
    return Path(os.path.abspath(os.path.expanduser(place.removeprefix("file:")))).as_uri()


def distribution_at(link: Link) -> Distribution:
    hashes = dict(link.hashes or {})
    if link.hash_name and link.hash:
        hashes[link.hash_name] = link.hash
    return Distribution(
        link.filename,
        link.url_without_fragment,
        hashes=tuple(f"{algorithm}:{digest}" for algorithm, digest in hashes.items()),
        requires_python=link.requires_python or "",
        is_yanked=link.yank_reason is not None,
        has_metadata=bool(link.dist_info_metadata),
        uploaded=link.upload_time and link.upload_time.astimezone(),
    )


def _checkable(hashes: Iterable[str]) -> set[str]:
    """The algorithms of these hashes that Python has, and that need no length."""
    algorithms = {text.partition(":")[0] for text in hashes}
    return (algorithms & hashlib.algorithms_guaranteed) - {"shake_128", "shake_256"}


def _verify(path: Path, wheel: Distribution) -> None:
    found = set()
    for algorithm in _checkable(wheel.hashes):
        with open(path, "rb") as file:
            found.add(f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}")
    if found and found.isdisjoint(map(str.lower, wheel.hashes)):
        raise ConfigError(
            f"{wheel.file_name} has the hash {min(found)}, which is not the one asked"
        )


def metadata_in(path: Path, file_name: str) -> records.Metadata | None:
    """Only the top folder's counts. A wheel may hold those of packages that it vendors."""
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    with archive.open(name) as member:
                        text = records.decoded(member.read(_MAX_METADATA_BYTES))
                    return records.python_metadata(text)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"{file_name}: a damaged wheel: {cause(error)}") from None
    return None
