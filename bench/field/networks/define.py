"""How a layer is added to its suite. In float64 its PyTorch formula is the reference; as it stands it is the peer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..job import F32, NETWORKS, Function, Peers, Size, Values
from ..libraries import bound, onnx_runtime, pytorch, tensors


def reference(formula: Function, dtype: Any = F32) -> Function:
    def expect(**arguments: Any) -> Values:
        wide = {
            k: v.astype(np.float64) if isinstance(v, np.ndarray) and v.dtype.kind == "f" else v
            for k, v in arguments.items()
        }
        result = bound(formula)(**tensors(wide))
        named = result if isinstance(result, dict) else {"dst": result}
        return {k: v.detach().numpy().astype(dtype if v.is_floating_point() else np.int32) for k, v in named.items()}

    return expect


def layer(
    program: str,
    inputs: Function,
    formula: Function,
    sizes: Sequence[Size],
    cpu: Size,
    gpu: Size,
    *,
    suffix: str = "",
    dtype: Any = F32,
    onnx: bool = False,
    compiled: bool = False,
    peers: tuple[Peers, Peers] | None = None,
) -> None:
    """`peers`, for the CPU and a GPU, replace the formula's own. On the CPU, the peers have no fast code for `f16`."""
    eager = pytorch(formula, compiled=False)
    cpu_peers, gpu_peers = peers or (eager, eager)
    cpu_peers = cpu_peers | ({"onnxruntime": onnx_runtime(formula)} if onnx else {})
    gpu_peers = gpu_peers | (pytorch(formula) if compiled else {})
    is_wide = dtype == F32
    NETWORKS.add(
        program,
        inputs,
        reference(formula, dtype),
        sizes,
        cpu,
        gpu,
        suffix=suffix,
        element_type="f32" if is_wide else "f16",
        cpu_peers=cpu_peers if is_wide else {},
        gpu_peers=gpu_peers,
        tolerance=1e-4 if is_wide else 4e-3,
    )
