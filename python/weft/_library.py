"""Makes plain functions of the entries of a file of the standard library."""

import functools
import inspect
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from weft import _native
from weft._entry import Entry
from weft._generic import Generic
from weft._keys import is_compiling
from weft._program import compile

Function = Callable[..., Any]
Choice = Callable[[Sequence[Any], Mapping[str, Any]], Entry]

_MOST_LENGTHS = 64
_DECLARATION = re.compile(r"^((?://.*\n)*)(pipeline|kernel|fn|const) (\w+)([^{;]*)", re.MULTILINE)


class Declaration(NamedTuple):
    kind: str
    name: str
    signature: str  # From the name to the body, on one line.
    comment: str


def declarations_in(text: str) -> list[Declaration]:
    """Those of the top level, each with the comment that stands directly above it."""
    return [
        Declaration(kind, name, " ".join((name + rest).split()), re.sub(r"(?m)^// ?", "", comment).strip())
        for comment, kind, name, rest in _DECLARATION.findall(text)
    ]


def _by_length(generic: Generic, axis: int) -> Choice:
    """Gives each length of the first input's `axis` an entry of its own, whose code always knows that length."""

    @functools.lru_cache(_MOST_LENGTHS)
    def entry_for(shared: Entry, length: tuple[int, ...]) -> Entry:
        return Entry(shared._code, shared._signatures, shared.name)

    def choose(arguments: Sequence[Any], named: Mapping[str, Any]) -> Entry:
        shared = generic._instance(arguments, named)
        shape = getattr(arguments[0] if arguments else named[generic.inputs[0]], "shape", ())
        return entry_for(shared, shape[axis:][:1])

    return choose


def _function_of(generic: Generic, declaration: Declaration, module: str, planned_axis: int | None) -> Function:
    instance = generic._instance if planned_axis is None else _by_length(generic, planned_axis)

    def function(*arguments: Any, **named: Any) -> Any:
        if is_compiling() and (result := generic._call_in_graph(arguments, named)) is not None:
            return result
        return instance(arguments, named)(*arguments, **named)

    function.__name__ = function.__qualname__ = declaration.name
    function.__module__ = module
    function.__doc__ = f"{declaration.signature}\n\n{declaration.comment}"
    if not any(map(keyword.iskeyword, generic.inputs)):
        parameter = inspect.Parameter
        inputs = [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in generic.inputs]
        options = [
            parameter(n, parameter.KEYWORD_ONLY, default=None) for n in ("out", "device") if n not in generic.inputs
        ]
        vars(function)["__signature__"] = inspect.Signature([*inputs, *options])
    return function


def functions_of(module: str, **planned_axes: int) -> dict[str, Function]:
    """For "weft.image", those of "std/image.weft". Each is checked and compiled when it is first called.

    `planned_axes` names the functions whose code is far better for a known length, each with the axis that has it.
    """
    found = _native.built_in_file(f"std/{module.removeprefix('weft.')}.weft")
    assert found is not None
    path, text = found
    entries = compile(text, path=path)._entries
    return {
        d.name: _function_of(entries[d.name], d, module, planned_axes.get(d.name))
        for d in declarations_in(text)
        if d.name in entries
    }
