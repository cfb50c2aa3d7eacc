"""A CPU by the name on its box, bare or as its whole brand string: "i7-3770", "Celeron N5105"."""

from __future__ import annotations

import re

from cpugate.cpu.target import Target
from cpugate.targets import catalog
from cpugate.targets.models import name_key
from cpugate.targets.product_table import PRODUCTS, UNTOLD_BY_A_NAME

_LONGEST_NAME = 200  # CPUID has room for 48 characters
_TRADEMARKS = re.compile(r"\((r|tm)\)|[®™]|(?<=core)t\b")
# As in "2x Xeon", KDE's "4 x Intel", and "3.4 GHz Intel".
_BEFORE_THE_MODEL = re.compile(r"^\s*(\d+ ?[x\u00d7] |dual (?!core)|[\d.]+ ?ghz )")
# A brand string goes on with the clock or the graphics, and neofetch and GNOME count the threads.
_AFTER_THE_MODEL = re.compile(r"[@\u00d7].*|\b(with\b|w/|radeon|r\d,).*|\b[\d.]+ ?ghz.*|\(\d+\).*")
_DASHES = re.compile(r"[-\u2010-\u2015]")  # a web page may have any of them
_FILLER = re.compile(
    r"""\b( \d+th\ gen | genuine | intel | amd | apple | cpu | processor | apu | soc | emb | mobile
    | technology | (\d+|dual|triple|quad|six|eight)[\ -]cores? | (creator|black)\ edition )\b""",
    re.VERBOSE,
)
_SERIES = re.compile(
    r"intel|amd|core|xeon|pentium|celeron|atom|ryzen|epyc|athlon|kvm|qemu|^i[3579]\b", re.IGNORECASE
)


def product(spelling: str) -> Target | None:
    """The least that the part has. None if it can't be placed for sure."""
    cpu, *changes = _row_of(spelling).split(",")
    target = catalog.find(cpu)
    if target is None:
        return None
    target = target.adding([change[1:] for change in changes if change[0] == "+"])
    target = target.without([change[1:] for change in changes if change[0] == "-"])
    target = target.without(target.features.intersection(UNTOLD_BY_A_NAME))
    return target.replace(name="-".join(_telling_words(spelling)))


def cores_of(spelling: str) -> str:
    """The named CPU that a product is a kind of; empty if it is no product."""
    cpu, _, _changes = _row_of(spelling).partition(",")
    return cpu


def looks_like_a_product(spelling: str) -> bool:
    return bool(_SERIES.search(spelling))


def _row_of(spelling: str) -> str:
    if len(spelling) > _LONGEST_NAME:
        return ""
    key = name_key("".join(_telling_words(spelling)))
    for cpu, *patterns in PRODUCTS:
        if any(re.fullmatch(pattern, key, re.VERBOSE) for pattern in patterns):
            return cpu
    return ""


def _telling_words(spelling: str) -> list[str]:
    """Those of "Intel(R) Core(TM) i7-3770 CPU @ 3.40GHz" are core, i7 and 3770."""
    text = " ".join(spelling.lower().split())
    for needless in (_TRADEMARKS, _BEFORE_THE_MODEL, _AFTER_THE_MODEL, _FILLER):
        text = needless.sub(" ", text)
    return _DASHES.sub(" ", text).split()
