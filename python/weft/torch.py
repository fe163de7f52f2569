"""Entries as PyTorch operators, which `torch.compile` and `torch.export` keep in their graphs."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from weft._entry import Entry, Parameter
from weft._frameworks import TYPE_NAMES

__all__ = ["custom_op"]

_CONSTANT, _DIMENSION, _SCALAR, _SELECT = 0, 1, 2, 20

# The plan's other operations (docs/bundle.md), on integers that may be symbolic. A branch becomes a guard.
_OPERATIONS: dict[int, Callable[[Any, Any], Any]] = {
    5: operator.add,
    6: operator.sub,
    7: operator.mul,
    8: lambda a, b: a // b if b != 0 else 0,
    9: lambda a, b: a % b if b != 0 else 0,
    10: lambda a, b: a * 2 ** int(b) if 0 <= b < 64 else 0,
    11: lambda a, b: a // 2 ** (int(b) if 0 <= b < 64 else 64),
    12: operator.and_,
    13: operator.or_,
    14: lambda a, b: int(a) ^ int(b),
    15: torch.sym_min,
    16: torch.sym_max,
    17: lambda a, b: 1 if a == b else 0,
    18: lambda a, b: 1 if a < b else 0,
    19: lambda a, b: 1 if a <= b else 0,
}


def _symbolic_shapes(entry: Entry, arguments: Sequence[Any]) -> list[list[Any]]:
    """Works out only the steps that the outputs' extents need, so that no other makes a guard."""
    steps, extents = entry._signatures.shape_plan(entry.name)
    dimensions = entry._signature.dimensions()

    @functools.cache
    def value(index: int) -> Any:
        operation, a, b, c, constant = steps[index]
        if operation == _CONSTANT:
            return constant
        if operation == _DIMENSION:
            _, parameter, axis = dimensions[a]
            return arguments[parameter].shape[axis]
        if operation == _SCALAR:
            return arguments[a]
        if operation == _SELECT:
            return value(b if value(a) != 0 else c)
        return _OPERATIONS[operation](value(a), value(b))

    return [[value(step) for step in steps_of] for steps_of in extents[len(arguments) :]]


def _fake(entry: Entry, *arguments: Any) -> Any:
    """The entry checks its conditions when it runs; here, only what inference relies on."""
    tensors = [(p, value) for p, value in zip(entry._given, arguments, strict=True) if p.role != "scalar"]
    for parameter, tensor in tensors:
        if tensor.dtype != _dtype(parameter) or tensor.dim() != len(parameter.shape):
            raise ValueError(f"{entry.name}() takes {parameter}, but was given {tensor.dtype}{list(tensor.shape)}")
    device = tensors[0][1].device if tensors else "cpu"
    shapes = _symbolic_shapes(entry, arguments)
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

    Returns what `torch.library.custom_op` does: call it, or give it a gradient with `register_autograd`.
    """

    def run(*arguments: Any) -> Any:
        if any(parameter.role != "scalar" for parameter in entry._given):
            with torch.no_grad():
                return entry(*arguments)
        return entry(*arguments, out=[tensor.zero_() for tensor in _listed(_fake(entry, *arguments))])

    mutated = [parameter.name for parameter in entry._given if parameter.role == "inout"]
    op = torch.library.custom_op(name or f"weft::{entry.name}", run, mutates_args=mutated, schema=_schema(entry))
    op.register_fake(lambda *arguments: _fake(entry, *arguments))
    return op


def _listed(outputs: Any) -> list[Any]:
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs or ())
