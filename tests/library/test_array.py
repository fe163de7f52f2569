"""std/array.weft against NumPy and SciPy, through the Python package."""

import pytest

DEVICES = ["cpu", *(pytest.param(name, marks=pytest.mark.slow) for name in ("interp", "cuda", "vulkan", "webgpu"))]
