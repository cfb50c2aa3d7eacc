"""The audit's C half: its decoder against another, and its safety on any bytes."""

import os
import random
import re
from itertools import pairwise

import iced_x86
import pytest

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.audit import _engine, imports
from cpugate.audit.arm import Arm
from cpugate.audit.inference import infer
from cpugate.formats.read import read_file
from support.audits import ARM, build, instructions
from support.tools import ROOT


@pytest.fixture(autouse=True)
def without_other_native_code(monkeypatch):
    """scripts/sanitize preloads its runtime, which suits neither the compilers nor capstone."""
    monkeypatch.setattr(Arm, "text", lambda *_: "")
    monkeypatch.delenv("LD_PRELOAD", raising=False)


def library_of(folder, code, cc="gcc"):
    """Its code is these bytes, with an exported function at every 64th."""
    (folder / "bytes").write_bytes(code)
    parts = (
        f'.globl f{at}; .type f{at}, %function; f{at}: .incbin \\"{folder}/bytes\\", {at}, 64;'
        for at in range(0, len(code) - 63, 64)
    )
    return build(folder, f'__asm__(".text; .balign 4; {"".join(parts)}");', "-nostdlib", cc=cc)


def test_x86_instructions_have_the_lengths_that_iced_finds(tmp_path):
    generator, found = random.Random(1), []
    escapes = [b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a", b"\xc5", b"\xc4", b"\x62", b"\x8f"]
    prefixes = [b"", b"", b"\x66", b"\xf2", b"\xf3", b"\x48", b"\x67", b"\x66\x41"]
    while len(found) < 30_000:
        code = generator.choice(prefixes) + generator.choice(escapes) + generator.randbytes(15)
        instruction = iced_x86.Decoder(64, code).decode()
        form = instruction.op_code()
        if instruction.code and not (form.must_be_cpl0 or form.is_input_output):
            found.append(code[: instruction.len])
    code = b"".join(found)
    addresses = [at for at, _ in instructions(library_of(tmp_path, code + bytes(-len(code) % 64)))]
    starts = [address - addresses[0] for address in addresses]
    ours = [code[start:stop] for start, stop in pairwise(starts)]
    assert next(((a, b) for a, b in zip(ours, found, strict=False) if a != b), None) is None
    assert len(ours) >= len(found) - 1


def test_the_stub_declares_the_constants_that_the_engine_exports():
    stub = (ROOT / "loader/cpugate/audit/_engine.pyi").read_text()
    declared = set(re.findall(r"^(\w+): Final", stub, re.MULTILINE))
    assert declared == {name for name in vars(_engine) if name.isupper()}


def test_every_model_of_an_import_has_names_but_those_for_other_libraries():
    assert {*imports._NAMES_BY_MODEL, imports.FOREIGN, imports.REPLIES} == set(
        _engine.IMPORT_MODELS
    )


def audits(path, variants):
    (library,) = read_file(str(path))
    for data in variants:
        path.write_bytes(data)
        with open_regular(str(path)) as file:
            yield infer(Region.of(file), library)


@pytest.mark.parametrize("cc", ["gcc", ARM])
def test_random_bytes_are_evaluated_to_an_end(tmp_path, cc):
    generator, mark = random.Random(cc), b"MARK" * 4096
    path = library_of(tmp_path, mark, cc)
    sound = path.read_bytes()
    found = list(
        audits(path, (sound.replace(mark, generator.randbytes(len(mark))) for _ in range(20)))
    )
    assert {audit.problem for audit in found} == {""}
    assert any(audit.plainest.needs or audit.plainest.presumed for audit in found)


@pytest.mark.parametrize("cc", ["gcc", ARM])
def test_damaged_code_and_tables_are_evaluated_to_an_end(tmp_path, cc):
    sources = sorted((ROOT / "plugins/simd").glob("*.c"))
    flag = "-march=armv8.2-a+crc+dotprod" if cc == ARM else "-march=x86-64-v3"
    path = build(tmp_path, "", *sources, flag, "-s", stamp=True, cc=cc)
    sound, generator = path.read_bytes(), random.Random(cc)
    used = [at for at in range(len(sound)) if sound[at]]

    def damaged():
        data = bytearray(sound)
        for at in generator.sample(used, generator.choice([3, 30, 300])):
            data[at] = generator.randrange(256)
        return data

    count = int(os.environ.get("CPUGATE_TEST_DAMAGED_FILES", "60"))
    found = list(audits(path, (damaged() for _ in range(count))))
    assert any(audit.plainest.needs for audit in found)
    assert all(audit.reaches or audit.problem for audit in found)
