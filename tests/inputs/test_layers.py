"""Random layers give the files that umoci, the OCI's own unpacker, makes of them."""

import hashlib
import json
import os
import random
from pathlib import Path

import pytest

import cpugate
from support.deployed import tar, written
from support.specimens import LEVELS, library
from support.tools import run, tool

NAMES = "abc"
IMAGES = int(os.environ.get("CPUGATE_TEST_IMAGES", "100"))


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    """By their bytes, what each needs. That tells them apart in a report."""
    folder = tmp_path_factory.mktemp("binaries")
    paths = [library(folder / f"{level}.so", level) for level in LEVELS]
    return {path.read_bytes(): needs_in(path).popitem()[1] for path in paths}


def needs_in(top):
    files = cpugate.scan(top, target="x86-64-v4").files
    return {os.path.relpath(file.path, top): file.verdicts["x86-64-v4"].needs for file in files}


def random_path(chance):
    return "/".join(chance.choices(NAMES, k=chance.choice((1, 1, 2, 2, 3))))


def random_layer(chance, contents, files):
    """`files` collects the names that a hard link may lead to."""
    members = {}
    for _ in range(chance.randint(1, 5)):
        path = random_path(chance)
        folder, name = os.path.split(path)
        kinds = ("file", "folder", "link", "hard link", "whiteout", "opaque")
        (kind,) = chance.choices(kinds, (6, 2, 3, 1, 2, 2))
        if kind == "file":
            members[path] = chance.choice(contents)
            files.append(path)
        elif kind == "folder":
            members[path] = None
        elif kind == "link":
            members[path] = chance.choice(("", "/", "../")) + random_path(chance)
        elif kind == "hard link" and files:
            members[path] = "=" + chance.choice(files)
        elif kind == "whiteout":
            members[os.path.join(folder, f".wh.{name}")] = b""
        elif kind == "opaque":
            members[path] = None
            members[f"{path}/.wh..wh..opq"] = b""
    return members


def layout(folder, layers):
    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        written(folder / "blobs/sha256" / digest, data)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    parts = [blob("layer.v1.tar", tar(layer)) for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [part["digest"] for part in parts]}
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux", "rootfs": rootfs})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": parts})
    manifest["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    index = {"schemaVersion": 2, "manifests": [manifest]}
    written(folder / "index.json", json.dumps(index).encode())
    written(folder / "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
    return folder


def unpacked_by_umoci(image, root):
    """The bytes of each file. None if it refuses the image, as for a hard link to nothing."""
    command = tool("umoci"), "raw", "unpack", "--rootless", "--image", f"{image}:latest", root
    if run(*command, check=False).returncode:
        return None
    paths = [Path(folder, name) for folder, _, names in os.walk(root) for name in names]
    files = [path for path in paths if not path.is_symlink()]
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def test_random_layers_unpack_as_in_umoci(tmp_path, binaries):
    compared = 0
    for seed in range(IMAGES):
        chance = random.Random(seed)
        files = []
        layers = [random_layer(chance, list(binaries), files) for _ in range(3)]
        image = layout(tmp_path / f"image{seed}", layers)
        expected = unpacked_by_umoci(image, tmp_path / f"root{seed}")
        if expected is not None:
            compared += 1
            needs = {path: binaries[content] for path, content in expected.items()}
            assert needs_in(image) == needs, f"seed {seed}"
    assert compared > IMAGES // 4
