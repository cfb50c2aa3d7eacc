"""What a call owes to PyTorch's tensors. PyTorch is used only if the program has imported it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def imported_torch() -> Any:
    return sys.modules.get("torch")


def is_tensor(value: object) -> bool:
    torch = imported_torch()
    return torch is not None and isinstance(value, torch.Tensor)


def note_write(value: object) -> None:
    """Have autograd refuse a gradient that rests on the old values. native/dlpack.c calls this."""
    if is_tensor(value):
        imported_torch().autograd.graph.increment_version(value)
