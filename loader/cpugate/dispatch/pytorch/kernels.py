"""What PyTorch calls: a kernel for CPU tensors, and a fake one that only works out shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad

from cpugate.dispatch.pytorch.schemas import (
    Shapes,
    dtype_of,
    has_overload_for_strides,
    is_differentiable,
    needs_copy,
    overload_for,
    with_defaults,
)
from cpugate.errors import KernelError
from cpugate.types import Schema
from cpugate.types.schema import Array

if TYPE_CHECKING:
    from cpugate._native import Operator
    from cpugate.types.schema import Kind


def call_with_tensors(operator: Operator, *given: Any) -> Any:
    schemas = operator.schemas
    arguments = with_defaults(schemas[0], given)
    schema = overload_for(schemas, arguments)
    _refuse_forward_mode(schema)
    lent = [each.detach() if isinstance(each, torch.Tensor) else each for each in arguments]
    kinds = [parameter.type for parameter in schema.parameters]
    unfit = [position for position, kind in enumerate(kinds) if needs_copy(kind, lent[position])]
    copies = []  # of the tensors that are written, and that the kernel can't take as they are
    if unfit and not has_overload_for_strides(schemas, lent):
        for position in unfit:
            tensor = lent[position]
            lent[position] = tensor.contiguous()
            if _is_written(kinds[position]):
                copies.append((tensor, lent[position]))
    result = operator(*lent)
    for tensor, copy in copies:
        tensor.copy_(copy)
    results = result if len(schema.results) > 1 else [result]
    return _returned(list(map(_as_tensor, schema.results, results)))


def call_with_fakes(schemas: Sequence[Schema], *given: Any) -> Any:
    arguments = with_defaults(schemas[0], given)
    schema = overload_for(schemas, arguments)
    shapes = Shapes(schema, arguments)
    shapes.require_agreement()
    first = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
    return _returned(
        [first.new_empty(shapes.of(kind), dtype=dtype_of(kind)) for kind in schema.results]
    )


def _is_written(kind: Kind) -> bool:
    return isinstance(kind, Array) and kind.written


def _refuse_forward_mode(schema: Schema) -> None:
    """PyTorch would take the derivative for zero. A kernel can't see which tensors have a tangent.

    The mode is off within a `torch.autograd.Function`, which may give the derivative itself.
    """
    if forward_ad._current_level < 0 or not forward_ad._is_fwd_grad_enabled():
        return
    written = [parameter.type for parameter in schema.parameters if _is_written(parameter.type)]
    if any(map(is_differentiable, [*schema.results, *written])):
        raise KernelError(f"{schema.name} has no derivative in forward mode")


def _as_tensor(kind: Kind, value: Any) -> Any:
    dtype = dtype_of(kind)
    if not isinstance(kind, Array):
        return torch.tensor(value, dtype=dtype, device="cpu")
    if 0 in value.shape:  # NumPy gives such an array other strides than PyTorch does
        return torch.empty(value.shape, dtype=dtype, device="cpu")
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, memoryview):
        return torch.frombuffer(value, dtype=dtype).view(value.shape)
    if not value.flags.owndata:  # a Python kernel may return its argument, and PyTorch's may not
        value = value.copy()
    if dtype is torch.bfloat16:
        return torch.from_numpy(value.view("i2")).view(dtype)
    return torch.from_numpy(value)


def _returned(tensors: list[Any]) -> Any:
    if len(tensors) > 1:
        return tuple(tensors)
    return tensors[0] if tensors else None
