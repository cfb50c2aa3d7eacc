"""The one lock around discovery, loading and the registry. Calls of kernels never take it."""

import _thread
import os

LOCK = _thread.RLock()

if hasattr(os, "register_at_fork"):
    # A child must not inherit half a registration, nor a lock whose owner is gone.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
