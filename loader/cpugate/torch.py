"""Make an operator one of PyTorch's. Only this module imports PyTorch.

layer_norm = cpugate.torch.register(cpugate.ops.nn.layer_norm)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("cpugate.torch needs PyTorch: pip install torch") from error

from cpugate.dispatch.pytorch.registration import register_operator

if TYPE_CHECKING:
    from cpugate._native import Operator

__all__ = ["register"]


def register(operator: Operator, *, backward: Operator | None = None) -> Any:
    """Register an operator with `torch.library`, as `torch.ops.<namespace>.<operator>`.

    It takes and returns CPU tensors, and works under `torch.compile` and `torch.export`.

    Args:
        operator: Such as `cpugate.ops.nn.softmax`. It takes arrays, numbers and text.
        backward: The operator that gives the gradients of its floating-point arrays, in order.
            Its parameters are filled by name: `grad` and `result`, or with several results
            `grad0`, `result0` and so on; and any parameter of `operator`.

    Returns:
        PyTorch's operator, which can be passed to `torch.library.opcheck`.

    Raises:
        SchemaError: A schema has a type that PyTorch lacks, or `backward` does not fit.
    """
    return register_operator(operator, backward)
