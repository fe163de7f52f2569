"""The scalars, arrays and built-ins of reference.py. Integer arithmetic is that of `i32`, and floats are Python's."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .case import DTYPES


def convert(kind, value):
    """A type parameter, which has no known width, leaves the value as it is."""
    if kind == "bool":
        return bool(value)
    if kind not in DTYPES:
        return value
    if kind[0] == "f":
        return float(DTYPES[kind].type(value))
    half = 1 << (int(kind[1:]) - 1)
    lowest = -half * (kind[0] == "i")
    return (int(value) - lowest) % (2 * half) + lowest


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31 if type(value) is int else value


def divide(a, b):
    return a / b if float in (type(a), type(b)) else a // b if b else 0


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": lambda a, b: a % b if b else 0,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "": lambda _, new: new,
}
PREFIXES = {"-": operator.neg, "!": operator.not_, "~": operator.invert}


@dataclass(frozen=True)
class Array:
    """It never changes. An axis with the extent None takes any index."""

    at: Callable
    shape: tuple
    type: str | None = None

    def points(self):
        return itertools.product(*map(range, self.shape))

    def stored(self):
        """An array that has a shape is computed at once, and cannot be read outside it."""
        if None in self.shape:
            return Array(functools.cache(self.at), self.shape, self.type)
        elements = {point: convert(self.type, self.at(point)) for point in self.points()}
        return Array(elements.__getitem__, self.shape, self.type)

    def sliced(self, subscripts):
        subscripts = [*subscripts, *[slice(None)] * (len(self.shape) - len(subscripts))]
        ends = [(s, n if s.stop is None else s.stop) for s, n in zip(subscripts, self.shape, strict=True) if is_cut(s)]

        def at(point):
            rest = iter(point)
            return self.at(tuple((s.start or 0) + next(rest) if is_cut(s) else s for s in subscripts))

        return Array(at, tuple(None if end is None else end - (s.start or 0) for s, end in ends), self.type)


def is_cut(subscript):
    return isinstance(subscript, slice)


def from_numpy(array, kind):
    return Array(lambda point: array[point].item(), array.shape, kind).stored()


def to_numpy(array, kind):
    return np.array([array.at(point) for point in array.points()], DTYPES[kind]).reshape(array.shape)


@functools.cache
def padded_places(extent, mode):
    return np.pad(np.arange(extent), (0, 2 * extent), mode).tolist()


def place_inside(mode, index, extent):
    if mode == "edge":
        return min(max(index, 0), extent - 1)
    period = {"wrap": extent, "symmetric": 2 * extent, "reflect": max(2 * extent - 2, 1)}[mode]
    return padded_places(extent, mode)[index % period]


def extend(mode, array, *extents):
    shape = extents or array.shape
    return Array(lambda point: array.at(tuple(map(functools.partial(place_inside, mode), point, shape))), shape)


def extend_with(array, *rest):
    shape, outside = rest[:-1] or array.shape, rest[-1]
    return Array(lambda p: array.at(p) if all(0 <= i < n for i, n in zip(p, shape, strict=True)) else outside, shape)


FUNCTIONS = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "hypot")},
    **{name: functools.partial(convert, name) for name in DTYPES},
    **{f"extend_{mode}": functools.partial(extend, mode) for mode in ("edge", "wrap", "reflect")},
    "extend_mirror": functools.partial(extend, "symmetric"),
    "extend_with": extend_with,
    "min": min,
    "max": max,
    "abs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "absdiff": lambda a, b: abs(a - b),
    "clamp": lambda x, low, high: min(max(x, low), high),
}


def reduce(name, terms, range_count, rank):
    """`terms` pairs the values of the ranges' variables with the term there."""
    values = [value for _, value in terms]
    if name in ("argmin", "argmax"):
        place, _ = (min if name == "argmin" else max)(terms, key=lambda pair: pair[1], default=((-1,) * range_count, 0))
        return place if range_count > 1 else place[0]
    if name in ("median", "nth"):
        rank = (len(values) - 1) // 2 if name == "median" else rank
        return sorted(values)[rank] if 0 <= rank < len(values) else 0
    if name in ("min", "max"):
        return min(values, default=2**31 - 1) if name == "min" else max(values, default=-(2**31))
    return wrapped({"sum": sum, "product": math.prod, "any": any, "all": all}[name](values))
