"""The instance types of clouds, each as the least that it may run on.

A series maps to the oldest CPU of each maker that it runs on. docs/contributing/machines.md names
the sources.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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

# Every server has these, though compilers leave them out of some names.
_OF_SERVERS = {"x86": "aes", "aarch64": "pmull sha2"}
# Hypervisors commonly turn these off.
_COMMONLY_HIDDEN = frozenset(["rtm", "waitpkg", "mwaitx", "mte"])


@dataclass(frozen=True)
class _Cloud:
    name: str
    cpus: dict[str, str]  # by the series that run on them
    pattern: str  # of its instance types; the groups together spell the series
    example: Callable[[str], str]  # makes the name of an instance type from a series


def _azure_example(series: str) -> str:
    """The series dav5 gives Standard_D2as_v5."""
    letters, _, version = series.partition("v")
    name = f"Standard_{letters[0].upper()}2{letters[1:]}s"
    return f"{name}_v{version}" if version else name


_CLOUDS = (
    _Cloud(
        "AWS",
        _AWS,
        r"([a-z0-9-]+)\.(?:nano|micro|small|medium|large|\d*xlarge|metal(?:-\d+xl)?)",
        lambda series: f"{series}.large",
    ),
    _Cloud(
        "Google Cloud",
        _GOOGLE,
        r"([a-z]\d[ad]?)-(?:micro|small|medium|(?:standard|custom|[a-z]+(?:mem|[cg]pu))-\d[\w-]*)",
        lambda series: f"{series}-standard-4",
    ),
    _Cloud(
        "Azure",
        _AZURE,
        r"(?:standard_)?([abdef])s?\d+(?:-\d+)?([ap]?)[dilmst]*(?:_(v\d))?",
        _azure_example,
    ),
)


def instance_type(spelling: str) -> Target | None:
    name = spelling.lower()
    for cloud in _CLOUDS:
        match = re.fullmatch(cloud.pattern, name)
        # Without its prefix or a version, an Azure name is too easily something else.
        if match is None or (cloud.name == "Azure" and "_" not in name):
            continue
        series = "".join(match.groups(default=""))
        for all_series, cpus in cloud.cpus.items():
            if series in all_series.split():
                return _least_of(cpus, name)
    return None


def cloud_of(spelling: str) -> str:
    """The cloud whose names have this form, whether or not we know the series."""
    for cloud in _CLOUDS:
        if re.fullmatch(cloud.pattern, spelling.lower()):
            return cloud.name
    return ""


def examples() -> Iterator[tuple[str, str, str]]:
    """For each series: its cloud, a name in it, and its CPUs."""
    for cloud in _CLOUDS:
        for all_series, cpus in cloud.cpus.items():
            for series in all_series.split():
                yield cloud.name, cloud.example(series), cpus


def series_examples() -> Iterator[tuple[str, str, str]]:
    """For each series: its cloud, the series as the patterns spell it, and a name in it."""
    for cloud in _CLOUDS:
        for series in " ".join(cloud.cpus).split():
            yield cloud.name, series, cloud.example(series)


def _least_of(cpus: str, name: str) -> Target:
    """A target called `name`, with what all of these CPUs have."""
    first, *others = [cpu for cpu in map(catalog.find, cpus.split()) if cpu]
    shared = first.features.intersection(*(cpu.features for cpu in others))
    least = first.replace(features=shared - _COMMONLY_HIDDEN)
    return extended(least, name, _OF_SERVERS[first.architecture.isa])
