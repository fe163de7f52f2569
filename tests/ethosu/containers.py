"""Writes command streams, and the files that ExecuTorch keeps them in, with no compiler."""

import math
import platform
import struct

import flatbuffers
import numpy as np

U55_128, U65_256, U85_256 = (0x1807, 0x10066001), (0x10003008, 0x10066001), (0x20000118, 0x20007000)
STOP = struct.pack("<2H", 0, 0xFFFF)
U55_AND_U65 = ("ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256", "ethos-u65-256", "ethos-u65-512")
U85 = tuple(f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048))
SIMULATED = U55_AND_U65 + U85
LEVEL = "aarch64" if platform.machine() == "aarch64" else "x86-64-v2"  # One that this processor has.
SCALAR_TYPES = {"uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float32": 6, "bool": 11}


def command(code, value):
    return struct.pack("<2HI", code, 0, value) if code & 0x4000 else struct.pack("<2H", code, value)


def dma(source, destination, size):
    """Each end is a region and an offset."""
    settings = {0x130: source[0], 0x4030: source[1], 0x131: destination[0], 0x4031: destination[1], 0x4032: size}
    return b"".join(command(*setting) for setting in settings.items()) + command(0x10, 0)


def cop1(commands, npu=U55_128):
    return b"COP1" + struct.pack("<6I2H", 0x100001, *npu, 5, 5, 5, 2, len(commands) // 4) + commands


def cop2(commands, npu=U55_128):
    metadata = b"VEUM" + struct.pack("<2H4IQ", 1, 0, 20, *npu, 3, 0) + b"\xff" * 4
    entry = struct.pack("<I", len(metadata)) + metadata + commands
    return b"COP2" + struct.pack("<2HQ2I", 1, 0, 8 + len(entry), 1, len(entry)) + entry


def ports(*tensors, rank=6):
    """Each is a shape, an element's size, an offset, and perhaps a region."""
    words = [len(tensors)]
    for shape, size, offset, *region in tensors:
        words += [*[1] * (rank - len(shape)), *shape, size, offset, *(region or [1])]
    return struct.pack(f"<{len(words)}i", *words)


def block(name, data, external=False):
    return struct.pack("<16sIB11x", name.encode(), len(data), external) + data + bytes(-len(data) % 16)


def stream(shape=(2, 3), size=1, rank=6, external=(), **changes):
    """A vela_bin_stream that copies its input to its output. A change of None drops a block."""
    blocks = {
        "vela_bin_stream": b"",
        "cmd_data": cop1(dma((1, 0), (1, 128), int(np.prod(shape)) * size) + STOP),
        "weight_data": b"\0",
        "scratch_size": struct.pack("<I", 256),
        "inputs": ports((shape, size, 0), rank=rank),
        "outputs": ports((shape, size, 128), rank=rank),
    } | changes
    blocks.setdefault("vela_end_stream", b"")
    return b"".join(block(name, data, name in external) for name, data in blocks.items() if data is not None)


def flatbuffer(root, identifier):
    """A dict is a table by field number, a list holds tables, and a NumPy value keeps its type."""
    builder = flatbuffers.Builder()

    def add(value):
        if isinstance(value, str | bytes):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            offsets = [add(item) for item in value]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        offsets = {field: add(item) for field, item in value.items() if not isinstance(item, np.generic)}
        builder.StartObject(max(value, default=0) + 1)
        for field, item in value.items():
            if field in offsets:
                builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
            else:
                getattr(builder, f"Prepend{item.dtype.name.title()}Slot")(field, item.item(), 0)
        return builder.EndObject()

    builder.Finish(add(root), identifier)
    return bytes(builder.Output())


def segment_table(segments):
    starts = np.cumsum([0, *map(len, segments)], dtype=np.uint64)
    return [{0: start, 1: np.uint64(len(data))} for start, data in zip(starts, segments, strict=False)]


def named(keys, first=0):
    return [{0: key, 1: np.uint32(first + i)} for i, key in enumerate(keys)]


def with_segments(flat, magic, fields, segments):
    """`fields` makes the extended header's numbers, given where the segments start."""
    header = struct.pack(f"<4sI{len(fields(0))}Q", magic, 8 + 8 * len(fields(0)), *fields(len(flat) + 48)).ljust(
        48, b"\0"
    )
    return (
        struct.pack("<I", struct.unpack_from("<I", flat)[0] + 48) + flat[4:8] + header + flat[8:] + b"".join(segments)
    )


def ptd(data):
    flat = flatbuffer({1: segment_table(data.values()), 2: named(data)}, b"FT01")
    return with_segments(
        flat, b"FH01", lambda start: (56, len(flat), start, sum(map(len, data.values()))), data.values()
    )


class Program:
    """A .pte under construction, a method at a time."""

    def __init__(self, in_segments=False):
        self.in_segments, self.plans, self.data = in_segments, [], []
        self.constants = []
        self.values, self.steps, self.operators, self.delegates = [], [], [], []
        self.planned_bytes = 0

    def value(self, value):
        """Adds None, a bool, a number, a text, a list of integers or floats, or a tuple of tensors."""
        if value is None:
            tag, contents = 1, {}
        elif isinstance(value, tuple):
            tag, contents = 10, {0: np.array(value, np.int32)}
        elif isinstance(value, list) and isinstance(value[0], float):
            tag, contents = 8, {0: np.array(value)}
        elif isinstance(value, list):
            tag, contents = 7, {0: np.array([self.value(item) for item in value], np.int64)}
        else:
            tag, kind = {int: (2, np.int64), bool: (3, np.uint8), float: (4, np.float64), str: (6, str)}[type(value)]
            contents = {0: kind(value)}
        self.values.append({0: np.uint8(tag), 1: contents})
        return len(self.values) - 1

    def tensor(self, shape, dtype, order=None, dynamic=False):
        order = np.array(order or range(len(shape)), np.uint8)
        contents = {0: np.int8(SCALAR_TYPES[dtype]), 2: np.array(shape, np.int32), 3: order, 8: np.int8(dynamic)}
        contents[6] = {0: np.uint32(1), 1: np.uint32(self.planned_bytes % 2**32)}  # Its place in the planned memory.
        self.planned_bytes += -(-abs(math.prod(shape)) * np.dtype(dtype).itemsize // 16) * 16
        self.values.append({0: np.uint8(5), 1: contents})
        return len(self.values) - 1

    def constant(self, array):
        index = self.tensor(array.shape, array.dtype.name)
        self.values[index][1][5] = np.uint32(len(self.constants) + 1)
        del self.values[index][1][6]  # It has no place in planned memory.
        self.constants.append(array.tobytes())
        return index

    def call(self, tag, callees, callee, arguments):
        self.steps.append({0: np.uint8(tag), 1: {0: np.int32(len(callees)), 1: np.array(arguments, np.int32)}})
        callees.append(callee)
        return arguments[-1]

    def kernel(self, name, *arguments):
        return self.call(1, self.operators, {0: name, 1: "out"}, arguments)

    def convert(self, function, source, result, scale, zero_point, limits=(-128, 127)):
        numbers = [self.value(number) for number in (scale, zero_point, *limits, 1)]
        if function == "dequantize":  # Its `out_dtype` is None.
            numbers.append(len(self.values))
            self.values.append({0: np.uint8(1), 1: {}})
        return self.kernel(f"quantized_decomposed::{function}_per_tensor", source, *numbers, result, result)

    def delegate(self, blob, *arguments, name="EthosUBackend"):
        place = {0: np.int8(self.in_segments), 1: np.uint32(len(self.data))}
        self.data.append(blob)
        return self.call(2, self.delegates, {0: name, 1: place, 2: [{0: "output_format", 1: b"vela"}]}, arguments)

    def method(self, inputs, outputs, name="forward"):
        lists = {3: np.array(inputs, np.int32), 4: np.array(outputs, np.int32), 8: np.int64([0, self.planned_bytes])}
        self.plans.append({0: name, 2: self.values, 5: [{2: self.steps}], 6: self.operators, 7: self.delegates} | lists)
        self.values, self.steps, self.operators, self.delegates = [], [], [], []
        return self

    def finish(self, named_data=None):
        named_data = named_data or {}
        segments = (self.data if self.in_segments else []) + list(named_data.values())
        names = named(named_data, len(segments) - len(named_data))
        starts = np.cumsum([0, 0, *map(len, self.constants)], dtype=np.uint64)
        segments += [b"".join(self.constants)] if self.constants else []
        root = {1: self.plans, 3: [{0: blob} for blob in self.data if not self.in_segments], 4: segment_table(segments)}
        root[5] = {0: np.uint32(max(len(segments) - 1, 0)), 1: starts[: len(self.constants) + 1]}
        flat = flatbuffer(root | {7: names}, b"ET12")
        return with_segments(flat, b"eh00", lambda start: (start, start), segments) if segments else flat


def pte(blob, source=((2, 3), "int8"), result=None, name="EthosUBackend", named_data=None, **options):
    """A program of one delegate. `source` and `result` are the arguments of `Program.tensor`."""
    program = Program(**options)
    x, y = program.tensor(*source), program.tensor(*(result or source))
    program.delegate(blob, x, y, name=name)
    return program.method([x], [y]).finish(named_data)
