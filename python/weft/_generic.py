"""Entries whose types come from their arguments."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from weft import _native
from weft._code import Compiling
from weft._entry import Entry
from weft._errors import ArgumentError, FollowedError
from weft._frameworks import TYPE_NAMES
from weft._keys import enrol, is_compiling

Types = Mapping[str, tuple[str, int]]  # An element type and a rank, by the name of an input.


def _type_and_rank(name: str, value: Any) -> tuple[str, int]:
    if isinstance(value, numbers.Real) and not hasattr(value, "dtype"):
        return "bool" if isinstance(value, bool) else "i32" if isinstance(value, numbers.Integral) else "f32", 0
    try:
        return _native.type_and_rank(value, name)
    except FollowedError:
        spelt = str(value.dtype).removeprefix("torch.")
        return next((type for type, known in TYPE_NAMES.items() if known == spelt), spelt), value.ndim


class Generic:
    """A pipeline or a kernel that is called as an `Entry` is, and runs the instance that takes its arguments."""

    __module__ = "weft"

    def __init__(
        self, name: str, inputs: Sequence[str], deciding: Sequence[str], choose: Callable[[Types], Entry]
    ) -> None:
        self.name = name
        self._name = enrol(self)
        self.inputs = tuple(inputs)
        self._deciding = [(inputs.index(input), input) for input in deciding]
        self._choose = choose
        self._by_types: dict[tuple[tuple[str, int], ...], Entry] = {}
        self._by_attributes: dict[tuple[Any, ...], Entry] = {}

    def instance(self, /, *arguments: Any, **named: Any) -> Entry:
        """The entry that a call with these arguments runs."""
        return self._instance(arguments, named)

    def _instance(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Entry:
        key: tuple[Any, ...] = ()
        try:  # Most arrays say what they are far faster than they lend their memory.
            for at, name in self._deciding:
                value = arguments[at] if at < len(arguments) else named[name]
                key += (value.dtype, value.ndim)
            entry = self._by_attributes.get(key)
        except (AttributeError, KeyError, TypeError):
            return self._examine(arguments, named)
        return entry or self._by_attributes.setdefault(key, self._examine(arguments, named))

    def _examine(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Entry:
        types = {}
        for at, name in self._deciding:
            if at >= len(arguments) and name not in named:
                raise TypeError(f"{self} was not given {name!r}")
            types[name] = _type_and_rank(name, arguments[at] if at < len(arguments) else named[name])
        return self._instance_for(types)

    def _instance_for(self, types: Types) -> Entry:
        key = tuple(types.values())
        return self._by_types.get(key) or self._by_types.setdefault(key, self._choose(types))

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if is_compiling() and (result := self._call_in_graph(arguments, named)) is not None:
            return result
        return self._instance(arguments, named)(*arguments, **named)

    def _call_in_graph(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        from weft._dynamo import call_in_graph, type_and_rank

        types = []
        for at, name in self._deciding:
            found = type_and_rank(arguments[at] if at < len(arguments) else named.get(name))
            if found is None:
                return None
            types.append((name, *found))
        return call_in_graph(self._name, tuple(types), arguments, named)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.inputs)})"

    def __repr__(self) -> str:
        return f"<weft.Generic {self}>"


def generics_of_source(code: Compiling) -> list[Generic]:
    """Each compiles the instances that its calls need."""

    def make(name: str, inputs: list[str], deciding: list[str]) -> Generic:
        def choose(types: Types) -> Entry:
            instance = code.source.instance_taking(name, [(input, *given) for input, given in types.items()])
            own = dataclasses.replace(code, source=code.source.with_instances(instance, ""))
            return Entry(own, own.bundle_for(instance, "", 0), instance)

        return Generic(name, inputs, deciding, choose)

    return [make(*described) for described in code.source.generics()]


def generics_of_bundle(entries: Mapping[str, Entry]) -> list[Generic]:
    """Each picks among the instances that were built."""

    def make(name: str, instances: list[Entry]) -> Generic:
        def choose(types: Types) -> Entry:
            for entry in instances:
                if all(types[p.name] == (p.type, len(p.shape)) for p in entry.parameters if p.name in types):
                    return entry
            given = ", ".join(f"'{input}' as {type} with {rank} axes" for input, (type, rank) in types.items())
            raise ArgumentError(f"no instance of '{name}' takes {given}; there are: {'; '.join(map(str, instances))}")

        inputs = [parameter for parameter in instances[0].parameters if parameter.role != "output"]
        return Generic(name, [p.name for p in inputs], [p.name for p in inputs if p.role != "scalar"], choose)

    by_name: dict[str, list[Entry]] = {}
    for name, entry in entries.items():
        if name.endswith(">"):
            by_name.setdefault(name.partition("<")[0], []).append(entry)
    return [make(name, instances) for name, instances in by_name.items()]
