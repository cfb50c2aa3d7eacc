"""An operator's gradient, from another operator whose parameters are filled by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from cpugate.dispatch.pytorch.schemas import is_differentiable, with_defaults
from cpugate.errors import KernelError, SchemaError
from cpugate.types import Schema
from cpugate.types.schema import Array


class Gradient:
    def __init__(self, forward: Sequence[Schema], backward: Schema) -> None:
        """Raises SchemaError unless `backward` fits the overloads of `forward`."""
        schema = forward[0]
        count = len(schema.results)
        suffixes = [""] if count == 1 else list(map(str, range(count)))
        self._forward = schema
        self._backward = backward
        self._input_names = [parameter.name for parameter in schema.parameters]
        self._result_names = [f"result{suffix}" for suffix in suffixes]
        self._grad_names = [f"grad{suffix}" for suffix in suffixes]
        self._wanted = [parameter.name for parameter in backward.parameters]
        self._differentiable = _positions_of_float_arrays(forward)
        self._require_fit()

    def _require_fit(self) -> None:
        subject = f"{self._backward.name} can't be the backward of {self._forward.name}"
        known = [*self._grad_names, *self._result_names, *self._input_names]
        for name in self._wanted:
            if known.count(name) != 1:
                raise SchemaError(f"{subject}: {name!r} must be just one of {', '.join(known)}")
        if set(self._grad_names).isdisjoint(self._wanted):
            raise SchemaError(f"{subject}: it takes no {' or '.join(self._grad_names) or 'grad'}")
        if not 1 <= len(self._backward.results) <= len(self._differentiable):
            names = ", ".join(self._input_names[position] for position in self._differentiable)
            raise SchemaError(f"{subject}: it must return the gradients of ({names}), in order")

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        """Keeps only what the backward operator takes."""
        results = output if isinstance(output, tuple | list) else [output]
        inputs = with_defaults(self._forward, inputs)
        named = dict(
            zip([*self._input_names, *self._result_names], [*inputs, *results], strict=True)
        )
        kept = {name: value for name, value in named.items() if name in self._wanted}
        ctx.tensor_names = [name for name in kept if isinstance(kept[name], torch.Tensor)]
        ctx.save_for_backward(*[kept.pop(name) for name in ctx.tensor_names])
        ctx.other_values = kept
        ctx.set_materialize_grads(False)  # so that a result which was not used shows as None
        ctx.result_types = [(result.shape, result.dtype) for result in results]

    def compute(self, backward: Callable[..., Any], ctx: Any, *grads: Any) -> tuple[Any, ...]:
        named = {**ctx.other_values}
        named.update(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for name, grad, (shape, dtype) in zip(
            self._grad_names, grads, ctx.result_types, strict=True
        ):
            if name in self._wanted:
                named[name] = (
                    torch.zeros(shape, dtype=dtype, device="cpu") if grad is None else grad
                )
            elif grad is not None:
                raise KernelError(f"{self._backward.name} takes no {name}, and that result is used")
        returned = backward(*[named[name] for name in self._wanted])
        results = returned if isinstance(returned, tuple | list) else [returned]
        by_position = dict(zip(self._differentiable, results, strict=False))
        gradients = []
        for position, is_needed in enumerate(ctx.needs_input_grad):
            if is_needed and position not in by_position:
                name = self._input_names[position]
                raise KernelError(f"{self._backward.name} gives no gradient for {name!r}")
            gradients.append(by_position[position] if is_needed else None)
        return tuple(gradients)


def _positions_of_float_arrays(schemas: Sequence[Schema]) -> list[int]:
    positions = set()
    for schema in schemas:
        for position, parameter in enumerate(schema.parameters):
            if isinstance(parameter.type, Array) and is_differentiable(parameter.type):
                positions.add(position)
    return sorted(positions)
