"""Installed packages, archives and images, for the tests of what people deploy."""

import hashlib
import io
import json
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

from support.specimens import wheel
from support.tools import compile_to, headers_of, run

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
AVX2 = '__asm__ volatile("vpaddd %ymm0, %ymm0, %ymm0");'
MODULE = """
#include <Python.h>
static PyObject *work(PyObject *module, PyObject *none) {{ {in_call} Py_RETURN_NONE; }}
static PyMethodDef functions[] = {{{{"work", work, METH_NOARGS}}, {{NULL}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions}};
PyMODINIT_FUNC PyInit__core(void) {{ {at_import} return PyModuleDef_Init(&definition); }}
"""


def module(path, at_import="", in_call=""):
    code = MODULE.format(at_import=at_import, in_call=in_call)
    return compile_to(path, code, headers_of(sys.executable), stamp=False)


def package(folder, name, members, version="1.0", tag="linux_x86_64", requires=()):
    """A wheel that pip installs."""
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    members = {**members, f"{info}/METADATA": "\n".join(lines).encode()}
    record = "".join(f"{path},,\n" for path in (*members, f"{info}/WHEEL", f"{info}/RECORD"))
    Path(folder).mkdir(exist_ok=True)
    return wheel(folder, tag, {**members, f"{info}/RECORD": record.encode()}, f"{name}-{version}")


def install(python, *wheels):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", *wheels)


def tar(members, mode="w"):
    """Its bytes. A member is a file, its bytes, a link's target, "=NAME" for a hard link, or None
    for a folder."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if content is None:
                info.type = tarfile.DIRTYPE
                info.mode = 0o755
                archive.addfile(info)
            elif isinstance(content, str):
                info.type = tarfile.LNKTYPE if content[0] == "=" else tarfile.SYMTYPE
                info.linkname = content.removeprefix("=")
                archive.addfile(info)
            else:
                content = content if isinstance(content, bytes) else content.read_bytes()
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else content.read_bytes())
    return data.getvalue()


def oci_files(platforms):
    """The files of an OCI layout. `platforms` maps "amd64" or "amd64/v3" to layers."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"digest": f"sha256:{digest}", "size": len(data)}

    manifests = []
    for platform, layers in platforms.items():
        arch, _, variant = platform.partition("/")
        config = blob({"architecture": arch, "os": "linux", "variant": variant})
        descriptors = [blob(tar(layer, "w:gz")) for layer in layers]
        manifests.append(blob({"config": config, "layers": descriptors}))
    index = {"schemaVersion": 2, "manifests": [blob({"manifests": manifests})]}
    return files | {"index.json": json.dumps(index).encode()}


def docker_files(layers):
    """The files that `docker save` wrote before Docker 25."""
    files = {f"{number:064x}/layer.tar": tar(layer) for number, layer in enumerate(layers)}
    manifest = [{"Config": f"{'c' * 64}.json", "Layers": list(files)}]
    config = {"architecture": "amd64", "os": "linux"}
    documents = {"manifest.json": manifest, f"{'c' * 64}.json": config}
    return files | {name: json.dumps(document).encode() for name, document in documents.items()}


def written(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else data.read_bytes())
    return Path(path)


def verdicts(report, top):
    """Of each family, by its path below `top`."""
    return {str(Path(family.name).relative_to(top)): family.status for family in report.families}
