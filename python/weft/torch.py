"""Entries as PyTorch's operators, which `torch.export`, `torch.jit.trace` and `make_fx` keep in their graphs."""

import re
from typing import Any

import torch

from weft._dynamo import fake_outputs, listed, pull_back, save
from weft._entry import Entry, Parameter
from weft._keys import key_of

__all__ = ["custom_op"]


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
    name = name or "weft::" + re.sub(r"[<,]", "_", entry.name).removesuffix(">")

    def run(*arguments: Any) -> Any:
        if any(parameter.role != "scalar" for parameter in entry._given):
            with torch.no_grad():
                return entry(*arguments)
        return entry(*arguments, out=[tensor.zero_() for tensor in fake_outputs(entry, arguments)])

    def fake(*arguments: Any) -> Any:
        outputs = fake_outputs(entry, arguments)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    mutated = [parameter.name for parameter in entry._given if parameter.role == "inout"]
    op = torch.library.custom_op(name, run, mutates_args=mutated, schema=_schema(entry))
    op.register_fake(fake)
    if not mutated:
        key = key_of(entry, name)
        op.register_autograd(
            lambda context, *gradients: tuple(pull_back(key, context, context.needs_input_grad, gradients)),
            setup_context=lambda ctx, inputs, output: save(ctx, inputs, listed(output)),
        )
    return op
