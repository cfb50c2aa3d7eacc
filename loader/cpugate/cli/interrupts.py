"""End on Ctrl-C or SIGTERM as other commands do: clean up, then die of that signal."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Interrupted(BaseException):
    """Not KeyboardInterrupt, which click would turn into exit code 1: "incompatible"."""


@contextmanager
def dying_cleanly() -> Iterator[None]:
    """Within the block a signal raises, so that every `finally` runs before the process ends."""

    def interrupt(number: int, _frame: object) -> None:
        for other in handled:
            signal.signal(other, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise _Interrupted(number)

    # One that is ignored, as under nohup, stays so.
    handled = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield
    except _Interrupted as error:
        (number,) = error.args
        if os.name != "nt":
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        raise SystemExit(128 + number) from None
