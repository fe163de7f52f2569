"""Entries in the graphs of `torch.compile`. One operator runs them all, and one their backward passes.

PyTorch keeps compiled graphs on disk. So a graph names an entry by a key that changes with all that the graph assumes,
and uses no operator that another process might not have registered.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from weft._autograd import like_scalar
from weft._entry import Entry, Parameter
from weft._frameworks import TYPE_NAMES
from weft._keys import find, key_of
from weft._shapes import output_extents

_ARGUMENTS = "str key, str kinds, Tensor[] tensors, SymInt[] integers, float[] reals"


def fake_outputs(entry: Entry, arguments: Sequence[Any]) -> list[Any]:
    """The entry checks its conditions when it runs; here, only what inference relies on."""
    tensors = [(p, value) for p, value in zip(entry._given, arguments, strict=True) if p.role != "scalar"]
    for parameter, tensor in tensors:
        if tensor.dtype != _dtype(parameter) or tensor.dim() != len(parameter.shape):
            raise ValueError(f"{entry.name}() takes {parameter}, but was given {tensor.dtype}{list(tensor.shape)}")
    device = tensors[0][1].device if tensors else "cpu"
    shapes = output_extents(entry, arguments, torch.sym_min, torch.sym_max)
    return [torch.empty(s, dtype=_dtype(p), device=device) for p, s in zip(entry._outputs, shapes, strict=True)]


def _dtype(parameter: Parameter) -> Any:
    return getattr(torch, TYPE_NAMES[parameter.type])


def listed(outputs: Any) -> list[Any]:
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs or ())


def _pack(values: Sequence[Any]) -> tuple[str, list[Any], list[Any], list[Any]]:
    """Returns a letter for each value, and the values of each kind."""
    kinds = ""
    lists: dict[str, list[Any]] = {"t": [], "i": [], "f": []}
    for value in values:
        kind = "t" if isinstance(value, torch.Tensor) else "i" if isinstance(value, (int, torch.SymInt)) else "f"
        kinds += kind
        lists[kind].append(int(value) if isinstance(value, bool) else value)
    return kinds, lists["t"], lists["i"], lists["f"]


def _unpack(kinds: str, *lists: Sequence[Any]) -> list[Any]:
    rest = dict(zip("tif", map(iter, lists), strict=True))
    return [next(rest[kind]) for kind in kinds]


@torch.library.custom_op("weft::_forward", mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor[]")  # type: ignore[untyped-decorator]
def _forward(key: str, *packed: Any) -> list[Any]:
    with torch.no_grad():
        return listed(find(key)(*_unpack(*packed)))


@_forward.register_fake  # type: ignore[untyped-decorator]
def _(key: str, *packed: Any) -> list[Any]:
    return fake_outputs(find(key), _unpack(*packed))


@torch.library.custom_op("weft::_backward", mutates_args=(), schema=f"(bool[] needs, {_ARGUMENTS}) -> Tensor[]")  # type: ignore[untyped-decorator]
def _backward(needs: list[bool], key: str, *packed: Any) -> list[Any]:
    entry, arguments = find(key), _unpack(*packed)
    backward, places = entry._backward_for(needs)
    with torch.no_grad():
        found = listed(backward(*arguments))
    return [
        like_scalar(found[place], value) if parameter.role == "scalar" else found[place]
        for parameter, value, place in zip(entry._given, arguments, places, strict=False)
        if place is not None
    ]


@_backward.register_fake  # type: ignore[untyped-decorator]
def _(needs: list[bool], key: str, *packed: Any) -> list[Any]:
    return [value.new_empty(value.shape) for value, need in zip(_unpack(*packed), needs, strict=False) if need]


def save(context: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    context.kinds, tensors, *context.numbers = _pack([*inputs, *outputs])
    context.save_for_backward(*tensors)


def pull_back(key: str, context: Any, needs: Sequence[bool], gradients: Sequence[Any]) -> list[Any]:
    """Returns a gradient or None for each input of a call that `save` has kept."""
    arguments = _unpack(context.kinds, context.saved_tensors, *context.numbers)
    outputs = arguments[len(needs) :]
    for output, given in zip(outputs, gradients, strict=True):
        if output.is_floating_point():
            arguments.append(torch.zeros_like(output) if given is None else given.contiguous())
    found = iter(_backward(list(needs), key, *_pack(arguments)))
    return [next(found) if need else None for need in needs]


def _set_up(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    ctx.key, values = inputs[0], _unpack(*inputs[1:])
    ctx.needs = [isinstance(value, torch.Tensor) and value.requires_grad for value in values]
    save(ctx, values, output)


def _differentiate(context: Any, gradients: Sequence[Any]) -> Any:
    found = pull_back(context.key, context, context.needs, gradients)
    of_tensors = [gradient for kind, gradient in zip(context.kinds, found, strict=False) if kind == "t"]
    # PyTorch takes an empty list for one of tensors.
    return None, None, of_tensors, *(None if numbers else [] for numbers in context.numbers)


_forward.register_autograd(_differentiate, setup_context=_set_up)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe(key: str, types: tuple[tuple[str, str, int], ...]) -> tuple[Any, ...]:
    """Returns the key of the entry that takes these types, and (name, role, is a float) for each input."""
    found = find(key)
    entry = (
        found if isinstance(found, Entry) else found._instance_for({name: (type, rank) for name, type, rank in types})
    )
    return key_of(entry), tuple((parameter.name, parameter.role, parameter.is_float) for parameter in entry._given)


_TYPES = {getattr(torch, known): type for type, known in TYPE_NAMES.items() if hasattr(torch, known)}


def type_and_rank(value: Any) -> tuple[str, int] | None:
    if isinstance(value, torch.Tensor):
        return (_TYPES[value.dtype], value.dim()) if value.dtype in _TYPES else None
    if isinstance(value, (int, float)):
        return "bool" if isinstance(value, bool) else "i32" if isinstance(value, int) else "f32", 0
    return None


def call_in_graph(
    key: str, types: tuple[tuple[str, str, int], ...], arguments: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    """Returns None for a call that only the entry itself can make, which then breaks the graph."""
    key, parameters = _describe(key, types)
    rest = [name for name, _, _ in parameters[len(arguments) :]]
    if len(arguments) + len(named) != len(parameters) or not all(name in named for name in rest):
        return None
    values = [*arguments, *[named[name] for name in rest]]
    for (_, role, is_float), value in zip(parameters, values, strict=True):
        is_number = role == "scalar" and isinstance(value, (int, float))
        if not is_number and not (
            isinstance(value, torch.Tensor) and (role == "input" or (role == "scalar" and is_float))
        ):
            return None
    if all(role == "scalar" for _, role, _ in parameters):
        return None
    outputs = torch.ops.weft._forward(key, *_pack(values))
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
