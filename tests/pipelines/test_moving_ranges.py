"""Products whose ranges move with their rows or columns, and the results that a running product gives for each row."""

import re

import numpy as np
import pytest

from pipelines.tensors import normal, whole_numbers

RUNNERS = ["cpu", "cuda", *(pytest.param(runner, marks=pytest.mark.slow) for runner in ("vulkan", "lowered cuda"))]
SHAPES = ["", pytest.param("--general", marks=pytest.mark.slow)]
RANGES = {
    "0..i + 1": lambda i, j, k: k <= i,
    "0..i": lambda i, j, k: k < i,
    "i..N": lambda i, j, k: k >= i,
    "max(i - 70, 0)..i + 1": lambda i, j, k: (i - 70 <= k) & (k <= i),
    "0..j + 1": lambda i, j, k: k <= j,
}


@pytest.fixture
def run(bench, require_device):
    def on(runner, source, inputs, outputs, flag=""):
        if not runner.startswith("lowered"):
            require_device(runner)
        return bench.run(runner, source, inputs, outputs, flag.split())

    return on


def stored(weft, source, *flags):
    schedule = weft("emit", "schedule", weft.write("program.weft", source), *flags).stdout
    return set(re.findall(r"(?:compute|keep) (\S+)", schedule))


def triangular(terms, dtype="f32"):
    return f"""pipeline main(a: {dtype}[N, N], b: {dtype}[N, N]) -> (dst: {dtype}[N, N]) {{
        dst[i, j] = sum(a[i, k] * b[k, j] for k in {terms}); }}"""


def sum_over(terms, a, b):
    i, j, k = np.ogrid[: len(a), : len(a), : len(a)]
    with np.errstate(invalid="ignore"):
        return np.where(RANGES[terms](i, j, k), a[:, None] * b.T[None], 0).sum(2)


@pytest.mark.parametrize("flag", SHAPES)
@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("terms", RANGES)
def test_what_lies_outside_the_range_does_not_count(run, runner, terms, flag):
    a, b = whole_numbers(np.float32, 141, 141), whole_numbers(np.float32, 141, 141, most=3)
    a[20, 50], a[100, 3], b[90, 7], b[30, 131] = np.nan, np.inf, np.nan, -np.inf
    dst = run(runner, triangular(terms), {"a": a, "b": b}, ["dst"], flag)["dst"]
    np.testing.assert_array_equal(dst, sum_over(terms, a, b))


@pytest.mark.parametrize("runner", RUNNERS)
def test_integers(run, runner):
    a, b = whole_numbers(np.int32, 141, 141, most=100), whole_numbers(np.int32, 141, 141, most=99)
    dst = run(runner, triangular("0..i + 1", "i32"), {"a": a, "b": b}, ["dst"])["dst"]
    np.testing.assert_array_equal(dst, np.tril(a) @ b)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("terms", RANGES)
def test_blocks_are_products(weft, target, terms):
    source = weft.write("program.weft", triangular(terms))
    schedule = weft("emit", "schedule", source, "--target", target, "--shape", "N=500").stdout
    assert re.search(r"dst\.blocks .*depth", schedule)


def test_a_narrow_band_is_left_alone(weft):
    assert stored(weft, triangular("max(i - 30, 0)..i + 1"), "--shape", "N=500") == {"dst"}


def attention(terms, dtype="f32", features=32):
    array = f"{dtype}[B, S, {features}]"
    return f"""
        pipeline main(q: {array}, k: {array}, v: {array}) -> (dst: {array}, log_total: f32[B, S]) {{
            score[b, i, j] = sum(f32(q[b, i, d]) * f32(k[b, j, d]) for d in 0..{features}) * 0.25;
            peak[b, i] = max(score[b, i, j] for j in {terms});
            raised[b, i, j] = exp(score[b, i, j] - peak[b, i]);
            total[b, i] = sum(raised[b, i, j] for j in {terms});
            log_total[b, i] = peak[b, i] + log(total[b, i]);
            dst[b, i, d] = {dtype}(sum(f32({dtype}(raised[b, i, j])) * f32(v[b, j, d]) for j in {terms}) / total[b, i]);
        }}"""


KEYS = {"0..S": lambda i, j: j >= 0 * i, "0..i + 1": lambda i, j: j <= i, "i..S": lambda i, j: j >= i}


@pytest.mark.parametrize("flag", SHAPES)
@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f16", 2e-3)])
@pytest.mark.parametrize("terms", KEYS)
def test_attention_with_its_log_sum_exp(run, runner, terms, dtype, tolerance, flag):
    q, k, v = (normal(dtype.replace("f", "float"), 2, 141, 32, seed=seed) for seed in range(3))
    v[1, 77, 5] = np.nan
    found = run(runner, attention(terms, dtype), {"q": q, "k": k, "v": v}, ["dst", "log_total"], flag)
    counts = KEYS[terms](*np.ogrid[:141, :141])
    raised = np.where(counts, np.exp(q.astype(np.float64) @ k.astype(np.float64).mT * 0.25), 0)
    mixed = np.where(counts[..., None], raised[..., None] * v[:, None], 0).sum(2)
    np.testing.assert_allclose(found["dst"], mixed / raised.sum(2, keepdims=True), rtol=0, atol=tolerance)
    np.testing.assert_allclose(found["log_total"], np.log(raised.sum(2)), rtol=0, atol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "cuda", "vulkan"])
@pytest.mark.parametrize("terms", KEYS)
@pytest.mark.parametrize("length", [1024, 16384])
def test_attention_stores_no_scores(weft, target, terms, length):
    found = stored(weft, attention(terms, "f16", 64), "--target", target, "--shape", f"B=8,S={length}")
    assert {"dst", "log_total"} <= found <= {"dst", "dst.blocks", "log_total"}


@pytest.mark.parametrize("terms", KEYS)
def test_the_printed_schedule_can_be_followed(weft, terms):
    words = "emit", "schedule", weft.write("program.weft", attention(terms)), "--shape", "B=8,S=1024"
    printed = weft(*words).stdout
    assert "with total.running" in printed
    assert weft(*words, "--schedule", weft.write("schedule.txt", printed)).stdout == printed
