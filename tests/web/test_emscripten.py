"""C and C++ programs built with Emscripten, on Chromium's WebGPU. emscripten/checks.cpp prints what is judged here."""

import fcntl
import subprocess

import numpy as np
import pytest

pytestmark = pytest.mark.slow

RUN = """async (address, check, hasDevice) => {
    const lines = [];
    const options = { arguments: [check], print: (line) => lines.push(line) };
    const finished = new Promise((end, fail) => {
        options.finished = end;
        onunhandledrejection = ({ reason }) => fail(reason);
    });
    const gpu = hasDevice && (await (await navigator.gpu.requestAdapter()).requestDevice());
    if (gpu) {
        const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
        Object.assign(options, { preinitializedWebGPUDevice: gpu, buffer: gpu.createBuffer({ size: 16, usage }) });
        gpu.queue.writeBuffer(options.buffer, 0, Int32Array.of(5, 6, 7, 8));
    }
    const module = await (await import(address)).default(options);
    await finished;
    if (!module.result) return lines;
    const copy = gpu.createBuffer({ size: 16, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = gpu.createCommandEncoder();
    encoder.copyBufferToBuffer(module.result, 0, copy, 0, 16);
    gpu.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    return [...lines, new Int32Array(copy.getMappedRange()).join(" ")];
}"""


@pytest.fixture(scope="module")
def built(root, build_dir, absent):
    if not (root / ".venv/conda/emscripten").exists():
        absent("Emscripten is not installed")
    folder = build_dir / "emscripten"
    options = ["-G", "Ninja", f"-DWEFT_EXECUTABLE={build_dir}/bin/weft"]
    with (build_dir / "emscripten.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The tests' workers share the folder.
        for words in (
            ["emcmake", "cmake", "-S", root / "tests/web/emscripten", "-B", folder, *options],
            ["cmake", "--build", folder],
        ):
            done = subprocess.run(
                [root / "scripts/with-emscripten", *words], capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return folder


@pytest.fixture
def check(built, page, site):
    return lambda mode, name, has_device=False: page.evaluate(RUN, site(built / f"{mode}.js"), name, has_device)


def numbers(lines):
    return [[float(word) for word in line.split()] for line in lines]


@pytest.mark.parametrize("mode", ["JSPI", "ASYNCIFY"])
def test_runs_scalars_scratch_and_fences(check, mode):
    frequencies = [2 if i % 256 < 44 else 1 for i in range(300)]
    assert numbers(check(mode, "runs")) == [frequencies, [-5, 60000, -7, 0.5, 1], [0], [1], list(range(69, -1, -1))]


def test_strided_and_overlapping_views(check):
    image = np.arange(35).reshape(5, 7)
    image[1:4, 1:6] = 255 - image[1:4, 5:0:-1]
    assert numbers(check("JSPI", "views")) == [list(image.ravel()), [*image[1, :6], 91], [3, 598003, 1197003]]


def test_failures_have_messages(check):
    shape, handle, lost = check("JSPI", "refusals", has_device=True)
    assert shape.startswith("invalid argument") and "axis 0 of 'dst' has extent 5" in shape
    assert "weftAddBuffer" in handle
    assert lost.startswith("device error") and "lost" in lost


def test_a_program_that_never_waits_needs_no_suspending(check):
    waiting, result = check("ASYNCIFY_0", "shares", has_device=True)
    assert "-sJSPI or -sASYNCIFY" in waiting
    assert result == "8 7 6 5"


def test_example_draws(built, page, site):
    page.visit(site(built / "example/index.html"))
    reds = page.evaluate("""async () => {
        while (!/^Frame [1-9]/.test(document.getElementById("status").textContent))
            await new Promise((end) => setTimeout(end, 20));
        const { data } = document.querySelector("canvas").getContext("2d").getImageData(128, 128, 128, 1);
        return [...data].filter((_, i) => i % 4 === 0);
    }""")
    # Along a radius the red channel is a sine of known wavelength and any phase.
    waves = np.stack([np.sin(np.arange(128) / 8), np.cos(np.arange(128) / 8)], axis=1)
    weights = np.linalg.lstsq(waves, np.array(reds) - 127.0)[0]
    assert abs(np.hypot(*weights) - 127.5) < 1
    assert np.abs(waves @ weights + 127 - reds).max() < 1.5
