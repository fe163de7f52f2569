"""Run by test_cuda.py, over the PTX simulator, with a stand-in for CuPy whose arrays lie in the simulator's memory."""

import ctypes
import os
import sys
import types

import numpy as np

import weft

cuda = ctypes.CDLL("libcuda.so.1")
last_stream = ctypes.c_void_p.in_dll(cuda, "simulated_last_stream")
uncapturable_calls = ctypes.c_uint.in_dll(cuda, "simulated_uncapturable_calls")
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Foreign:
    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.stream = stream
        capsule = self.values.__dlpack__()
        ctypes.c_int32.from_address(capsule_pointer(capsule, b"dltensor") + 8).value = 2
        return capsule


class Array(Foreign):
    pass


def over(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def empty(shape, dtype):
    address, before = ctypes.c_uint64(), uncapturable_calls.value
    cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(int(np.prod(shape)) * np.dtype(dtype).itemsize))
    uncapturable_calls.value = before
    return Array(over(address.value, shape, dtype))


def upload(values):
    array = empty(values.shape, values.dtype)
    array.values[...] = values
    return array


def download(made):
    """An array that Weft allocated."""
    capsule = made.__dlpack__()
    return over(ctypes.c_void_p.from_address(capsule_pointer(capsule, b"dltensor")).value, image.shape, "i4").copy()


stream = types.SimpleNamespace(ptr=0, is_capturing=lambda: True)
sys.modules["cupy"] = types.SimpleNamespace(
    ndarray=Array,
    empty=empty,
    zeros=lambda shape, dtype: upload(np.zeros(shape, dtype)),
    cuda=types.SimpleNamespace(get_current_stream=lambda gpu: stream, runtime=types.SimpleNamespace(getDevice=int)),
)

program = weft.compile("""
pipeline centre(src: i32[H, W]) -> (dst: i32[H, W]) {
    total[] = sum(src[y, x] for y in 0..H, x in 0..W);
    dst[y, x] = src[y, x] - total[];
}
kernel corner(src: i32[H, W]) -> (dst: i32[H, W]) grid(1) group(1) { dst[0, 0] = src[0, 1]; }
""")
image = np.arange(24, dtype=np.int32).reshape(4, 6)
centred = image - image.sum()
cornered = np.int32(image == 0)

# Every call has new arrays and new scratch, and the first ones load their code.
for stream.ptr in (0x5000, 0, 0x6000):
    source = upload(image)
    result = program.centre(source)
    assert type(result) is Array and (result.values == centred).all()
    assert (last_stream.value or 0) == stream.ptr and source.stream == -1
    assert (program.corner(source, device="cuda:0").values == cornered).all()
del program.centre, program._entries["centre"]
assert uncapturable_calls.value == 0, "a call allocated, freed, waited or touched an event"

program = weft.load(bytes(program))
source = Foreign(upload(image).values)
assert (download(program.centre(source)) == centred).all()
assert source.stream == last_stream.value not in (None, stream.ptr) and uncapturable_calls.value > 0
assert (download(program.corner(source)) == cornered).all()
assert (program.centre(upload(image), out=Foreign(empty(image.shape, "i4").values)).values == centred).all()
assert (program.centre(image, device="cuda") == centred).all()
assert (program.centre(upload(image), device="cpu").values == centred).all()

for call, words in [
    (lambda: program.centre(upload(image), out=image), "'src' is on cuda:0, but 'dst' is on the host"),
    (lambda: program.centre(upload(image), device="cuda:1"), "no device cuda:1"),
]:
    try:
        call()
        sys.exit(f"not refused: {words}")
    except weft.Error as error:
        assert words in str(error), error

if os.fork() == 0:
    try:
        program.centre(upload(image))
    except weft.DeviceError as error:
        os._exit(0 if "forked child" in str(error) and (program.centre(image) == centred).all() else 1)
    os._exit(1)
assert os.wait()[1] == 0
print("done")
