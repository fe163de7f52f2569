"""What a GPU's tile does for whole rows: statistics that it keeps and stores, small teams, and stages in one loop."""

import re

import numpy as np
import pytest

from pipelines.tensors import normal, whole_numbers

RUNNERS = ["lowered cuda", "vulkan", "cuda"]

CENTRED = """pipeline main(x: f32[B, N]) -> (dst: f32[B, N], columns: f32[N]) {
    total[b] = sum(x[b, i] for i in 0..N);
    mean[b] = total[b] / 256.0;
    dst[b, i] = x[b, i] - mean[b];
    columns[i] = sum(x[b, i] * mean[b] for b in 0..B);
}"""

SPARSE = """pipeline main(starts: i32[N], values: f32[Z]) -> (dst: f32[N - 1]) {
    dst[i] = sum(values[k] for k in clamp(starts[i], 0, Z)..clamp(starts[i + 1], 0, Z));
}"""

GROUPED = """pipeline main(q: f32[8, 128], k: f32[2, S, 128]) -> (dst: f32[8, S]) {
    dst[h, j] = sum(q[h, d] * k[h / 4, j, d] for d in 0..128);
}"""

BUTTERFLIES = """pipeline main(x: f32[B, 64]) -> (dst: f32[B, 64]) {
    (re[0][b, i], im[0][b, i]) = (x[b, i], x[b, 63 - i]);
    const for s in 0..3 {
        re[s + 1][b, i] = re[s][b, i] + im[s][b, 63 - i];
        im[s + 1][b, i] = re[s][b, i] - im[s][b, 63 - i];
    }
    dst[b, i] = re[3][b, i] * im[3][b, 63 - i];
}"""
KEPT = "compute dst tile(b 2, i 64) { keep re[1] keep im[1] keep re[2] keep im[2] keep re[3] keep im[3] }"


@pytest.fixture(params=RUNNERS)
def run(request, bench, require_device):
    if not request.param.startswith("lowered"):
        require_device(request.param)
    return lambda source, inputs, *outputs, **more: bench.run(request.param, source, inputs, outputs, **more)


def schedule_of(weft, source, shape):
    return weft("emit", "schedule", weft.write("program.weft", source), "--target", "cuda", "--shape", shape).stdout


def test_a_statistic_is_kept_and_stored(weft, run):
    x = whole_numbers(np.float32, 9, 259)
    found, mean = run(CENTRED, {"x": x}, "dst", "columns"), x.sum(1, keepdims=True) / 256
    np.testing.assert_array_equal(found["dst"], x - mean)
    np.testing.assert_array_equal(found["columns"], (x * mean).sum(0))
    assert re.search(r"with mean\.running\s+keep total", schedule_of(weft, CENTRED, "B=8192,N=1024"))


def test_sparse_rows_get_small_teams(weft, run):
    starts = np.random.default_rng(0).integers(0, 40, 78).cumsum().astype(np.int32)
    values = whole_numbers(np.float32, int(starts[-1]))
    totals = np.concatenate([[0], values.cumsum()])
    dst = run(SPARSE, {"starts": starts, "values": values}, "dst")["dst"]
    np.testing.assert_array_equal(dst, np.diff(totals[starts]))
    assert "team(4)" in schedule_of(weft, SPARSE, "N=100000,Z=2000000")


def test_small_teams_take_blocks(weft, run):
    q, k = whole_numbers(np.float32, 8, 128), whole_numbers(np.float32, 2, 37, 128)
    schedule = "compute dst tile(h 4, j 16) threads(64) team(8) run(4) block(h 4, j 2)"
    dst = run(GROUPED, {"q": q, "k": k}, "dst", schedule=schedule)["dst"]
    np.testing.assert_array_equal(dst, np.einsum("hd,hjd->hj", q, k.repeat(4, 0)))
    assert "team(16) run(4) block(h 4, j 2)" in schedule_of(weft, GROUPED, "S=100000")


def test_kept_stages_that_read_alike_share_a_loop(weft, run):
    x = normal(np.float32, 5, 64)
    real, imaginary = x, x[:, ::-1]
    for _ in range(3):
        real, imaginary = real + imaginary[:, ::-1], real - imaginary[:, ::-1]
    np.testing.assert_array_equal(run(BUTTERFLIES, {"x": x}, "dst", schedule=KEPT)["dst"], real * imaginary[:, ::-1])
    files = weft.write("program.weft", BUTTERFLIES), "--schedule", weft.write("schedule.txt", KEPT)
    assert weft("emit", "ir", *files, "--target", "cuda", "--shape", "B=8").stdout.count("barrier") == 3
