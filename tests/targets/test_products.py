"""The names that CPUs are sold under, and the descriptions that hold only those."""

import json

import pytest

from cpugate.errors import ConfigError
from cpugate.targets.descriptions import machines_in
from cpugate.targets.identity import AMD, x86_identity
from cpugate.targets.named import named_target
from cpugate.targets.product_table import PRODUCTS
from cpugate.targets.resolve import resolve_name, resolve_target

BRAND = "Intel(R) Core(TM) i7-3770 CPU @ 3.40GHz"
TABLE = f"""PS C:\\> Get-CimInstance Win32_Processor

DeviceID Name                                    Caption                              MaxClockSpeed
-------- ----                                    -------                              -------------
CPU0     {BRAND} Intel64 Family 6 Model 58 Stepping 9 3401
"""
LIST = f"Caption  : Intel64 Family 6 Model 58\r\nDeviceID : CPU0\r\nName     : {BRAND}\r\n"
ENVINFO = f"""
  System:
    OS: Linux 5.15 Ubuntu 22.04.3 LTS 22.04.3 LTS (Jammy Jellyfish)
    CPU: (8) x64 {BRAND}
    Memory: 9.31 GB / 15.57 GB
  Binaries:
    Node: 20.11.0 - /usr/bin/node
"""


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("i7-3770", "ivybridge,+aes"),
        (BRAND, "ivybridge,+aes"),
        ("core i7 3770K", "ivybridge,+aes"),
        ("i3-3220", "ivybridge,-rdrand"),
        ("i7-3930K", "sandybridge,+aes"),
        ("Celeron N5105", "tremont"),
        ("J4125", "goldmont-plus"),
        ("Pentium Gold G6400", "skylake-celeron"),
        ("Pentium G6950", "westmere-celeron"),
        ("Xeon E5-2690", "sandybridge,+aes"),
        ("Intel(R) Xeon(R) CPU E5-2690 0 @ 2.90GHz", "sandybridge,+aes"),
        ("E5-2690 v2", "ivybridge,+aes"),
        ("Xeon E5-2690v3,-fma", "haswell,+aes,-fma"),
        ("Intel(R) Xeon(R) CPU           X5670  @ 2.93GHz", "westmere,+aes"),
        ("Xeon 5130", "core2"),
        ("Xeon Gold 5120", "skylake-avx512,-rtm,-pku"),
        ("Ryzen 5 3400G", "zen"),
        ("AMD Ryzen 5 3600 6-Core Processor", "zen2"),
        ("Ryzen 7 5700U", "zen2"),
        ("Ryzen 7 5700G", "zen3,-pku"),
        ("AMD A10-7850K Radeon R7, 12 Compute Cores 4C+8G", "steamroller"),
        ("AMD Turion(tm) II Neo N54L Dual-Core Processor", "k10"),
        ("Apple M2 Pro", "m2"),
        # Without its letter, a part is still older than its number says.
        ("i7-3930", "sandybridge,+aes"),
        ("i7-4930", "ivybridge,+aes"),
        ("i7-5960", "haswell,+aes"),
        ("Ryzen 3 3200", "zen"),
        ("Ryzen 3 5300", "zen2"),
        # As neofetch, GNOME, KDE, msinfo32 and people give it.
        ("Intel i7-3770 (8) @ 3.900GHz", "ivybridge,+aes"),
        ("Intel® Core™ i7-3770 \u00d7 8", "ivybridge,+aes"),
        (f"8 \u00d7 {BRAND}", "ivybridge,+aes"),
        (f"{BRAND}, 3401 Mhz, 4 Core(s), 8 Logical Processor(s)", "ivybridge,+aes"),
        ("3.4GHz Intel Core i7\u20113770", "ivybridge,+aes"),
        ("2x Xeon E5-2690", "sandybridge,+aes"),
        ("Dual Xeon X5670", "westmere,+aes"),
        ("Dual Core AMD Opteron(tm) Processor 280", "k8"),
    ],
)
def test_a_product_is_the_least_that_the_part_has(name, meant):
    target = resolve_name(name)
    assert target.features == resolve_name(meant).features
    assert resolve_name(target.name) == target


@pytest.mark.parametrize(
    "name",
    [
        "Celeron",
        "Xeon E5",
        "Ryzen 5",
        "i7-99999",
        "E5400",
        "Intel(R) Xeon(R) CPU @ 2.20GHz",
        "i7-37",
    ],
)
def test_a_name_that_tells_no_part_is_refused(name):
    with pytest.raises(ConfigError, match="Get-CimInstance Win32_Processor"):
        resolve_name(name)


def test_each_row_names_a_cpu():
    assert all(resolve_name(cpu).features for cpu, *_patterns in PRODUCTS)


def test_a_run_reports_the_products_vendor_and_model():
    assert x86_identity(named_target("Ryzen 5 3600")) == x86_identity(named_target("zen2"))
    assert x86_identity(named_target("FX-8350")).vendor == AMD


@pytest.mark.parametrize(
    ("text", "system"),
    [
        (TABLE, "windows"),
        (f"{TABLE}\nIt crashes on my Intel machine.\n", "windows"),
        (f"Name{' ' * 40}SocketDesignation\n\n{BRAND:44}U1\n", "windows"),
        (LIST, "windows"),
        (json.dumps({"DeviceID": "CPU0", "Name": BRAND}, indent=2), "windows"),
        (json.dumps([{"DeviceID": f"CPU{n}", "Name": BRAND} for n in (0, 1)], indent=2), "windows"),
        (f"Name={BRAND}\nMaxClockSpeed=3401", "windows"),
        (ENVINFO, "linux"),
        (ENVINFO.replace("    ", " - "), "linux"),
        (json.dumps({"System": {"OS": "macOS 10.15", "CPU": f"(8) x64 {BRAND}"}}), "macos"),
        (f"{BRAND}\n", ""),
    ],
)
def test_a_description_may_hold_only_the_name(text, system):
    (machine,) = machines_in(text)
    assert (machine.features, machine.system.os) == (named_target("i7-3770").features, system)
    assert "hypervisor may hide" in machine.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace(BRAND, "Intel(R) Xeon(R) CPU E5-2690...".ljust(len(BRAND))), "cut short"),
        (LIST.replace(BRAND, "Common KVM processor"), "does not tell the CPU"),
        (ENVINFO.replace(BRAND, "Apple M1"), "emulator"),
    ],
)
def test_a_description_whose_name_is_not_enough_is_refused(text, cause):
    with pytest.raises(ConfigError, match=cause):
        machines_in(text)


def test_envinfo_tells_the_architecture_of_node():
    assert machines_in(ENVINFO.replace("x64", "ia32"))[0].arch == "x86"
    (mac,) = machines_in(ENVINFO.replace(f"x64 {BRAND}", "arm64 Apple M1"))
    assert mac.features == named_target("m1").features


def test_a_file_wins_over_a_product_and_powershells_utf_16_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "n100").write_text(LIST, "utf-16")
    assert resolve_target("n100").features == named_target("i7-3770").features
