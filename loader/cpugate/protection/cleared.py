"""Loads that were found harmless, kept between processes, so that a warm start reads no binary."""

from __future__ import annotations

from cpugate.cache.engine import audit_code
from cpugate.cache.store import Grounds, Page, Section
from cpugate.protection.opened import is_open

_SECTION = Section("cleared", max_pages=20_000, code=audit_code())
_OPEN_NAMES = "open"


def is_cleared(key: str) -> bool:
    open_names = Page(_SECTION, key).get(_OPEN_NAMES)
    return open_names is not None and all(map(is_open, open_names))


def clear(key: str, grounds: Grounds, open_names: set[str]) -> None:
    """`open_names` are the dependencies that were open already, and so were not judged."""
    page = Page(_SECTION, key)
    if page.put(_OPEN_NAMES, open_names, grounds):
        page.write()
