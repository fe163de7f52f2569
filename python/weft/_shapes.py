"""The shapes of an entry's outputs, for a library that traces a call and has no values to check."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from weft._entry import Entry

_CONSTANT, _DIMENSION, _SCALAR, _MIN, _MAX, _SELECT = 0, 1, 2, 15, 16, 20
Binary = Callable[[Any, Any], Any]

# The plan's other operations (docs/bundle.md), on integers that may be symbolic. A branch becomes a guard.
_OPERATIONS: dict[int, Binary] = {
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
    17: lambda a, b: 1 if a == b else 0,
    18: lambda a, b: 1 if a < b else 0,
    19: lambda a, b: 1 if a <= b else 0,
}


def output_extents(entry: Entry, arguments: Sequence[Any], least: Binary, most: Binary) -> list[list[Any]]:
    """Works out only the steps that the outputs' extents need, so that no other makes a guard."""
    steps, extents = entry._signatures.shape_plan(entry.name)
    dimensions = entry._signature.dimensions()
    operations = _OPERATIONS | {_MIN: least, _MAX: most}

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
        return operations[operation](value(a), value(b))

    return [[value(step) for step in steps_of] for steps_of in extents[len(arguments) :]]
