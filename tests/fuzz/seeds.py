"""Where each target starts: Weft's own files, and files that its own tools make."""

import contextlib
import io
import re
import struct
import subprocess
import tempfile
import warnings
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from differential.statements import random_statements
from ethosu import containers
from ethosu.containers import SIMULATED, U85, ptd
from ethosu.test_executorch import FORMS, delay, mixed
from ethosu_sim.cpu_operators import cpu_cases
from ethosu_sim.operators import Sketch, cases
from ethosu_sim.u85_operators import u85_cases
from onnx_model import Graph
from safetensors_file import safetensors

ROOT = Path(__file__).parents[2]
LARGEST = 24_000  # Bytes. Longer seeds slow the search and teach it no more.


def output_of(weft, *words):
    """What a command writes to `-o`."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([weft, *words, "-o", Path(folder, "out")], check=True, capture_output=True)
        return Path(folder, "out").read_bytes()


@cache
def compiled_models():
    """One-operator models after Vela, each with the number that commands.cpp gives its NPU."""
    from ethosu.vela import vela

    models = []
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        jobs = [(case, SIMULATED) for case in cases()] + [(case, U85) for case in u85_cases()]
        for number, ((name, types, build), targets) in enumerate(jobs):
            sketch, target = Sketch(name, types[number % len(types)]), targets[number % len(targets)]
            Path(folder, "model.tflite").write_bytes(sketch.finish(build(sketch)))
            vela.main([f"{folder}/model.tflite", "--accelerator-config", target, "--output-dir", folder])
            models.append((SIMULATED.index(target), Path(folder, "model_vela.tflite").read_bytes()))
    return models


def source(_weft):
    for folder in ("examples", "std", "tests", "web"):
        for path in sorted((ROOT / folder).rglob("*.weft")):
            yield from path.read_bytes().split(b"// ---\n")
    yield from (random_statements(Random(seed)).source().encode() for seed in range(40))
    for page in sorted((ROOT / "docs").glob("*.md")):
        yield from re.findall(rb"^```(?:weft)?\n(.*?)^```", page.read_bytes(), re.DOTALL | re.MULTILINE)
    yield 'import "library.weft";\r\npipeline p(a: f32[N]) -> (b: f32[N]) { b[é] = twice(a[é]); }'.encode("utf-16")


def ir(weft):
    yield from (path.read_bytes() for path in sorted((ROOT / "tests").rglob("*.ir")))
    for name in ("blur", "histogram", "total", "nbody"):
        for target in ("cpu", "cuda"):
            command = [weft, "emit", "ir", ROOT / f"examples/workloads/{name}.weft", "--target", target]
            yield from re.findall(rb"^kernel.*?^}\n", subprocess.check_output(command), re.DOTALL | re.MULTILINE)


def bundle(weft):
    for name in ("blur", "equalize", "histogram", "total", "transpose"):
        for flags in (["interp"], ["vulkan:core"], ["cuda:sm_80", "--shape", "N=32,H=32,W=32"], ["wasm", "--regions"]):
            with contextlib.suppress(subprocess.CalledProcessError):  # Not every program has each of these.
                yield output_of(weft, "build", ROOT / f"examples/workloads/{name}.weft", "--target", *flags)
    with tempfile.NamedTemporaryFile() as file:
        for contents in (FORMS["inline"], mixed(), delay(bytes(range(16))), compiled_models()[0][1]):
            Path(file.name).write_bytes(contents)
            yield output_of(weft, "import", file.name)


def npy(_weft):
    for number, dtype in enumerate(("?", "u1", "<i2", ">u4", "<i8", "<f2", ">f4", "<f8", "c8", "U2")):
        array = np.arange(24).reshape((24,) if number % 4 == 0 else (2, 3, 4)).astype(dtype, order="CF"[number % 2])
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
        yield file.getvalue()


def model(_weft):
    yield from (*FORMS.values(), mixed(), delay(bytes(range(16))))
    yield ptd({"weights": bytes(16), "more": b"x"})
    yield from (contents for _, contents in compiled_models()[::6])


def stream(_weft):
    yield from (form for form in FORMS.values() if form.startswith(b"vela"))
    yield containers.stream(persistent_size=struct.pack("<I", 16), persistent_init=bytes(16), external=["weight_data"])


def commands(_weft):
    for npu, contents in compiled_models():
        flat = schema.ModelT.InitFromPackedBuf(contents)
        graph = flat.subgraphs[0]
        buffers = [flat.buffers[graph.tensors[index].buffer].data for index in graph.operators[0].inputs[:2]]
        payload, constants = (b"" if data is None else data.tobytes() for data in buffers)
        yield struct.pack("<I", npu | len(payload[32:]) << 8) + payload[32:] + constants


def estimate(_weft):
    from ethosu.vela import vela

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        name, types, build = next(cases())
        sketch = Sketch(name, types[0])
        Path(folder, "model.tflite").write_bytes(sketch.finish(build(sketch)))
        vela.main([f"{folder}/model.tflite", "--enable-debug-db", "--output-dir", folder])
        reports = [next(Path(folder).glob(pattern)).read_bytes() for pattern in ("*.csv", "*.xml")]
    return [b"\0".join(reports), b"System\tShared_Sram\t500000000\nConv2D [1, 2, 3]\t456"]


def weights(_weft):
    from ethosu import mlw_codec

    random = np.random.default_rng(0)
    for spread in (1, 3, 20, 255):
        for share in (0.05, 0.5, 1):
            values = random.integers(-spread, spread + 1, 300) * (random.random(300) < share)
            yield bytes(mlw_codec.encode(values.tolist()))


def network(_weft):
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        by_operator = {case.model.graph.node[0].op_type: case for case in node.collect_testcases(None)[::-1]}
    yield from (case.model.SerializeToString() for case in by_operator.values())
    g = Graph()
    x = g.Slice(g.Pad(g.input("x", ["n", 2, 5]), [0, 0, 1, 0, 0, 2]), [1], [-1], [2], [2])
    x = g.Reshape(g.Resize(g.Tile(x, [1, 2, 1]), "", np.float32([1, 1, 2])), g.Concat(g.Shape(x, end=1), [-1], axis=0))
    yield g.finish(y=g.ReduceMean(g.Unsqueeze(g.Expand(x, [3, 1, 1]), [0]), [1])).SerializeToString()
    for name, types, build in (*cases(), *cpu_cases()):
        m = Sketch(name, types[-1])
        yield m.finish(build(m))
    yield bytes(flexbuffers.Dumps({"by": 2, "gain": 0.5}))
    yield safetensors(a=np.zeros((2, 3), np.float32), b=np.ones(2, np.int8))


MAKERS = {
    maker.__name__: maker for maker in (source, ir, bundle, npy, model, stream, commands, estimate, weights, network)
}


def seeds_for(target, weft):
    return [seed for seed in MAKERS[target](weft) if len(seed) <= LARGEST]
