"""Everyday computer vision, beside OpenCV on the CPU and PyTorch or CuPy on the GPU."""

from . import coding, colour, filters, geometry, histograms, motion, structure  # noqa: F401
