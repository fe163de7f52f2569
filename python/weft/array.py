"""Functions along the last axis. These are the entries of `std/array.weft`, for any library's arrays."""

from weft import _library

_functions = _library.functions_of(__name__, fft=-2, inverse_fft=-2)
globals().update(_functions)
__all__ = list(_functions)


def __getattr__(name: str) -> _library.Function:
    """Tells type checkers that there are functions here which they cannot see."""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
