"""One call of the standard library, with its check and its peers. Each module of jobs has a list, `JOBS`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..field.job import Call, Library, Peers, Rng, Values


@dataclass
class Job:
    """The helpers of `bench.field.libraries` make peers: `opencv`, `numpy_peer`, `scipy_peer`, `pytorch`, `cupy`."""

    name: str
    # Given a generator and "cpu" or "cuda", returns NumPy arrays and scalars by name.
    inputs: Callable[[Rng, str], Values]
    # Given the library and then the inputs by name, on the device, does any set-up and returns the call to time.
    weft: Callable[..., Call]
    # Given that call's result in NumPy's arrays, and then the inputs by name, raises unless the result is right.
    check: Callable[..., None]
    cpu_peers: Peers = field(default_factory=dict)  # Given NumPy arrays.
    gpu_peers: Peers = field(default_factory=dict)  # Given PyTorch tensors on the GPU.


def calling(function: str, *, keeps_outputs: bool = False) -> Callable[..., Call]:
    """Passes the inputs in order. With `keeps_outputs` it writes an earlier call's arrays, for peers that do so."""

    def prepare(library: Library, **inputs: Any) -> Call:
        call, arguments = getattr(library, function), tuple(inputs.values())
        if not keeps_outputs:
            return lambda: call(*arguments)
        outputs = call(*arguments)
        return lambda: call(*arguments, out=outputs)

    return prepare
