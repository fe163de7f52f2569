"""What differs between the array libraries. The extension asks here once for each type of array.

`gpu` is a CUDA device's index, or -1 for the host. No library is imported before one of its arrays has been seen.
"""

import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

from weft._errors import ArgumentError, FollowedError

Maker = Callable[[], Any]

# NumPy starts large arrays 16 bytes into a cache line, which makes a transpose into one four times slower.
PAGE_BYTES, LEAST_ALIGNED_BYTES = 4096, 1 << 20

TYPE_NAMES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)
}


def numpy_type(name: str) -> Any:
    import numpy as np

    if name != "bf16":
        return np.dtype(TYPE_NAMES[name])
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise ArgumentError("NumPy has no bf16 of its own: install ml_dtypes") from None


class Framework:
    """Any library whose arrays have `__dlpack__`. Weft's own stream waits for them, and the call waits for that."""

    uses_buffers = False
    has_streams = False  # If it has, the work joins its current stream, and `scratch` is asked for.
    has_gradients = False  # If so, `is_recording`, `follows` and `mark_written` are called, and `resolve` if needed.
    needs_resolving = False  # Whether every array of this type goes through `resolve`.
    is_mutable = True

    def __init__(self, module: Any) -> None:
        self.module = module

    def resolve(self, array: Any, name: str) -> Any:
        """Gives an array whose memory holds all that `array` means, or refuses it. A copy needs a `writer`."""
        return array

    def export(self, array: Any, stream: int | None, is_written: bool) -> Any:
        """Older producers know fewer of the keywords."""
        if is_written:
            with contextlib.suppress(TypeError):
                return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        with contextlib.suppress(TypeError):
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        return array.__dlpack__(stream=stream)

    def maker(self, shape: tuple[int, ...], type: str, gpu: int, zeroed: bool) -> Maker | None:
        """What allocates such an output. With None, Weft does, and `adopt` gets it after the run."""
        return None

    def adopt(self, array: Any) -> Any:
        return self.module.from_dlpack(array) if hasattr(self.module, "from_dlpack") else array


class NumPy(Framework):
    """And whatever else has the buffer protocol."""

    uses_buffers = True

    def maker(self, shape: tuple[int, ...], type: str, gpu: int, zeroed: bool) -> Maker:
        make, dtype = self.module.zeros if zeroed else self.module.empty, numpy_type(type)
        size = math.prod(shape) * dtype.itemsize
        if size < LEAST_ALIGNED_BYTES:
            return functools.partial(make, shape, dtype)

        def make_aligned() -> Any:
            # NumPy's own start just after a page does. Loads would seem to depend on stores a little further into one.
            memory = make(size + PAGE_BYTES, "uint8")
            start = (PAGE_BYTES // 2 - memory.ctypes.data) % PAGE_BYTES
            return memory[start : start + size].view(dtype).reshape(shape)

        return make_aligned

    def tame(self, array: Any, name: str, is_written: bool) -> tuple[Any, bool, Callable[[], None] | None]:
        """Serves an array that is bf16, misaligned or of the other byte order.

        Gives a buffer that can be used, whether it holds bf16, and what completes a write to it.
        """
        np = self.module
        if not isinstance(array, np.ndarray):
            try:
                array = np.asarray(array if isinstance(array, np.generic) else memoryview(array))
            except TypeError:
                raise ArgumentError(f"'{name}' must be an array, but {type(array).__name__} was given") from None
        if array.dtype.name not in TYPE_NAMES.values():
            raise ArgumentError(f"'{name}' has the element type {array.dtype}, which Weft lacks")
        if is_written and not array.flags.writeable:
            raise ArgumentError(f"cannot write '{name}': it is read-only")
        is_bf16 = array.dtype.name == "bfloat16"
        original = array.view(np.uint16) if is_bf16 else array
        if original.flags.aligned and original.dtype.isnative and original.size:
            return original, is_bf16, None
        if (
            is_written
            and any(extent > 1 and not stride for extent, stride in zip(array.shape, array.strides, strict=True))
            and array.size
        ):
            raise ArgumentError(f"cannot write '{name}': its elements overlap")
        copy = original.astype(original.dtype.newbyteorder("="), order="C")
        return copy, is_bf16, functools.partial(np.copyto, original, copy) if is_written else None


class Masked(NumPy):
    """NumPy's masked arrays, and other subclasses of its arrays that have a `mask`."""

    needs_resolving = True

    def resolve(self, array: Any, name: str) -> Any:
        if array.dtype.names is None and self.module.any(array.mask):
            raise ArgumentError(
                f"'{name}' has masked elements, and Weft would ignore the mask: "
                "pass its filled(value), or its data and its mask as two arrays"
            )
        return array


class Torch(Framework):
    has_streams = True
    has_gradients = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # What the public functions wrap, at several times the cost.
        self.mark_written = module._C._increment_version
        self.follows = module.is_grad_enabled
        self._is_transforming = module._C._are_functorch_transforms_active
        self._is_tracing = module._C._is_tracing
        self._count_modes = module._C._len_torch_dispatch_stack
        self._modes = module.utils._python_dispatch
        self._forward_ad = module.autograd.forward_ad

    def is_recording(self) -> bool:
        """Whether PyTorch may be following operations in a way that `requires_grad` does not show."""
        has_mode = self._count_modes() or self._modes._is_in_torch_dispatch_mode  # Some modes are not on the stack.
        return bool(has_mode or self._is_tracing() or self._is_transforming() or self._forward_ad._current_level >= 0)

    def resolve(self, array: Any, name: str) -> Any:
        torch = self.module
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        is_faking = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        if is_faking or self._is_tracing() or (proxies and proxies.get_proxy_mode() is not None):
            raise ArgumentError(
                f"'{name}' is being traced, and the trace would leave this call out: use weft.torch.custom_op()"
            )
        if self._forward_ad.unpack_dual(array).tangent is not None:
            raise ArgumentError(f"'{name}' has a forward-mode tangent, which this call would lose: detach it")
        if array.requires_grad and torch.is_grad_enabled():
            if self._is_transforming():
                raise ArgumentError(f"'{name}' is under torch.func, which cannot follow this call: use backward()")
            raise FollowedError(
                f"'{name}' requires a gradient, which a region, 'out' or an inout array would lose: detach it, or call "
                "under torch.no_grad()",
                "weft._autograd",
            )
        return array.resolve_neg() if array.is_neg() else array

    def writer(self, array: Any, copy: Any) -> Callable[[], Any]:
        return functools.partial(array.detach().copy_, copy)

    def export(self, array: Any, stream: int | None, is_written: bool) -> Any:
        return super().export(array.detach(), stream, is_written)

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

    def maker(self, shape: tuple[int, ...], type: str, gpu: int, zeroed: bool) -> Maker:
        torch = self.module
        dtype = getattr(torch, TYPE_NAMES[type])
        if not zeroed and (allocate := self._allocator(gpu)):
            strides = tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))
            return functools.partial(allocate, shape, strides, dtype)
        return functools.partial(torch.zeros if zeroed else torch.empty, shape, dtype=dtype, device=self._device(gpu))

    def scratch(self, size: int, gpu: int) -> Any:
        """During a capture it comes from the graph's own pool."""
        if allocate := self._allocator(gpu):
            return allocate((size,), (1,), self.module.uint8)
        return self.module.empty(size, dtype=self.module.uint8, device=self._device(gpu))

    def _allocator(self, gpu: int) -> Any:
        """What `torch.compile`'s code calls in place of `empty`, which is slower. It takes no GPU's number."""
        guards = self.module._C._dynamo.guards
        if gpu < 0:
            return guards._empty_strided_cpu
        return guards._empty_strided_cuda if self._has_one_gpu else None

    @functools.cached_property
    def _has_one_gpu(self) -> bool:
        return bool(self.module.cuda.device_count() == 1)

    def _device(self, gpu: int) -> Any:
        return self.module.device("cpu") if gpu < 0 else self.module.device("cuda", gpu)


class TorchStandIn(Torch):
    """A subclass with its own `__torch_dispatch__`, such as a fake, distributed or masked tensor."""

    needs_resolving = True

    def resolve(self, array: Any, name: str) -> Any:
        raise ArgumentError(
            f"'{name}' is a {type(array).__name__}, whose values only PyTorch's operators can reach: "
            "pass a plain tensor, or use weft.torch.custom_op()"
        )


class CuPy(Framework):
    has_streams = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._captured: list[Any] = []

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.get_current_stream(gpu).ptr)

    def maker(self, shape: tuple[int, ...], type: str, gpu: int, zeroed: bool) -> Maker:
        make = self.module.zeros if zeroed else self.module.empty
        return functools.partial(self._make_on, gpu, make, shape, numpy_type(type))

    def scratch(self, size: int, gpu: int) -> Any:
        """CuPy's pool knows nothing of graphs, so what one has captured must never go back to it."""
        memory = self._make_on(gpu, self.module.empty, (size,), "uint8")
        stream = self.module.cuda.get_current_stream(gpu)
        if stream.ptr != 0 and stream.is_capturing():
            self._captured.append(memory)
        return memory

    def _make_on(self, gpu: int, make: Callable[..., Any], shape: tuple[int, ...], dtype: Any) -> Any:
        if self.module.cuda.runtime.getDevice() == gpu:
            return make(shape, dtype)
        with self.module.cuda.Device(gpu):
            return make(shape, dtype)


class Jax(Framework):
    is_mutable = False

    def export(self, array: Any, stream: int | None, is_written: bool) -> Any:
        return array.__dlpack__(stream=stream)

    def adopt(self, array: Any) -> Any:
        return self.module.dlpack.from_dlpack(array)


class JaxTracer(Jax):
    needs_resolving = True

    def resolve(self, array: Any, name: str) -> Any:
        raise FollowedError(
            f"'{name}' is being traced by JAX, which a region, 'out' and an inout array cannot be", "weft._jax"
        )


@functools.cache
def _shared(kind: type[Framework], module: str) -> Framework:
    return kind(sys.modules.get(module))


def framework_of(array_type: Any) -> Framework:
    import numpy as np

    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    if issubclass(array_type, tensor) and array_type.__torch_dispatch__ is not tensor.__torch_dispatch__:
        return _shared(TorchStandIn, "torch")
    if issubclass(array_type, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        return _shared(JaxTracer, "jax")
    if issubclass(array_type, np.ndarray) and hasattr(array_type, "mask"):
        return _shared(Masked, "numpy")
    for module, name, kind in (("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax)):
        if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
            return _shared(kind, module)
    if hasattr(array_type, "__dlpack__") and not issubclass(array_type, np.ndarray):
        return _shared(Framework, array_type.__module__.partition(".")[0])
    return _shared(NumPy, "numpy")
