"""Turns a formula into a peer, for each library. None is imported until its peer is made."""

import io
import warnings
from typing import Any

import numpy as np

from ..machine import CORES
from .job import F32, Array, Call, Function, Peer, Peers, Size, Values


def opencv(call: Function) -> Peers:
    """`call(cv2, dst, **arguments)` is timed with the result of an earlier call as its `dst`."""

    def peer(**arguments: Any) -> Call:
        import cv2

        dst = call(cv2, None, **arguments)
        return lambda: call(cv2, dst, **arguments)

    return {"opencv": peer}


def numpy_peer(call: Function) -> Peer:
    """`call(numpy, **arguments)`."""
    return lambda **arguments: lambda: call(np, **arguments)


def scipy_peer(call: Function) -> Peer:
    """`call(scipy, **arguments)`."""

    def peer(**arguments: Any) -> Call:
        import scipy

        return lambda: call(scipy, **arguments)

    return peer


def numba_peer(make: Function, parallel: bool = True) -> Peer:
    """`make(prange)` gives the loops, which take the job's arguments in order."""

    def peer(**arguments: Any) -> Call:
        import numba

        loops = numba.njit(parallel=parallel, fastmath=True, error_model="numpy")(make(numba.prange))
        values = [F32(value) if isinstance(value, float) else value for value in arguments.values()]
        return lambda: loops(*values)

    return peer


def numba(loops: Function) -> Peers:
    """For serial loops."""
    return {"numba": numba_peer(lambda _prange: loops, parallel=False)}


def tensors(arguments: Values) -> Values:
    import torch

    return {key: torch.from_numpy(each) if isinstance(each, np.ndarray) else each for key, each in arguments.items()}


def bound(formula: Function) -> Function:
    """Gives the formula `torch` and `torch.nn.functional` as its first two arguments."""
    import torch

    return lambda **arguments: formula(torch, torch.nn.functional, **arguments)


def torch_peer(formula: Function, compiled: bool = False) -> Peer:
    def peer(**arguments: Any) -> Call:
        import torch

        call, given = bound(formula), tensors(arguments)
        if compiled:
            torch.compiler.reset()  # All jobs share the code of `bound`, and PyTorch compiles only eight versions.
            call = torch.compile(call, dynamic=False)
        return lambda: call(**given)

    return peer


def pytorch(formula: Function, compiled: bool = True) -> Peers:
    """Under torch.compile, unless the formula is one library call."""
    return {"torch.compile" if compiled else "torch": torch_peer(formula, compiled)}


def onnx_session(model: bytes, feed: Values) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = CORES, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    running = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: running.run(None, feed)


def onnx_runtime(formula: Function) -> Peer:
    """The first argument is the model's input. The others are constants, which ONNX Runtime packs once."""

    def peer(**arguments: Any) -> Call:
        import torch

        given, first, file = tensors(arguments), next(iter(arguments)), io.BytesIO()

        class Model(torch.nn.Module):  # type: ignore[misc]
            def forward(self, x: Array) -> Any:
                return bound(formula)(**given | {first: x})

        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(Model(), (given[first],), file, input_names=[first], opset_version=20, dynamo=False)
        return onnx_session(file.getvalue(), {first: arguments[first]})

    return peer


def cupy_arrays(arguments: Values) -> Values:
    import cupy

    return {key: cupy.from_dlpack(each) if hasattr(each, "__dlpack__") else each for key, each in arguments.items()}


def cupy(call: Function) -> Peers:
    """`call(cupy, ndimage, **arguments)`."""

    def peer(**arguments: Any) -> Call:
        import cupy
        from cupyx.scipy import ndimage

        given = cupy_arrays(arguments)
        return lambda: call(cupy, ndimage, **given)

    return {"cupy": peer}


def cuda_peer(source: str, launches: Function) -> Peer:
    """`launches(cupy, kernel, **arguments)` lists the launches, each made by `kernel(name, grid, block, *values)`."""

    def peer(**arguments: Any) -> Call:
        import cupy

        module = cupy.RawModule(code=source.replace("__global__", 'extern "C" __global__'))

        def kernel(name: str, grid: Size, block: Size, *values: Any) -> Call:
            function = module.get_function(name)
            given = tuple(np.int32(v) if isinstance(v, int) else F32(v) if isinstance(v, float) else v for v in values)
            return lambda: function(grid, block, given)

        steps = launches(cupy, kernel, **cupy_arrays(arguments))
        return lambda: [step() for step in steps]

    return peer


def blocks(*pairs: tuple[int, int]) -> Size:
    """Returns a grid, given each axis's extent and block size."""
    return tuple(-(-extent // size) for extent, size in pairs)
