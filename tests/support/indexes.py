"""A package index on this machine, and what cpugate would take from it."""

import functools
import hashlib
import http.server
import os
import sys
import threading
from pathlib import Path

from cpugate.check.scan import gather_targets
from cpugate.packages.resolving.installation import installation
from support.deployed import package, tar, written


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        if status := self.server.refusal(self):
            self.send_error(status)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


class LocalIndex:
    """Its pages are under `url`/simple, and its files under `url`/files."""

    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "files").mkdir(parents=True)
        handler = functools.partial(_Handler, directory=folder)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.server.requested = []
        self.server.refusal = lambda request: None
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def wheel(self, name, version, *requires, tag="any", attributes="", members=None):
        path = package(self.folder / "files", name, members or {}, version, tag, requires)
        return self._listed(name, path, attributes)

    def sdist(self, name, version):
        """Its metadata is static, so uv needs no build. A build would leave the file `ran`."""
        top = f"{name}-{version}"
        about = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
        members = {
            f"{top}/PKG-INFO": about.encode(),
            f"{top}/setup.py": f"open({str(self.folder / 'ran')!r}, 'w')".encode(),
        }
        path = written(self.folder / "files" / f"{top}.tar.gz", tar(members, "w:gz"))
        return self._listed(name, path, "")

    def _listed(self, name, path, attributes):
        link = f"../../files/{path.name}#{digest(path).replace(':', '=')}"
        page = self.folder / "simple" / name.replace("_", "-") / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="{link}" {attributes}>{path.name}</a>\n')
        return path


def digest(path, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, path.read_bytes()).hexdigest()}"


def only_index(folder, monkeypatch):
    """For a fixture: a new index, which is the only one that pip and uv know."""
    index = LocalIndex(folder)
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple")
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    yield index
    index.close()


def installed(path, target="haswell", python=sys.version_info[:3]):
    return installation(str(path), gather_targets([target]), python, bool, str(path.parent))


def taken(path, text=None, **options):
    """The names of the wheels; and for a package that would be built, "NAME VERSION"."""
    if text is not None:
        path.write_text(text)
    names = set()
    for release, _targets, _path in installed(path, **options):
        title = f"{release.name} {release.version}".strip()
        names.add(release.wheel.file_name if release.wheel else title)
    return names
