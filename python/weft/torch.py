"""Entries in PyTorch's autograd, and as operators, which `torch.compile` and `torch.export` keep in their graphs."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from weft._entry import Entry, Parameter
from weft._frameworks import TYPE_NAMES
from weft._shapes import output_extents

__all__ = ["custom_op"]


def _fake(entry: Entry, *arguments: Any) -> Any:
    """The entry checks its conditions when it runs; here, only what inference relies on."""
    tensors = [(p, value) for p, value in zip(entry._given, arguments, strict=True) if p.role != "scalar"]
    for parameter, tensor in tensors:
        if tensor.dtype != _dtype(parameter) or tensor.dim() != len(parameter.shape):
            raise ValueError(f"{entry.name}() takes {parameter}, but was given {tensor.dtype}{list(tensor.shape)}")
    device = tensors[0][1].device if tensors else "cpu"
    shapes = output_extents(entry, arguments, torch.sym_min, torch.sym_max)
    outputs = [torch.empty(s, dtype=_dtype(p), device=device) for p, s in zip(entry._outputs, shapes, strict=True)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def _dtype(parameter: Parameter) -> Any:
    return getattr(torch, TYPE_NAMES[parameter.type])


def _schema(entry: Entry) -> str:
    def spell(number: int, parameter: Parameter) -> str:
        scalar = "bool" if parameter.type == "bool" else "SymInt" if parameter.type[0] in "iu" else "float"
        kind = {"scalar": scalar, "input": "Tensor", "inout": f"Tensor(a{number}!)"}[parameter.role]
        return f"{kind} {parameter.name}"

    outputs = "Tensor" if len(entry._outputs) == 1 else f"({', '.join(['Tensor'] * len(entry._outputs))})"
    return f"({', '.join(spell(*item) for item in enumerate(entry._given))}) -> {outputs}"


def custom_op(entry: Entry, name: str | None = None) -> Any:
    """Registers an entry as the operator `name`, by default "weft::NAME", with its outputs' shapes inferred.

    Returns what `torch.library.custom_op` does. It has the entry's gradient, which `register_autograd` can replace.
    """
    name = name or "weft::" + _identifier(entry.name)
    op = _register(entry, name)
    if any(parameter.role == "inout" for parameter in entry._given):
        return op

    @functools.cache
    def operator_of(backward: Entry) -> Any:
        return _register(backward, "_".join([name, *(parameter.name for parameter in backward._outputs)]))

    def backward(context: Any, *gradients: Any) -> Any:
        return tuple(_pull_back(entry, context, context.needs_input_grad, gradients, operator_of))

    op.register_autograd(backward, setup_context=lambda ctx, inputs, output: _save(ctx, inputs, _listed(output)))
    return op


def _identifier(name: str) -> str:
    return re.sub(r"[<,]", "_", name).removesuffix(">")


def _register(entry: Entry, name: str) -> Any:
    def run(*arguments: Any) -> Any:
        if any(parameter.role != "scalar" for parameter in entry._given):
            with torch.no_grad():
                return entry(*arguments)
        return entry(*arguments, out=[tensor.zero_() for tensor in _listed(_fake(entry, *arguments))])

    mutated = [parameter.name for parameter in entry._given if parameter.role == "inout"]
    op = torch.library.custom_op(name, run, mutates_args=mutated, schema=_schema(entry))
    op.register_fake(lambda *arguments: _fake(entry, *arguments))
    return op


def _listed(outputs: Any) -> list[Any]:
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs or ())


def _save(context: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    values = [*inputs, *outputs]
    context.others = [None if isinstance(value, torch.Tensor) else value for value in values]
    context.save_for_backward(*(value if isinstance(value, torch.Tensor) else None for value in values))


def _pull_back(
    entry: Entry, context: Any, needs: Sequence[bool], gradients: Sequence[Any], runner: Callable[[Entry], Any]
) -> list[Any]:
    saved = zip(context.saved_tensors, context.others, strict=True)
    arguments = [other if tensor is None else tensor for tensor, other in saved]
    arguments += [given.contiguous() for p, given in zip(entry._outputs, gradients, strict=True) if p.is_float]
    found = entry._pull_back(needs, arguments, lambda backward, values: _listed(runner(backward)(*values)))
    # A scalar's tensor may have another type, shape or device than its gradient.
    return [
        gradient.to(value).reshape(value.shape) if gradient is not None and parameter.role == "scalar" else gradient
        for parameter, value, gradient in zip(entry._given, arguments, found, strict=False)
    ]


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, entry: Entry, options: Mapping[str, Any], *inputs: Any) -> Any:
        result = entry(*inputs, **options)
        outputs = [torch.as_tensor(one) for one in (result if isinstance(result, tuple) else (result,))]
        context.entry, context.options = entry, options
        _save(context, inputs, outputs)
        context.mark_non_differentiable(*(one for one in outputs if not one.is_floating_point()))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *gradients: Any) -> Any:
        def runner(backward: Entry) -> Any:
            return functools.partial(backward, **context.options)

        return None, None, *_pull_back(context.entry, context, context.needs_input_grad[2:], gradients, runner)


def record_call(entry: Entry, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Calls an entry, some of whose inputs require gradients."""
    tensors = [v if p.role == "scalar" else torch.as_tensor(v) for p, v in zip(entry._given, inputs, strict=True)]
    return _Recorded.apply(entry, options, *tensors)
