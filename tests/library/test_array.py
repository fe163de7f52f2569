"""std/array.weft against NumPy and SciPy, through the Python package."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from weft import ArgumentError, CompileError, array

DEVICES = ["cpu", *(pytest.param(name, marks=pytest.mark.slow) for name in ("interp", "cuda", "vulkan", "webgpu"))]
