"""Saved output of lscpu, /proc/cpuinfo, sysctl and kubectl, as targets.

The lists of flags are from real machines, recorded by archspec-json's tests and pytorch/cpuinfo.
"""

import json
import textwrap
from pathlib import Path

import pytest

import cpugate
from cpugate.cpu.features import feature_table
from cpugate.errors import ConfigError
from cpugate.targets import descriptions
from cpugate.targets.descriptions import machines_in
from cpugate.targets.resolve import resolve_name, resolve_target, resolve_targets
from support.tools import cli, compile_to, run, tool, write_files

BROADWELL = """
    fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush dts acpi mmx
    fxsr sse sse2 ss ht tm pbe syscall nx pdpe1gb rdtscp lm constant_tsc arch_perfmon pebs bts
    rep_good nopl xtopology nonstop_tsc cpuid aperfmperf pni pclmulqdq dtes64 monitor ds_cpl vmx
    est tm2 ssse3 sdbg fma cx16 xtpr pdcm pcid sse4_1 sse4_2 x2apic movbe popcnt
    tsc_deadline_timer aes xsave avx f16c rdrand lahf_lm abm 3dnowprefetch cpuid_fault epb
    invpcid_single pti ssbd ibrs ibpb stibp tpr_shadow vnmi flexpriority ept vpid fsgsbase
    tsc_adjust bmi1 avx2 smep bmi2 erms invpcid rdseed adx smap intel_pt xsaveopt dtherm ida
    arat pln pts md_clear flush_l1d
"""
NEOVERSE_V1 = """
    fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma
    lrcpc dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs dcpodp
    svei8mm svebf16 i8mm bf16 dgh rng
"""
MAC_HASWELL = """
    FPU VME DE PSE TSC MSR PAE MCE CX8 APIC SEP MTRR PGE MCA CMOV PAT PSE36 CLFSH DS ACPI MMX
    FXSR SSE SSE2 SS HTT TM PBE SSE3 PCLMULQDQ DTES64 MON DSCPL VMX SMX EST TM2 SSSE3 FMA CX16
    TPR PDCM SSE4.1 SSE4.2 x2APIC MOVBE POPCNT AES PCID XSAVE OSXSAVE SEGLIM64 TSCTMR AVX1.0
    RDRAND F16C
"""
PI_3 = "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm crc32"


def line(flags):
    return " ".join(flags.split())


def x86(flags=BROADWELL, model=61):
    head = f"processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: {model}\n"
    return f"{head}flags\t\t: {line(flags)}\nbugs\t\t: cpu_meltdown\n\n"


def arm(flags, part, version=8, name=""):
    return (
        f"model name\t: {name}\nFeatures\t: {line(flags)}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: {version}\nCPU part\t: {part}\n\n"
    )


def machine(text):
    (target,) = machines_in(text)
    return target


@pytest.mark.parametrize("command", ["lscpu", "lscpu -J", "cat /proc/cpuinfo", None])
def test_this_machines_description_gives_what_detection_does(command, tmp_path):
    path = "/proc/cpuinfo"
    if command:
        program, *words = command.split()
        path = tmp_path / "box.txt"
        path.write_text(f"me@box:~$ {command}\n{run(tool(program), *words).stdout}me@box:~$ ")
    target = resolve_target(str(path))
    host = cpugate.host()
    assert target.arch == host.arch
    assert target.features <= host.features
    # A kernel may withdraw a flag, as for an erratum, while CPUID goes on reporting it.
    table = feature_table(host.architecture.isa)
    listed = {table.find(word) for word in Path("/proc/cpuinfo").read_text().split()}
    assert target.features >= table.usable(host.features & listed)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (x86(), "broadwell,+aes"),
        (x86(BROADWELL + " brand_new_flag"), "broadwell,+aes"),
        (arm(NEOVERSE_V1, "0xd40"), "graviton3"),
        (f"Architecture: aarch64\nModel name: Neoverse-V1\nFlags: {NEOVERSE_V1[1:]}", "graviton3"),
        (arm(PI_3, "0xd03", 7, "ARMv7 Processor rev 4 (v7l)"), "raspberry-pi-3:32"),
        (arm("half thumb fastmult vfp edsp java tls", "0xb76", 7), "raspberry-pi-zero"),
        ("cpu : POWER10, altivec supported", "power10le"),
        ("cpu : POWER7 (architected), altivec supported", "power7"),
        ("Architecture: ppc64\nModel name: POWER9 (raw), altivec supported", "power9"),
        ("Architecture: s390x\nFlags: esan3 zarch stfle", "s390x"),
        (
            f"machdep.cpu.features: {line(MAC_HASWELL)}\nmachdep.cpu.extfeatures: LAHF LZCNT\n"
            "machdep.cpu.leaf7_features: RDWRFSGS BMI1 AVX2 SMEP BMI2 ERMS",
            "haswell,+aes",
        ),
        (f"machdep.cpu.features: {line(MAC_HASWELL)}", "haswell,+aes"),
        (
            f"machdep.cpu.features: {line(MAC_HASWELL)}\nmachdep.cpu.leaf7_features: BMI1 AVX2",
            "haswell,+aes,-bmi2",
        ),
        ("hw.optional.armv8_crc32: 1\nhw.optional.arm64: 1", "m1"),
        ("hw.optional.arm.FEAT_BF16: 1\nhw.optional.arm.FEAT_I8MM: 1", "m2"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_description_is_its_machine(text, name):
    target, named = machine(text), resolve_name(name)
    assert target.features == named.features
    assert (target.arch, target.sve_bits) == (named.arch, named.sve_bits)


def broken_at(width, text):
    return "\n".join(
        row[at : at + width].rstrip()
        for row in text.splitlines()
        for at in range(0, len(row) or 1, width)
    )


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "spaces": lambda text: text.expandtabs().replace(" ", "\xa0"),
    "quoted": lambda text: textwrap.indent(f"```\n{text}```\n", "> "),
    "wrapped": lambda text: "\n".join(map(textwrap.fill, text.splitlines())),
    "cut in the second": lambda text: text + text[: text.index("sse4_1")],
    "prose": lambda text: text[: text.index("bugs")] + "so it has no avx512f at all\n",
    "coloured": lambda text: text.replace("avx", "\x1b[01;31m\x1b[Kavx\x1b[m\x1b[K"),
    "translated": lambda text: text.replace("flags\t\t:", "标记\uff1a"),
    "only the flags": lambda text: text[text.index("flags") :],
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_means_what_the_clean_text_does(paste):
    assert machine(PASTES[paste](x86())).features == machine(x86()).features


@pytest.mark.parametrize("text", [x86(), arm(NEOVERSE_V1, "0xd40")], ids=["x86", "arm"])
def test_a_terminal_may_break_a_line_anywhere(text):
    features = machine(text).features
    assert [w for w in range(40, 200) if machine(broken_at(w, text)).features != features] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "box.txt").write_bytes(x86().encode(encoding))
    target = resolve_target(f"{tmp_path}/box.txt:32,-avx2")
    assert (target.name, target.arch) == ("box:32,-avx2", "x86")
    assert "avx" in target.features and "avx2" not in target.features


def test_unlike_cores_give_what_all_have():
    target = machine(arm("fp asimd aes asimddp", "0xd05") + arm("fp asimd aes", "0xd03"))
    assert target.features == {"fp", "asimd", "aes"} and "asimddp" in target.notes[0]
    with pytest.raises(ConfigError, match="several architectures"):
        machine(x86() + arm("fp asimd", "0xd03"))


def test_what_a_kernel_does_not_list_is_worked_out_or_said():
    arrowlake = resolve_name("arrowlake").features
    unnamed = {"avx_ifma", "avx_ne_convert", "avx_vnni_int8", "cmpccxadd"}
    target = machine(x86(" ".join(arrowlake - unnamed), 0xC5))
    assert target.features == arrowlake and "avx_ifma" in target.notes[0]
    # A hypervisor that hides one feature may hide those too.
    target = machine(x86(" ".join(arrowlake - unnamed - {"avx_vnni"}), 0xC5))
    assert not target.features & unnamed and "avx_vnni," in target.notes[0]
    assert "not known" in machine(x86(model=1)).notes[0]
    assert "byte order" in machine("cpu : POWER9, altivec supported").notes[0]
    assert "SVE width" in machine(arm(NEOVERSE_V1, "0xfff")).notes[1]
    assert machine(x86()).notes == ()


def labels(flags, arch="amd64", model=None):
    prefix = "feature.node.kubernetes.io/cpu-"
    found = {f"{prefix}cpuid.{flag}": "true" for flag in flags.split()}
    if model:
        numbers = {"vendor_id": "Intel", "family": "6", "id": str(model)}
        found |= {f"{prefix}model.{key}": value for key, value in numbers.items()}
    return {**found, "kubernetes.io/arch": arch, "kubernetes.io/os": "linux"}


NODES = {
    "known": (labels("ADX AESNI AVX AVX2 FMA3 X87", model=94), "skylake"),
    "unknown": (labels("AESNI AVX AVX2 FMA3"), "x86-64-v3,+aes"),
    "pentium": (labels("AESNI X87", model=94), "x86-64-v2,+aes"),
    "plain-vm": (labels("HYPERVISOR X87"), "x86-64"),
    "pi": (labels("ASIMD CPUID CRC32 EVTSTRM FP", "arm64"), "raspberry-pi-4"),
}


def as_json(nodes):
    items = [{"metadata": {"name": name, "labels": labels}} for name, labels in nodes.items()]
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4)


def as_yaml(nodes):
    text = "apiVersion: v1\nitems:\n"
    for name, labels in nodes.items():
        text += "- apiVersion: v1\n  kind: Node\n  metadata:\n    labels:\n"
        for key, value in labels.items():
            text += f'      {key}: "{value}"\n'
        text += f"    name: {name}\n"
    return text


def as_described(nodes):
    text = ""
    for name, labels in nodes.items():
        text += f"Name:    {name}\nLabels:  "
        for key, value in labels.items():
            text += f"{key}={value}\n         "
        text += "\n"
    return text


def as_table(nodes):
    rows = (
        f"{name}   Ready   <none>   9d   v1.31.0   " + ",".join(map("=".join, labels.items()))
        for name, labels in nodes.items()
    )
    return broken_at(80, "NAME   STATUS   ROLES   AGE   VERSION   LABELS\n" + "\n".join(rows))


@pytest.mark.parametrize("form", [as_json, as_yaml, as_described, as_table])
def test_each_kubernetes_node_is_a_machine(form):
    nodes = {name: labels for name, (labels, _) in NODES.items()}
    found = machines_in(f"$ kubectl get nodes\n{form(nodes)}\n$ exit")
    assert {target.name: target.build_features for target in found} == {
        name: resolve_name(meant).build_features for name, (_, meant) in NODES.items()
    }
    assert "rdtscp" in found[0].features  # which has no label
    assert "taken from skylake" in found[0].notes[0]
    with pytest.raises(ConfigError, match="on node control"):
        machines_in(form(nodes | {"control": labels("")}))


def test_a_node_is_not_taken_for_a_chip_that_lacks_what_it_lists():
    def node(flags, model):
        return machine(as_json({"node": labels(flags, model=model)})).features

    guest = node("ADX AESNI AVX AVX2 FMA3 AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL", 134)
    assert resolve_name("x86-64-v4,+pclmulqdq").features <= guest
    assert guest <= resolve_name("Icelake-Server").features
    on_request = feature_table("x86").on_request  # which the labels don't tell of
    assert node("AESNI AVX AVX2 FMA3", 26) - on_request == resolve_name("x86-64-v3,+aes").features


@pytest.mark.parametrize("text", ["", "model name : Intel(R) Xeon(R)\nflags :", "\0\xff" * 99])
def test_a_description_without_flags_says_what_to_paste(text):
    with pytest.raises(ConfigError, match=r"lscpu.*/proc/cpuinfo.*sysctl -a.*kubectl"):
        machines_in(text)


def test_the_limit_on_a_files_size(tmp_path, monkeypatch):
    (tmp_path / "box").write_text(x86())
    monkeypatch.setattr(descriptions, "MAX_BYTES", len(x86()))
    assert resolve_targets(str(tmp_path / "box"))
    monkeypatch.setattr(descriptions, "MAX_BYTES", len(x86()) - 1)
    with pytest.raises(ConfigError, match="limit"):
        resolve_targets(str(tmp_path / "box"))


def test_check_judges_a_fleet_of_descriptions_and_prints_the_notes(tmp_path):
    old = x86(BROADWELL.replace("avx2", ""))
    write_files(tmp_path, {"fleet/new.txt": x86(), "fleet/rack 2/old.txt": old})
    path = compile_to(tmp_path / "a.so", "int a;", "-mavx2")
    assert cli("check", path, "-t", tmp_path / "fleet/new.txt").returncode == 0
    done = cli("check", path, "-t", tmp_path / "fleet")
    assert done.returncode == 1 and "note: rack 2/old: broadwell has avx2" in done.stderr
