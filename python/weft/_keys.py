"""Names for entries, where a graph can hold only text."""

import itertools
import sys
import weakref
from typing import Any

_numbers = itertools.count()
_known: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
_used: dict[str, Any] = {}


def enrol(entry: Any) -> str:
    """Returns a name that finds an entry or a generic for as long as that lives."""
    name = f"{entry.name}#{next(_numbers)}"
    _known[name] = entry
    return name


def key_of(entry: Any, name: str = "") -> str:
    """Returns a name for a graph, which may outlive all other uses of the entry. It changes with the signature."""
    import hashlib

    described = repr((entry.parameters, entry._signatures.shape_plan(entry.name)))
    key = f"{name or entry._name}#{hashlib.sha256(described.encode()).hexdigest()[:16]}"
    _used[key] = entry
    return key


def find(name: str) -> Any:
    return _used.get(name) or _known[name]


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this code."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()
