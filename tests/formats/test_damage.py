"""No file crashes or hangs a scan, and each limit refuses quickly."""

import io
import os
import random
import resource
import sys
import zipfile

import pytest

import cpugate
from cpugate._region import Region
from cpugate.inputs import limits
from cpugate.stamp.search import MAGIC, MAX_RECORDS, find_records
from support.specimens import PLAIN, VECTORS, dll, dylib, library, wheel
from support.tools import cli, cli_json, compile_to, run, tool


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    elf = library(
        folder / "elf.so", "x86-64-v3", "-mneeded", "-Wl,--no-as-needed", "-lm", code=VECTORS
    )
    thin = [dylib(folder / f"{arch}.dylib", arch, code=VECTORS) for arch in ("x86_64", "arm64")]
    run(tool("llvm-lipo-19"), "-create", *thin, "-output", folder / "fat.dylib")
    run(
        tool("ar"), "rcs", folder / "ar.a", compile_to(folder / "unit.o", PLAIN, "-c", shared=False)
    )
    compile_to(folder / "arm.so", PLAIN, cc="arm-linux-gnueabihf-gcc")
    dll(folder / "pe.dll", "-s", code=VECTORS)
    wheel(folder, "linux_x86_64", {"elf.so": elf})
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def test_a_truncated_file_is_unknown_wherever_it_is_cut(samples, tmp_path):
    for name, data in samples.items():
        for size in {9, 30, 70, 200, *range(len(data) // 9, len(data) - 16, len(data) // 9)}:
            (tmp_path / f"{size}-{name}").write_bytes(data[:size])
    library(tmp_path / "whole.so")
    report = cli_json("scan", tmp_path)
    assert len(report["files"]) == len(os.listdir(tmp_path))
    sound = [f["path"] for f in report["files"] if f["results"][0]["verdict"] != "unknown"]
    assert sound == [str(tmp_path / "whole.so")]
    assert cli("check", tmp_path).returncode == 2


def test_scrambled_headers_crash_nothing(samples, tmp_path):
    chance = random.Random(0)
    for name, data in samples.items():
        for number in range(60):
            changed = bytearray(data)
            for _ in range(chance.choice((1, 4, 30))):
                at = chance.choice(
                    (chance.randrange(800), -chance.randrange(1, 800), chance.randrange(len(data)))
                )
                changed[at] = chance.choice((0, 1, 0x7F, 0xFF, chance.randrange(256)))
            (tmp_path / f"{number}-{name}").write_bytes(changed)
    done = cli("scan", tmp_path, "--target", "haswell", preexec_fn=capped)
    assert (done.returncode, "damaged" in done.stdout) == (0, True)


def test_special_files_are_ordinary(tmp_path):
    library(tmp_path / "good.so")
    os.mkfifo(tmp_path / "fifo.so")
    os.mkfifo(tmp_path / "fifo.whl")
    os.mkfifo(tmp_path / "pipe")
    for name, target in (
        ("zero.so", "/dev/zero"),
        ("dangling.so", "nowhere"),
        ("loop.so", "loop.so"),
        ("up", "."),
    ):
        (tmp_path / name).symlink_to(target)
    (tmp_path / "empty.so").touch()
    files = cli_json("scan", ".", cwd=tmp_path)["files"]
    assert {
        f["path"]: "".join(r["message"] for r in f["results"][0]["reasons"]) for f in files
    } == {
        "dangling.so": "can't be read: No such file or directory",
        "empty.so": "the file is empty",
        "fifo.so": "not a regular file",
        "fifo.whl": "not a regular file",
        "good.so": "",
        "loop.so": "can't be read: Too many levels of symbolic links",
        "zero.so": "not a regular file",
    }
    assert "not a regular file" in cli("strings", tmp_path / "pipe").stderr


def test_an_unreadable_file_or_folder_is_unknown(tmp_path):
    library(tmp_path / "secret.bin").chmod(0)
    (tmp_path / "closed").mkdir(0)
    # Root reads everything unless it gives that up.
    drop = (
        [] if os.geteuid() else [tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    )
    done = run(*drop, sys.executable, "-m", "cpugate", "check", tmp_path, check=False)
    assert (done.returncode, done.stdout.count("Permission denied"), done.stderr) == (2, 2, "")


def test_a_file_that_shrinks_is_an_error_and_no_signal(tmp_path):
    (tmp_path / "big").write_bytes(bytes(1 << 20))
    with io.FileIO(tmp_path / "big") as file:
        region = Region.of(file)
        os.truncate(tmp_path / "big", 1000)
        for read in (lambda: find_records(region), lambda: region.read(5000, 64)):
            with pytest.raises(cpugate.FileError, match="shrank"):
                read()


@pytest.mark.parametrize(
    ("tail", "limit"),
    [
        (lambda: MAGIC + b"A" * (50 << 20), "65536 bytes"),
        (lambda: (MAGIC + b"A=1") * (MAX_RECORDS + 1), "2000000 records"),
        (lambda: (MAGIC + b"A" * 60000) * 1200, "67108864 bytes in all"),
        (
            lambda: b"".join(MAGIC + b"CPUGATE_OP=a::f%d()@@" % n for n in range(10001)),
            "10000 operators",
        ),
    ],
)
def test_records_past_a_limit_are_refused(samples, tmp_path, tail, limit):
    (tmp_path / "lib.so").write_bytes(samples["elf.so"] + tail())
    done = cli("check", tmp_path / "lib.so", "--target", "haswell", preexec_fn=capped)
    (tmp_path / "lib.so").unlink()
    assert done.returncode != 0 and f"limit of {limit}" in done.stdout


def test_a_bomb_is_refused_without_being_unpacked(tmp_path):
    path = tmp_path / "bomb-1-py3-none-any.whl"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("lib.so", "w") as member,
    ):
        for _ in range(300):
            member.write(bytes(1 << 20))
    done = cli("check", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert (done.returncode, "limit of 200 times its size" in done.stdout) == (2, True)


def many_members(archive):
    for number in range(limits.MAX_MEMBERS + 1):
        archive.writestr(zipfile.ZipInfo(str(number)), b"")


def huge_member(archive):
    archive.writestr("lib.so", b"")
    archive.infolist()[0].file_size = 1 << 40


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (many_members, "limit of 200000 members"),
        (huge_member, "limit of 17179869184 bytes"),
        (lambda archive: archive.writestr("a", b"a", zipfile.ZIP_BZIP2), "another method"),
    ],
)
def test_a_wheel_past_a_limit_is_refused(tmp_path, fill, cause):
    with zipfile.ZipFile(tmp_path / "big-1-py3-none-any.whl", "w") as archive:
        fill(archive)
    done = cli("check", tmp_path, preexec_fn=capped)
    assert (done.returncode, cause in done.stdout) == (2, True)


def test_one_damaged_member_leaves_the_others_reported(samples, tmp_path):
    path = wheel(tmp_path, "linux_x86_64", {"a.so": samples["elf.so"], "b.so": samples["elf.so"]})
    data = bytearray(path.read_bytes())
    data[data.index(b"a.so") + 500] ^= 0xFF
    path.write_bytes(data)
    assert [family.status for family in cpugate.scan(path, target="haswell").families] == [
        "unknown",
        "compatible",
    ]
