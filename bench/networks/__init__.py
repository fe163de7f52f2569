"""Whole networks, beside ONNX Runtime on the CPU and beside PyTorch under a CUDA graph.

The models come from Hugging Face by name. Exporting them needs `timm`, `torchvision` and `transformers`.
"""
