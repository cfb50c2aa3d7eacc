"""The instance types of clouds, each as the least that it may run on.

docs/targets.md names the sources. A series maps to the oldest CPU of each maker that it runs on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpugate.cpu.target import Target
from cpugate.targets import catalog
from cpugate.targets.models import extended

# fmt: off
_AWS = {
    "t2": "ivybridge",  # AWS names no CPU for it
    "m4 c4": "haswell",
    "t3 m5 m5d c5 c5d c5n r5 r5d r5b i3en d3 d3en z1d": "skylake-avx512",
    "m5n m5dn m5zn x2iezn p4d": "cascadelake",
    "m6i m6id m6in m6idn c6i c6id c6in r6i r6id r6in r6idn i4i x2idn x2iedn hpc6id":
        "icelake-server",
    "m7i m7i-flex c7i c7i-flex r7i r7iz p5en": "sapphirerapids",
    "i7ie": "emeraldrapids",
    "m8i m8i-flex m8id m8in r8i r8i-flex": "graniterapids",
    "t3a m5a m5ad r5a r5ad": "zen",
    "c5a c5ad g4ad g5": "zen2",
    "m6a c6a r6a hpc6a g6 g6e p5 p5e": "zen3",
    "m7a c7a r7a hpc7a": "zen4",
    "m8a m8azn": "zen5",
    "a1": "graviton",
    "t4g m6g m6gd c6g c6gd c6gn r6g r6gd x2gd g5g i4g im4gn is4gen": "graviton2",
    "m7g m7gd c7g c7gd c7gn r7g r7gd hpc7g": "graviton3",
    "m8g m8gd m8gn m8gb c8g r8g x8g i8g": "graviton4",
}
_GOOGLE = {
    "n1": "sandybridge", "e2": "haswell zen2", "m1": "broadwell", "n2 c2 m2 a2 g2": "cascadelake",
    "m3": "icelake-server", "c3 h3": "sapphirerapids", "n4 c4": "emeraldrapids",
    "n2d": "zen2", "t2d c2d": "zen3", "c3d": "zen4", "c4d": "zen5",
    "t2a": "ampere-altra", "c4a": "neoverse-v2",
}
# By family, then "a" for AMD or "p" for ARM, then version: Standard_D4as_v5 is "dav5".
_AZURE = {
    "b av2 dv2 dv3": "haswell", "fv2": "skylake-avx512", "dv4": "cascadelake",
    "bv2 dv5 ev5": "icelake-server", "dv6": "emeraldrapids",
    "dav4": "zen2", "bav2 dav5": "zen3", "dav6": "zen4",
    "bpv2 dpv5": "ampere-altra", "dpv6": "cobalt-100",
}
# fmt: on

# Each cloud's series, and the form of its names. The groups spell the series.
_CLOUDS = {
    "AWS": (_AWS, r"([a-z0-9-]+)\.(?:nano|micro|small|medium|large|\d*xlarge|metal(?:-\d+xl)?)"),
    "Google Cloud": (
        _GOOGLE,
        r"([a-z]\d[ad]?)-(?:micro|small|medium|(?:standard|custom|[a-z]+(?:mem|[cg]pu))-\d[\w-]*)",
    ),
    "Azure": (_AZURE, r"(?:standard_)?([abdef])s?\d+(?:-\d+)?([ap]?)[dilmst]*(?:_(v\d))?"),
}
# Every server has these, though compilers leave them out of some names.
_OF_SERVERS = {"x86": "aes", "aarch64": "pmull sha2"}


def instance_type(spelling: str) -> Target | None:
    name = spelling.lower()
    for table, form in _CLOUDS.values():
        match = re.fullmatch(form, name)
        # Without its prefix or a version, an Azure name is too easily something else.
        if match and (table is not _AZURE or "_" in name):
            wanted = "".join(match.groups(""))
            for series, cpus in table.items():
                if wanted in series.split():
                    return _least(name, cpus)
    return None


def cloud_of(spelling: str) -> str:
    """The cloud whose names have this form, whether or not we know the series."""
    return next((c for c, (_, form) in _CLOUDS.items() if re.fullmatch(form, spelling.lower())), "")


def examples() -> Iterator[tuple[str, str, str]]:
    """For each series: its cloud, a name in it, and its CPUs."""
    for cloud, (table, _) in _CLOUDS.items():
        for names, cpus in table.items():
            for series in names.split():
                yield cloud, _example(cloud, series), cpus


def _example(cloud: str, series: str) -> str:
    if cloud != "Azure":
        return f"{series}.large" if cloud == "AWS" else f"{series}-standard-4"
    letters, _, version = series.partition("v")
    return f"Standard_{letters[0].upper()}2{letters[1:]}s" + f"_v{version}" * bool(version)


def _least(name: str, cpus: str) -> Target:
    first, *others = filter(None, map(catalog.find, cpus.split()))
    shared = first.features.intersection(*(each.features for each in others))
    # Hypervisors commonly turn RTM off.
    least = first.replace(features=shared - {"rtm"})
    return extended(least, name, _OF_SERVERS[first.architecture.isa])
