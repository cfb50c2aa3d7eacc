"""What the installed QEMU can emulate, which differs from release to release. It is asked."""

from __future__ import annotations

import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.detect import reported_features
from cpugate.cpu.features import feature_table

# As in "TCG doesn't support requested feature: CPUID.07H:EBX.sha-ni [bit 29]".
_UNSUPPORTED = re.compile(r"E[A-D]X\.(\S+) \[bit")
# QEMU takes the switch, but only a guest's kernel could enable protection keys.
_NOT_FOR_SINGLE_PROGRAMS = frozenset(["pku"])
_AUXILIARY_WORDS = {16: "hwcap", 26: "hwcap2", 29: "hwcap3"}
_LOAD_ADDRESS = 0x400000
_EM_AARCH64 = 183
# An AArch64 program that prints its auxiliary vector, given no argument and no environment.
_PRINT_AUXILIARY_VECTOR = (
    0x910083E1,  # add x1, sp, #32
    0xD2800020,  # next: mov x0, #1
    0xD2800202,  # mov x2, #16
    0xD2800808,  # mov x8, #64
    0xD4000001,  # svc #0, which is write
    0xF8410423,  # ldr x3, [x1], #16
    0xB5FFFF63,  # cbnz x3, next
    0xD2800000,  # mov x0, #0
    0xD2800BA8,  # mov x8, #93
    0xD4000001,  # svc #0, which is exit
)


def has_model(qemu: str, model: str) -> bool:
    return not re.search("not found|unable to find", _complaints(qemu, model), re.IGNORECASE)


def x86_switches(qemu: str) -> dict[str, str]:
    """QEMU's word for each feature that it has one for, by our name."""
    _models, _, flags = _output([qemu, "-cpu", "help"]).partition("CPUID flags:")
    table = feature_table("x86")
    switches = {}
    for flag in flags.split():
        name = table.find(flag)
        if name and name not in _NOT_FOR_SINGLE_PROGRAMS:
            switches[name] = flag
    return switches


def x86_unsupported(qemu: str, model: str) -> list[str]:
    """The features of `model` that QEMU knows of, and can't emulate."""
    return feature_table("x86").find_all(_UNSUPPORTED.findall(_complaints(qemu, model)))


def aarch64_features(qemu: str, models: Iterable[str]) -> dict[str, frozenset[str]]:
    """What a program is offered on each of the models that this QEMU has."""
    features = {}
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "auxv")
        program.write_bytes(_aarch64_program(_PRINT_AUXILIARY_VECTOR))
        program.chmod(0o700)
        for model in models:
            done = subprocess.run([qemu, "-cpu", model, program], capture_output=True, env={})
            if done.returncode == 0:
                features[model] = _features_in(done.stdout)
    return features


def _features_in(auxiliary_vector: bytes) -> frozenset[str]:
    values = dict(struct.iter_unpack("<2Q", auxiliary_vector))
    words = {name: values.get(key, 0) for key, name in _AUXILIARY_WORDS.items()}
    return feature_table("aarch64").usable(reported_features(ARCHITECTURES["aarch64"], words))


def _aarch64_program(instructions: tuple[int, ...]) -> bytes:
    """An ELF file of one segment. The fields are those of Elf64_Ehdr and Elf64_Phdr."""
    header = struct.Struct("<16s2HI3QI6H")
    segment = struct.Struct("<2I6Q")
    code = struct.pack(f"<{len(instructions)}I", *instructions)
    entry = _LOAD_ADDRESS + header.size + segment.size
    size = header.size + segment.size + len(code)
    identity = (b"\x7fELF\2\1\1", 2, _EM_AARCH64, 1)  # 64 bits, little-endian, ET_EXEC
    layout = (header.size, 0, 0, header.size, segment.size, 1, 0, 0, 0)
    readable_code = (1, 5)  # PT_LOAD, with PF_R and PF_X
    extent = (0, _LOAD_ADDRESS, _LOAD_ADDRESS, size, size, 0x10000)
    return header.pack(*identity, entry, *layout) + segment.pack(*readable_code, *extent) + code


def _complaints(qemu: str, model: str) -> str:
    # QEMU makes its CPU, and complains of it, before it finds that the program is empty.
    return _output([qemu, "-cpu", model, os.devnull])


def _output(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return done.stdout + done.stderr
