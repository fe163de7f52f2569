"""Compiles image and tensor pipelines, and runs them on the arrays of NumPy, PyTorch, CuPy and JAX.

`weft.image`, `weft.array`, `weft.torch` and `weft.dask` are imported on first use.
"""

import importlib
from types import ModuleType

from weft import _native
from weft._entry import Entry, Parameter, Region
from weft._errors import ArgumentError, BundleError, CompileError, DeviceError, Error
from weft._generic import Generic
from weft._program import Program, compile, load

__all__ = [
    "ArgumentError",
    "BundleError",
    "CompileError",
    "DeviceError",
    "Entry",
    "Error",
    "Generic",
    "Parameter",
    "Program",
    "Region",
    "compile",
    "devices",
    "load",
]
__version__: str = _native.version
_LAZY_MODULES = ("array", "dask", "image", "torch")


def devices() -> dict[str, str]:
    """Opens every device that works here, and gives its model by the name that `device=` takes."""
    return _native.devices()


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"weft.{name}")
    raise AttributeError(f"module 'weft' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES})
