"""CPUGATE_DEBUG: each decision, through `logging`, which is otherwise never imported."""

from __future__ import annotations

import os

from cpugate._text import printable


def debug(message: str) -> None:
    if os.environ.get("CPUGATE_DEBUG", "").strip().lower() in ("", "0", "off", "false", "no"):
        return
    import logging

    logger = logging.getLogger("cpugate")
    logger.setLevel(logging.DEBUG)
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("cpugate: %(message)s"))
        logger.addHandler(handler)
    logger.debug("%s", printable(message))
