"""Layers, training steps and whole blocks in PyTorch's own layouts, beside PyTorch and ONNX Runtime."""

from . import attention, convolutions, quantised, recurrences, training, transformers  # noqa: F401
