"""Forward and backward passes beside PyTorch's: `PYTHONPATH=build/python python -m bench.gradients [NAME ...]`."""
