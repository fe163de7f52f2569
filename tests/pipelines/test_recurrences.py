"""Recurrences along lines, which a GPU's groups move through shared memory and a CPU takes in lanes."""

import re

import numpy as np
import pytest

from pipelines.samples import integers, main

SWEEPS = main(
    "(a: u32[H, W], b: u8[H, W]) -> (dst: u32[H, W])",
    "dst[y, x] = a[y, x]",
    "dst[y, x] += dst[y - 1, x] * 3 for y in 1..H",
    "dst[y, x] ^= dst[y + 2, x] + dst[y + 1, x] * u32(b[y, x]) for y in rev(5..H - 2)",
    "dst[y, x] = dst[y, x - 1] * 5 + dst[y, x + 1] + u32(x + y) for x in 1..W - 1",
    "dst[y, x] -= dst[y, x + 3] / 2 for x in rev(0..W - 3)",
)


@pytest.mark.parametrize("shape", [(300, 520), (133, 259), (3, 2)], ids=str)
def test_four_sweeps(program, shape):
    program.agrees(SWEEPS, {"a": integers(np.uint32, *shape), "b": integers(np.uint8, *shape)})


def test_bytes_in_planes(program):
    source = main(
        "(data: inout u8[P, H, W])",
        "data[p, y, x] = max(data[p, y, x], data[p, y, x - 1] / 2) for x in 1..W",
        "data[p, y, x] += data[p, y - 1, x] for y in 1..H",
    )
    program.agrees(source, {"data": integers(np.uint8, 2, 131, 141)}, ("data",))


@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3", ""])
@pytest.mark.parametrize("name", ["u8", "u16", "u32", "u64"])
def test_rows_side_by_side(weft, name, level):
    """Each run takes the results of the one before from registers."""
    source = main(
        f"(dst: inout {name}[H, W])",
        "dst[y, x] += dst[y, x - 1] * 3 + dst[y, x - 2] for x in 2..W",
        "dst[y, x] ^= dst[y, x + 19] + dst[y, x + 1] for x in rev(0..W - 19)",
        "dst[y, x] += select(x > 0, dst[y, max(x - 1, 0)] * 5, 1) for x in 0..W",
    )
    before = integers(np.dtype(f"uint{name[1:]}"), 70, 131)
    results = []
    for device in ("interp", "cpu"):
        array = weft.write("dst.npy", before)
        weft("run", weft.write("p.weft", source), f"dst={array}", "--device", device, env={"WEFT_CPU_LEVEL": level})
        results.append(np.load(weft.folder / array))
    assert not np.array_equal(results[0], before)
    np.testing.assert_array_equal(*results)


def test_a_sum_of_the_step_before(program):
    """Were the steps of a run put into each other's sums, the code would double with each."""
    source = main(
        "(dst: inout u8[H, W], R: i32)",
        "dst[y, x] += dst[y, x - 1] * 3 + sum(dst[y, x - 1] * u8(k) for k in 0..R) for x in 1..W",
    )
    program.agrees(source, {"dst": integers(np.uint8, 64, 96), "R": 4})


@pytest.mark.parametrize("loops", ["team(2) run(3)", "team(64) tile(1 80)", "team(1024) run(64) tile()"])
def test_a_written_team(bench, loops):
    inputs = {"a": integers(np.uint32, 70, 90), "b": integers(np.uint8, 70, 90)}
    expected = bench.run("interp", SWEEPS, inputs, ["dst"])["dst"]
    actual = bench.run("lowered cuda", SWEEPS, inputs, ["dst"], schedule=f"compute dst#3 {loops}")["dst"]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("step", "teams"), [("dst[y, x - 1] * 3", 1), ("a[y, dst[y, x - 1] % 8]", 0)])
def test_only_arithmetic_may_wait_for_an_earlier_step(weft, step, teams):
    source = main("(a: i32[H, W]) -> (dst: i32[H, W])", "dst[y, x] = a[y, x]", f"dst[y, x] ^= {step} for x in 1..W")
    schedule = weft("emit", "schedule", weft.write("walk.weft", source), "--target", "cuda", "--shape", "H=900,W=900")
    assert len(re.findall(r"team\(", schedule.stdout)) == teams
