"""Compiles image and tensor pipelines, and runs them on the arrays of NumPy, PyTorch, CuPy and JAX.

`weft.torch` and `weft.dask` are imported on first use.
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


def devices() -> dict[str, str]:
    """Opens every device that works here, and gives its model by the name that `device=` takes."""
    return _native.devices()


def __getattr__(name: str) -> ModuleType:
    if name in ("dask", "torch"):
        return importlib.import_module(f"weft.{name}")
    raise AttributeError(f"module 'weft' has no attribute {name!r}")
