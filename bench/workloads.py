"""The workloads, their groups and their sizes: the acceptance cases, further programs and the field's jobs."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import field, further, tensors
from .acceptance import references

Array = NDArray[Any]
Values = dict[str, Any]  # arrays and scalars by parameter name

CASES: dict[str, Any] = {case.name: case for case in references.CASES}
FURTHER = {case.name: case for case in further.cases()}
TENSORS = {case.name: case for case in tensors.cases()}
SHAPED = {case.name: case for name in ("matmul_f32", "matmul_f16") for case in tensors.shaped(CASES[name])}
WIDENED = {
    "attention_f32": tensors.widened(CASES["attention"], tensors.attention_f32),
    "dense_f32": tensors.widened(TENSORS["dense"], TENSORS["dense"].expect),
}

GROUPS = {
    "image": [
        "blur",
        "unsharp",
        "harris",
        "stencil_chain",
        "equalize",
        "bilateral_grid",
        "local_laplacian",
        "nl_means",
        "iir_blur",
        "resize",
    ],
    "further": list(FURTHER),
    "streaming": ["softmax", "layernorm", "total", "transpose", "prefix_sum", "matvec_i4"],
    "contractions": ["matmul_f32", "matmul_f16", "conv_layer", "attention", "attention_f32"],
    "tensors": [*TENSORS, "dense_f32"],
    "shapes": list(SHAPED),
    "kernels": ["histogram", "nbody", "mandelbrot"],
    "narrow": ["blur_u8", "blur_u16", "blur_u32"],
    **{suite.name: list(suite.jobs) for suite in field.SUITES},
}


def blur_of(bits: int) -> Any:
    """The blur workload on another unsigned type."""
    blur, dtype = CASES["blur"], np.dtype(f"uint{bits}")

    def inputs(rng: np.random.Generator, *shape: int) -> Values:
        return {"src": rng.integers(0, 1 << min(bits, 30), shape, dtype)}  # Three values must add up in a u32.

    def expect(src: Array) -> Values:
        rows = (src[:, :-2].astype(np.uint32) + src[:, 1:-1] + src[:, 2:]) // 3
        return {"dst": ((rows[:-2] + rows[1:-1] + rows[2:]) // 3).astype(dtype)}

    source = blur.source.replace("u16", f"u{bits}")
    return dataclasses.replace(blur, name=f"blur_u{bits}", source=source, inputs=inputs, expect=expect)


CASES |= FURTHER | TENSORS | SHAPED | WIDENED | {case.name: case for case in map(blur_of, (8, 16, 32))}
CASES |= {name: job.case for name, job in field.JOBS.items()}


def program_of(name: str) -> str:
    """The workload that this one is another shape or type of, or itself."""
    return name.rpartition("_")[0] if name in SHAPED or name in WIDENED else name


def bench_size(name: str, device: str) -> tuple[int, ...]:
    return tuple(CASES[name].bench["cpu" if device == "cpu" else "gpu"])


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line, as every peer would like."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def cpu_target() -> str:
    """The widest of the Halide targets that this processor runs, and that Weft's runtime is left to see."""
    if os.environ.get("WEFT_CPU_LEVEL") == "x86-64-v3":
        return "avx2"
    return "avx512" if "avx512vbmi" in Path("/proc/cpuinfo").read_text().split() else "avx2"
