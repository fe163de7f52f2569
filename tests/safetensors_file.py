"""The safetensors format, for tests."""

import json
import struct

import numpy as np


def dtype_of(array):
    return "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"


def safetensors(**arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        header[name] = {
            "dtype": dtype_of(array),
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def arrays_in(contents):
    """Also checks that they leave no gap, as the format's own reader does."""
    start = 8 + struct.unpack_from("<Q", contents)[0]
    items = {name: item for name, item in json.loads(contents[8:start]).items() if name != "__metadata__"}
    spans = sorted(item["data_offsets"] for item in items.values())
    assert [0, *(end for _, end in spans)] == [*(begin for begin, _ in spans), len(contents) - start]
    return {
        name: np.frombuffer(
            contents[start + item["data_offsets"][0] : start + item["data_offsets"][1]],
            f"{item['dtype'][0].lower()}{int(item['dtype'][1:]) // 8}",
        ).reshape(item["shape"])
        for name, item in items.items()
    }


DENSE = """
const W: f32[{outputs}, 40] = load("weights.safetensors", "dense.weight");
const B: i8[{outputs}] = load("weights.safetensors", "dense.bias");

pipeline dense(x: f32[M, K], w: f32[N, K], b: i8[N]) -> (dst: f32[M, N]) {{
    total[i, j] = sum(x[i, k] * w[j, k] for k in 0..K);
    dst[i, j] = total[i, j] + f32(b[j]) + f32(b[0]);
}}
pipeline main(x: f32[M, 40]) -> (dst: f32[M, {outputs}]) {{ dst = dense(x, W, B); }}
"""


def write_dense(weft, outputs=125, seed=0):
    """Saves a layer of whole numbers as dense.weft, and returns what it computes."""
    random = np.random.default_rng(seed)
    w, b = random.integers(-9, 9, (outputs, 40)).astype(np.float32), random.integers(-99, 99, outputs, np.int8)
    weft.write("weights.safetensors", safetensors(**{"dense.bias": b, "dense.weight": w}))
    weft.write("dense.weft", DENSE.format(outputs=outputs))
    return lambda x: x @ w.T + b + b[0]


def whole_numbers(rows):
    return np.random.default_rng(1).integers(-9, 9, (rows, 40)).astype(np.float32)
