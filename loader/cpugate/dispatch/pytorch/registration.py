"""Define an operator in `torch.library`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from cpugate._lock import LOCK
from cpugate.dispatch.pytorch.gradients import Gradient
from cpugate.dispatch.pytorch.kernels import call_with_fakes, call_with_tensors
from cpugate.dispatch.pytorch.schemas import torch_schema
from cpugate.errors import ArgumentError, SchemaError
from cpugate.types import Schema
from cpugate.types.schema import Array

if TYPE_CHECKING:
    from cpugate._native import Operator

_registered: dict[str, Any] = {}  # PyTorch's operator, by name


def register_operator(operator: Operator, backward: Operator | None) -> Any:
    with LOCK:
        if backward is None:
            return _defined(operator)
        for writer in (operator, backward):
            if _written_names(writer.schemas):
                raise SchemaError(f"{writer.name} writes to an argument, so autograd can't use it")
        torch_schema(operator.schemas)  # so that all overloads have the same parameters
        gradient = Gradient(operator.schemas, backward.schema)
        torch_backward = _defined(backward)
        torch_operator = _defined(operator)
        torch.library.register_autograd(
            operator.name, partial(gradient.compute, torch_backward), setup_context=gradient.save
        )
        return torch_operator


def _written_names(schemas: Sequence[Schema]) -> list[str]:
    return [
        parameter.name
        for parameter in schemas[0].parameters
        if isinstance(parameter.type, Array) and parameter.type.written
    ]


def _defined(operator: Operator) -> Any:
    name = operator.name
    if name not in _registered:
        text = torch_schema(operator.schemas)
        try:
            if _written_names(operator.schemas):
                _registered[name] = _define_writer(operator, text)
            else:
                _registered[name] = _define(operator, name, text)
        except (RuntimeError, ValueError) as error:
            raise SchemaError(f"PyTorch refuses {name}{text}: {error}") from None
    return _registered[name]


def _define(operator: Operator, name: str, text: str) -> Any:
    definition = torch.library.custom_op(
        name,
        lambda *arguments: call_with_tensors(operator, *arguments),
        mutates_args=_written_names(operator.schemas),
        device_types="cpu",
        schema=text,
    )
    definition.register_fake(lambda *arguments: call_with_fakes(operator.schemas, *arguments))
    return _torch_operator(name)


def _define_writer(operator: Operator, text: str) -> Any:
    """Autograd would pass over the write, and give a wrong gradient. So it gets a guard."""
    name = operator.name
    unguarded = _define(operator, f"{name}_unguarded", text)

    def guard(*arguments: Any) -> Any:
        tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            raise ArgumentError(
                f"{name} writes to an argument, so it has no gradient; "
                "call it under torch.no_grad()"
            )
        return unguarded(*arguments)

    torch.library.define(name, text, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(name, "CompositeImplicitAutograd", guard)
    return _torch_operator(name)


def _torch_operator(name: str) -> Any:
    namespace, _, short_name = name.partition("::")
    return getattr(getattr(torch.ops, namespace), short_name).default
