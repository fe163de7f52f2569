"""Scans that are cut into parts, which look back at each other."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipelines.samples import integers, main

CPU_PART = 32768
IN_PLACE = main("(data: inout f32[N])", "data[i] += data[i - 1] for i in 1..N")


def running_sum(element):
    return main(f"(a: {element}[N]) -> (dst: {element}[N])", "dst[i] = a[i]", "dst[i] += dst[i - 1] for i in 1..N")


def floats(length):
    return np.random.default_rng(length).random(length, np.float32)


def test_integers(program):
    a = integers(np.int32, 9 * CPU_PART + 77)
    program.gives(running_sum("i32"), {"a": a}, dst=a.cumsum(dtype=np.int32))


def test_floats(program):
    a = np.floor(floats(9 * CPU_PART + 77) * 4)  # Every sum is exact.
    program.gives(running_sum("f32"), {"a": a}, dst=a.cumsum())


def test_gpu_floats_in_several_batches(bench):
    a = np.floor(floats(1_600_000) * 4)
    assert_array_equal(bench.run("lowered cuda", running_sum("f32"), {"a": a}, ("dst",))["dst"], a.cumsum())


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_floats_are_the_same_at_every_run(weft, require_device, name):
    a = floats(5_000_000)
    results = [
        weft.compute(running_sum("f32"), {"a": a}, device=require_device(name), flags=("--threads", threads))["dst"]
        for threads in (1, 2, 3, 16, 64)
    ]
    assert_allclose(results[0], a.cumsum(dtype=np.float64), rtol=1e-5)
    for result in results[1:]:
        assert_array_equal(result, results[0])


def test_no_worker_waits_for_a_late_one(weft, root, build_dir):
    source, libraries = Path(__file__).with_name("late_worker.cpp"), build_dir / "lib"
    flags = ["-std=c++20", f"-I{root / 'include'}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lweft_runtime"]
    subprocess.run(["c++", source, "-o", "late_worker", *flags], cwd=weft.folder, check=True)
    weft("build", weft.write("p.weft", IN_PLACE), "-o", "p.wfb")
    data = floats(20 * CPU_PART + 5)

    def scan(threads, stall):
        command = ["./late_worker", "p.wfb", str(threads), str(stall)]
        done = subprocess.run(command, cwd=weft.folder, input=data.tobytes(), stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout, np.float32)

    alone = scan(1, -1)
    assert_allclose(alone, data.cumsum(dtype=np.float64), rtol=1e-5)
    for threads, part in [(2, 0), (2, 1), (3, 7), (8, 2)]:
        assert_array_equal(scan(threads, part * CPU_PART + CPU_PART // 2), alone)
