"""Science and signals in the manner of PolyBench and NPBench, beside Numba, NumPy, SciPy, PyTorch and CUDA."""

from . import algebra, irregular, sampling, sequences, signals, stencils  # noqa: F401
