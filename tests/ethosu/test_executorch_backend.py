"""libweft_executorch, inside the ExecuTorch of the pinned wheel."""

import fcntl
import importlib.metadata
import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ethosu.containers import STOP, U65_256, Program, cop1, cop2, dma, ports, ptd, pte, stream
from ethosu.test_executorch import COPY, FORMS, KEY, VALUES

pytestmark = pytest.mark.slow
DATA = Path(os.environ.get("WEFT_TEST_DATA", "")).resolve()


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return done.stdout


@pytest.fixture(scope="session")
def wheel(absent):
    try:
        return importlib.metadata.distribution("executorch").locate_file("executorch")
    except importlib.metadata.PackageNotFoundError:
        return absent("no ExecuTorch")


@pytest.fixture(scope="session")
def built(root, build_dir, wheel):
    folder = build_dir / "executorch"
    with (build_dir / "executorch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The tests' workers share the folder.
        source = root / "tests/ethosu/executorch_runner"
        call("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DWEFT_EXECUTORCH_DIR={wheel}")
        call("cmake", "--build", folder)
    return folder


class Runner:
    def __init__(self, program, weft):
        self.program, self.weft = program, weft

    def start(self, model, runs, flags):
        """Each of `runs` is "reset", or a list of inputs."""
        lines = [run if run == "reset" else " ".join(x.tobytes().hex() for x in run) for run in runs]
        path = self.weft.write("model.pte", model) if isinstance(model, bytes) else model
        words = [self.program, path, *(f"{name}={value}" for name, value in flags.items())]
        options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 300}
        return subprocess.run(words, input="\n".join(lines), cwd=self.weft.folder, check=False, **options)

    def __call__(self, model, *runs, **flags):
        """The bytes of each run's first output."""
        done = self.start(model, runs, flags)
        assert done.returncode == 0, done.stderr
        self.log = done.stderr
        return [bytes.fromhex(line.split()[0]) for line in done.stdout.splitlines()]

    def refuses(self, model, values=VALUES, **flags):
        done = self.start(model, [[values]], flags)
        assert done.returncode == 1, done.stderr
        return done.stderr


@pytest.fixture
def runner(built, weft):
    return Runner(built / "runner", weft)


@pytest.mark.parametrize("form", [name for name in FORMS if name != "bundled"])
def test_every_form_runs(runner, form):
    model = pte(FORMS[form]) if FORMS[form].startswith(b"vela") else FORMS[form]
    assert runner(model, [VALUES], [-VALUES]) == [VALUES.tobytes(), (-VALUES).tobytes()]


def stream_of(compiled):
    """What ExecuTorch's exporter makes of Vela's raw output."""

    def side(name):
        fields = (compiled[f"{name}_{field}"].tolist() for field in ("shape", "elem_size", "offset", "region"))
        return ports(*zip(*fields, strict=True))

    blocks = {name: compiled[name].tobytes() for name in ("cmd_data", "weight_data")}
    size = struct.pack("<I", compiled["scratch_shape"][0])
    return stream(**blocks, scratch_size=size, inputs=side("input"), outputs=side("output"))


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_a_network_is_exact(runner, weft, target):
    operators, oracle = pytest.importorskip("ethosu_sim.operators"), pytest.importorskip("tflite_model")
    m = operators.Sketch("network", "int8")
    y = operators.network(m)
    source, values = weft.folder / weft.write("net.tflite", m.finish(y)), m.sample(m.inputs[0])
    flags = ["--accelerator-config", target, "--output-format", "raw", "--output-dir", str(weft.folder)]
    pytest.importorskip("ethosu.vela.vela").main([str(source), *flags])
    model = pte(stream_of(np.load(weft.folder / "net_vela.npz")), (values.shape, "int8"), (y.shape, "int8"))
    assert runner(model, [values]) == [oracle.reference(source.read_bytes(), [values])[0].tobytes()]


def test_two_delegates_run_between_executorchs_own_kernels(runner):
    p = Program()
    x, first, second, third, y = (p.tensor((2, 3), dtype) for dtype in ("float32", "int8", "int8", "int8", "float32"))
    p.delegate(stream(), p.convert("quantize", x, first, 0.5, 3), second)
    p.delegate(stream(cmd_data=cop2(dma((1, 3), (1, 128), 3) + dma((1, 0), (1, 131), 3) + STOP)), second, third)
    p.convert("dequantize", third, y, 0.25, 3)
    values = np.float32([[1, -2, 3], [40, 0.5, 0]])
    assert runner(p.method([x], [y]).finish(), [values]) == [(values[::-1] / 2).tobytes()]


@pytest.mark.parametrize("start", [None, b"abcdef" + bytes(10)])
def test_state_lasts_until_it_is_reset(runner, start):
    """The stream gives back the input of the run before."""
    commands = cop1(dma((5, 0), (1, 128), 6) + dma((1, 0), (5, 0), 6) + STOP)
    model = pte(stream(cmd_data=commands, persistent_size=struct.pack("<I", 16), persistent_init=start))
    first = (start or bytes(16))[:6]
    outputs = runner(model, [VALUES], [-VALUES], "reset", [VALUES], [VALUES])
    assert outputs == [first, VALUES.tobytes(), first, VALUES.tobytes()]


def test_external_blocks_come_from_a_data_file(runner, weft):
    model = pte(stream(cmd_data=KEY.encode(), external=["cmd_data"]))
    assert f"'cmd_data' is kept elsewhere, under the key {KEY}" in runner.refuses(model)
    assert runner(model, [VALUES], data=weft.write("blocks.ptd", ptd({KEY: cop1(COPY)}))) == [VALUES.tobytes()]


def test_hooks_events_and_compile_specs(runner, weft):
    runner(pte(stream()), [VALUES], [VALUES], driver="specs", trace="trace.etdp")
    assert "output_format=vela<><>" in runner.log
    trace = (weft.folder / "trace.etdp").read_bytes()
    names = (
        "init()",
        "execute()",
        "execute()handles.input.memcpy()",
        "execute()NPU",
        "execute()handles.output.memcpy()",
    )
    assert [trace.count(f"EthosUBackend::{name}\0".encode()) for name in names] == [1, 2, 2, 2, 2]


def test_scratch_is_temporary_and_fast_scratch_may_be_the_programs(runner):
    model = pte(stream(cmd_data=cop1(dma((1, 0), (2, 1000), 6) + dma((2, 1000), (1, 128), 6) + STOP, U65_256)))
    assert len(runner(model, [VALUES], [VALUES], temp=192 + 1024)) == 2
    message = runner.refuses(model, temp=192 + 1023)
    assert all(part in message for part in ("lacks 1216 bytes for the scratch", "MemoryAllocationFailed", ">"))
    assert runner(model, [VALUES], temp=192, fast=1006) == [VALUES.tobytes()]
    assert "the fast scratch takes 1006 bytes, but the device was given 1005" in runner.refuses(model, fast=1005)


def test_refusals_are_logged_and_have_executorchs_codes(runner):
    def check(message, code, *words, **flags):
        log = runner.refuses(*words, **flags)
        assert message in log
        assert f"error Error::{code}" in log

    check("lacks the block 'weight_data'", "InvalidProgram", pte(stream(weight_data=None)))
    check("input 0 cannot lie at bytes 251 to 257", "InvalidProgram", pte(stream(inputs=ports(((2, 3), 1, 251)))))
    check("given 2 tensors, but has 0 inputs", "InvalidProgram", pte(stream(inputs=ports())))
    beyond = stream(cmd_data=cop1(dma((5, 11), (1, 0), 6) + STOP), persistent_size=struct.pack("<I", 16))
    check("bytes 11 to 17 of the persistent region, which has 16", "InvalidProgram", pte(beyond))
    check("input 0 has 6 elements of i8, but the NPU has 4 of 1 bytes", "InvalidArgument", pte(stream((2, 2))))
    floats = pte(stream(size=4), ((2, 3), "float32"))
    check("input 0 must be an array of integers", "InvalidArgument", floats, VALUES.astype(np.float32))
    check("this NPU is ethos-u85-256", "DelegateInvalidCompatibility", pte(stream()), npu="ethos-u85-256")


def test_it_is_unavailable_on_a_driver_with_no_npu(runner, listed_devices):
    if not listed_devices["ethosu"].startswith("unavailable"):
        pytest.skip("this machine has an NPU")
    assert "no /dev/accel node is an Ethos-U" in runner.refuses(pte(stream()), driver="linux")


def test_it_asks_for_no_heap(built):
    for name in ("executorch", "ethosu"):
        wanted = call("nm", "--dynamic", "--undefined-only", "--demangle", built / f"weft/lib/libweft_{name}.so")
        assert "weft_error_set" in wanted
        assert not re.search(r"\b(operator new|malloc|calloc|realloc|aligned_alloc|posix_memalign)\b", wanted)


def test_it_compiles_for_cortex_m(root, wheel, tmp_path):
    flags = [f"-DWEFT_EXECUTORCH_DIR={wheel}", "--toolchain", root / "cmake/cortex-m55.cmake", "-G", "Ninja"]
    call("cmake", "-S", root, "-B", tmp_path, *flags)
    call("cmake", "--build", tmp_path, "--target", "src/executorch/CMakeFiles/weft_executorch.dir/backend.cpp.obj")
    wanted = call("arm-none-eabi-nm", "--undefined-only", next(tmp_path.rglob("backend.cpp.obj")))
    assert re.findall(r"weft_ethosu_\w+_driver", wanted) == ["weft_ethosu_cortex_m_driver"]


@pytest.mark.skipif("WEFT_TEST_DATA" not in os.environ, reason="WEFT_TEST_DATA is not set")
@pytest.mark.parametrize("pattern", ["pte_arm/*.pte", "pte_himax/add*.pte", "pte_himax/mbv2*.pte"])
def test_public_programs_agree_with_weft_run(runner, importer, pattern):
    path, random = next(DATA.glob(pattern)), np.random.default_rng(0)
    types = {"f32": np.float32, "i32": np.int32, "i8": np.int8}
    inputs = [
        (random.random([int(n) for n in x["shape"]]) * (1 if x["type"] == "f32" else 120)).astype(types[x["type"]])
        for x in importer(path)["parameters"][:-1]
    ]
    assert runner(path, inputs) == [importer.run(*inputs).tobytes()]
