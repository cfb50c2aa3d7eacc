"""An image or a root folder is a world of its own."""

import json
import re
import resource
import signal
from pathlib import Path

import pytest

import cpugate
from cpugate.inputs.limits import MAX_NESTING
from support.deployed import docker_files, oci_files, tar, verdicts, written, zipped
from support.specimens import library
from support.tools import cli, cli_json, run, tool

USER = "int answer(void); int ask(void) { return answer(); }\n"
DLOPEN = "#include <dlfcn.h>\nvoid *f(char *p) { return dlopen(p, 1); }"  # GLIBC_2.34


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return library(folder / "plain.so"), library(folder / "fast.so", "x86-64-v3")


def save(form, path, layers):
    files = docker_files(layers) if form == "docker" else oci_files({"amd64": layers})
    if form == "layout":
        return [written(path / name, data) for name, data in files.items()] and path
    return written(path, tar(files))


@pytest.mark.parametrize("form", ["docker", "oci", "layout"])
def test_layers_apply_in_order_with_their_whiteouts(tmp_path, built, form):
    plain, fast = built
    names = ("gone.so", "gone/a.so", "emptied/a.so", "mended.so", "now_text", "now_a_link/a.so")
    lower = dict.fromkeys((*names, "kept.so"), fast) | {"broken.so": plain}
    upper = {
        ".wh.gone.so": b"",
        ".wh.gone": b"",
        "emptied/new.so": plain,
        "emptied/.wh..wh..opq": b"",
        "mended.so": plain,
        "broken.so": fast,
        "now_text": b"text",
        "now_a_link": "emptied",
    }
    image = save(form, tmp_path / "image", [lower, {}, upper])
    assert verdicts(cpugate.scan(tmp_path, target="nehalem"), image) == {
        "broken.so": "incompatible",
        "emptied/new.so": "compatible",
        "kept.so": "incompatible",
        "mended.so": "compatible",
    }


def test_each_target_gets_its_own_platform(tmp_path, built):
    arm = library(tmp_path / "arm.so", "armv8.2-a+sve", cc=tool("aarch64-linux-gnu-gcc"))
    files = oci_files({"amd64": [{"a.so": built[0]}], "arm64": [{"a.so": arm}], "unknown": []})
    image = written(tmp_path / "image.tar", tar(files))
    done = cli("check", image, "-t", "nehalem")
    assert done.returncode == 0 and "not examined: no target is linux/arm64" in done.stdout
    assert cli("check", image, "-t", "nehalem", "-t", "graviton3").returncode == 0
    assert cli("check", image, "-t", "nehalem", "-t", "graviton2").returncode == 1
    assert "matches no target" in cli("check", image, "-t", "power9le").stdout


@pytest.mark.parametrize("form", ["docker", "oci"])
def test_a_layer_that_is_something_else_is_unknown(tmp_path, built, form):
    layers = [{"a.so": built[0]}, {"b.so": built[1]}]
    files = docker_files(layers) if form == "docker" else oci_files({"amd64": layers})
    last = [name for name, data in files.items() if not data.startswith(b"{") and data[0] != 91][-1]
    image = written(tmp_path / "image.tar", tar(files | {last: b"<html>502</html>"}))
    assert cpugate.scan(image, target="haswell").exit_code == 2


@pytest.mark.parametrize(
    ("name", "status"), [("app/server", 1), ("app/linux-arm64/server", 0), ("opt/sh", 0)]
)
def test_a_program_for_another_architecture_fails_unless_it_is_one_of_several(
    tmp_path, name, status
):
    code = "int main(void) {}"
    ours = library(tmp_path / "ours", code=code, shared=False)
    cc = tool("aarch64-linux-gnu-gcc")
    arm = library(tmp_path / "arm", "armv8-a", code=code, shared=False, cc=cc)
    image = save("oci", tmp_path / "app-amd64.tar", [{"bin/sh": ours, "bin/ls": ours, name: arm}])
    assert cpugate.scan(image, target="haswell").exit_code == status


def test_an_image_that_lacks_a_layer_is_unknown(tmp_path, built):
    files = docker_files([{"a.so": built[0]}, {"b.so": built[1]}])
    del files[f"{1:064x}/layer.tar"]
    done = cli("check", written(tmp_path / "image.tar", tar(files)))
    assert done.returncode == 2 and "lacks its layer" in done.stdout


def test_links_and_libraries_come_from_the_root(tmp_path, built):
    root, (plain, fast) = tmp_path / "root", built
    inside = written(root / str(plain).lstrip("/"), fast)  # on this machine, that path is plain
    needed = library(tmp_path / "libz.so.1", "x86-64", "-Wl,-soname,libz.so.1")
    library(root / "app/user.so", "x86-64", needed, code=USER)
    (root / "usr/lib/x86_64-linux-gnu").mkdir(parents=True)
    (root / "usr/lib/x86_64-linux-gnu/libz.so.1").symlink_to(plain)
    for paths in ([], ["/app"], [root / "app/user.so"]):
        done = cli("check", "--root", root, *paths, "-t", "nehalem")
        assert done.returncode == 1 and "its dependency libz.so.1: needs" in done.stdout
    written(inside, plain)
    assert cli("check", "--root", root, "-t", "nehalem").returncode == 0
    assert "no such file or folder under" in cli("check", "--root", root, "/etc").stderr


@pytest.mark.parametrize(("release", "status"), [(b"2.34", 0), (b"2.33", 1), (None, 1)])
def test_the_c_library_is_the_images_own(tmp_path, release, status):
    layer = {"app.so": library(tmp_path / "app.so", code=DLOPEN)}
    if release:
        ours = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip()).read_bytes()
        # An older glibc defines no later symbol versions either.
        ours = re.sub(rb"(?<=\0GLIBC_)2\.\d\d(?=\0)", lambda own: min(own[0], release), ours)
        layer["usr/lib/libc.so.6"] = re.sub(rb"(?<=release version )2\.\d\d", release, ours)
    else:
        layer["lib/ld-musl-x86_64.so.1"] = library(tmp_path / "musl.so")
    image = save("docker", tmp_path / "image.tar", [layer])
    report = cli_json("check", image, "--no-audit", "--ignore", "*.so.*")
    assert report["verdict"] == ("compatible", "incompatible")[status]


def test_files_belong_to_the_packages_that_the_image_records(tmp_path, built):
    site = "usr/local/lib/python3.11/site-packages"
    layer = {
        "lib": "usr/lib",
        "usr/lib/liba.so": built[0],
        "var/lib/dpkg/status": b"Package: liba\nVersion: 1-1\n\n",
        "var/lib/dpkg/info/liba:amd64.list": b"/lib/liba.so\n",
        f"{site}/bad/core.so": built[1],
        f"{site}/bad-2.0.dist-info/METADATA": b"Name: bad\nVersion: 2.0\n",
        f"{site}/bad-2.0.dist-info/RECORD": b"bad/core.so,,\r\n",
    }
    report = cpugate.scan(save("oci", tmp_path / "image.tar", [layer]), target="nehalem")
    assert [(p.name, p.version, p.status_on("nehalem")) for p in report.by_package()] == [
        ("bad", "2.0", "incompatible"),
        ("liba", "1-1", "compatible"),
    ]


def test_an_opaque_folder_that_replaces_a_link_leaves_the_links_target(tmp_path, built):
    lower = {"opt/v1/a.so": built[1], "opt/current": "v1"}
    upper = {"opt/current": None, "opt/current/.wh..wh..opq": b""}
    image = save("oci", tmp_path / "image.tar", [lower, upper])
    assert verdicts(cpugate.scan(image, target="nehalem"), image) == {"opt/v1/a.so": "incompatible"}


def test_a_hard_link_is_made_through_a_linked_folder(tmp_path, built):
    lower = {"usr/lib": None, "lib": "usr/lib"}
    upper = {"lib/a.so": built[1], "opt/b.so": "=lib/a.so"}
    image = save("oci", tmp_path / "image.tar", [lower, upper, {"usr/lib/.wh.a.so": b""}])
    assert verdicts(cpugate.scan(image, target="nehalem"), image) == {"opt/b.so": "incompatible"}


def test_each_target_gets_the_best_variant_that_it_can_run(tmp_path, built):
    files = oci_files({"amd64": [{"a.so": built[0]}], "amd64/v3": [{"a.so": built[1]}]})
    report = cpugate.scan(written(tmp_path / "i.tar", tar(files)), target=["nehalem", "haswell"])
    judged = {Path(family.name).parent.name: list(family.outcomes) for family in report.families}
    assert judged == {"linux-amd64": ["nehalem"], "linux-amd64-v3": ["haswell"]}
    assert report.exit_code == 0


@pytest.mark.parametrize("config", ["config.json", "sha256:" + "c" * 64])
def test_the_config_has_whatever_name_the_manifest_gives(tmp_path, built, config):
    files = {
        config: b'{"architecture": "amd64", "os": "linux"}',
        "layer.tar.gz": tar({"a.so": built[1]}, "w:gz"),
        "manifest.json": json.dumps([{"Config": config, "Layers": ["layer.tar.gz"]}]).encode(),
    }
    image = written(tmp_path / "image.tar", tar(files))
    assert verdicts(cpugate.scan(image, target="nehalem"), image) == {"a.so": "incompatible"}


def test_a_jar_is_found_behind_a_long_launch_script(tmp_path, built):
    jar = b"#!/bin/sh\n" + b"# a comment\n" * 2000 + zipped({"a.so": built[1]})
    image = save("oci", tmp_path / "image.tar", [{"b.so": built[0], "app/start": jar}])
    assert cpugate.scan(image, target="nehalem").exit_code == 1


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *(("app/a.jar", 2), ("app/a-1-py3-none-any.whl", 2), ("app/blob", 0)),
        *(("app/tests/a.jar", 0), ("home/test/a.jar", 2), ("testing/a.jar", 2)),
        *(("srv/test/node_modules/a/a.jar", 2), ("srv/test/node_modules/a/test/a.jar", 0)),
    ],
)
def test_a_damaged_archive_is_unknown_unless_it_is_test_data(tmp_path, built, name, status):
    damaged = zipped({"a.so": built[1]})[:-30]
    record = {"srv/test/node_modules/a/package.json": b'{"name": "a"}'}
    image = save("oci", tmp_path / "image.tar", [{"b.so": built[0], name: damaged, **record}])
    done = cli("check", image, "-t", "nehalem")
    assert done.returncode == status and "damaged" in done.stdout


@pytest.mark.parametrize(("depth", "status"), [(MAX_NESTING, 1), (MAX_NESTING + 1, 2)])
def test_nesting_past_the_limit_is_unknown_in_an_image_too(tmp_path, built, depth, status):
    members = {"a.so": built[1]}
    for _ in range(depth - 1):
        members = {"inner": zipped(members)}
    image = save("oci", tmp_path / "image.tar", [{"b.so": built[0], **members}])
    assert cpugate.scan(image, target="nehalem").exit_code == status


def test_a_full_temporary_disk_is_no_pass(tmp_path, built):
    large = built[1].read_bytes() + bytes(4 << 20)
    layer = {"b.so": built[0], "app/a.tgz": tar({"a.so": large}, "w:gz")}
    image = save("oci", tmp_path / "image.tar", [layer])

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = cli("check", image, "-t", "nehalem", preexec_fn=fill_the_disk)
    assert done.returncode == 2 and "temporary folder" in done.stdout


def test_pzstd_begins_with_a_skippable_frame(tmp_path, built):
    plain = written(tmp_path / "a.tar", tar({"a.so": built[1]}))
    run(tool("pzstd"), plain)
    assert cpugate.scan(tmp_path / "a.tar.zst", target="nehalem").exit_code == 1
