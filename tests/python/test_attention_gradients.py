"""Attention's backward pass holds only a strip of its scores, however it is spelt."""

import json
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft

PLAIN = """pipeline main(q: f32[B, S, D], k: f32[B, T, D], v: f32[B, T, D]) -> (y: f32[B, S, D]) {
    score[b, i, j] = sum(q[b, i, d] * k[b, j, d] for d in 0..D) * rsqrt(f32(D));
    top[b, i] = max(score[b, i, j] for j in 0..T);
    e[b, i, j] = exp(score[b, i, j] - top[b, i]);
    y[b, i, d] = sum(e[b, i, j] * v[b, j, d] for j in 0..T) / sum(e[b, i, j] for j in 0..T);
}"""
CAUSAL = PLAIN.replace("= sum(q", "= select(j > i, -inf, sum(q").replace("rsqrt(f32(D))", "rsqrt(f32(D)))")
SEPARATE = """pipeline main(q: f32[B, S, D], k: f32[B, T, D], v: f32[B, T, D]) -> (y: f32[B, S, D]) {
    score[b, i, j] = sum(q[b, i, d] * k[b, j, d] for d in 0..D) / sqrt(f32(D));
    e[b, i, j] = exp(score[b, i, j] - max(score[b, i, n] for n in 0..T));
    p[b, i, j] = e[b, i, j] / sum(e[b, i, n] for n in 0..T);
    y[b, i, d] = sum(p[b, i, j] * v[b, j, d] for j in 0..T);
}"""
SHARED_HEADS = """pipeline main(q: f32[B, 2, S, D], k: f32[B, 1, T, D], v: f32[B, 1, T, D]) -> (y: f32[B, 2, S, D]) {
    dot[b, h, i, j] = sum(q[b, h, i, d] * k[b, h / 2, j, d] for d in 0..D) * rsqrt(f32(D));
    score[b, h, i, j] = select(j <= i, dot[b, h, i, j], -inf);
    top[b, h, i] = max(score[b, h, i, j] for j in 0..T);
    e[b, h, i, j] = exp(score[b, h, i, j] - top[b, h, i]);
    total[b, h, i] = sum(e[b, h, i, j] for j in 0..T);
    y[b, h, i, d] = sum(e[b, h, i, j] * v[b, h / 2, j, d] for j in 0..T) / total[b, h, i];
}"""
TWO_LAYERS = (
    PLAIN.replace("main", "layer")
    + """pipeline main(q: f32[B, S, D], k: f32[B, T, D], v: f32[B, T, D]) -> (y: f32[B, S, D]) {
    let first = layer(q, k, v);
    let second = layer(q, first, first);
    y[b, i, d] = second[b, i, d];
}"""
)
SOURCES = {"plain": PLAIN, "causal": CAUSAL, "separate": SEPARATE, "shared_heads": SHARED_HEADS, "layers": TWO_LAYERS}


def attend(q, k, v, is_causal):
    """Returns the result, and what gives the inputs' gradients from its own."""
    scale = q.shape[-1] ** -0.5
    score = q @ k.mT * scale
    if is_causal:
        score = np.where(np.tri(*score.shape[-2:], dtype=bool), score, -np.inf)
    p = np.exp(score - score.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    y = p @ v

    def pull_back(d_y):
        d_score = p * (d_y @ v.mT - (d_y * y).sum(-1, keepdims=True)) * scale
        shared = [one.sum(1, keepdims=True) if q.ndim == 4 else one for one in (d_score.mT @ q, p.mT @ d_y)]
        return d_score @ k, *shared

    return y, pull_back


def check(name, batch, rows, columns, device="cpu", **options):
    random, is_shared = np.random.default_rng(1), name == "shared_heads"
    q, d_y = random.normal(size=(2, batch, *[2] * is_shared, rows, 16)).astype(np.float32)
    k, v = random.normal(size=(2, batch, *[1] * is_shared, columns, 16)).astype(np.float32)
    y, pull_back = attend(q, k, v, name in ("causal", "shared_heads"))
    if name == "layers":
        y, pull_second = attend(q, y, y, False)
        d_q, *d_first = pull_second(d_y)
        wanted = pull_back(sum(d_first))
        wanted[0][:] += d_q
    else:
        wanted = pull_back(d_y)
    found = weft.compile(SOURCES[name], **options).main.backward()(q, k, v, y, d_y, device=device)
    for got, expected in zip(found, wanted, strict=True):
        assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "name", [name if name == "plain" else pytest.param(name, marks=pytest.mark.slow) for name in SOURCES]
)
def test_values_in_strips(name):
    check(name, 2, 2500, 2600)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["vulkan", "webgpu", "cuda"], indirect=True)
def test_values_on_gpus(device):
    check("causal", *((9, 4100, 4200) if device == "cuda" else (2, 3000, 3100)), device)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (40, 3), (3000, 2600), (8400, 17000)])
def test_code_for_any_shape(rows, columns):
    check("plain", 1, rows, columns, specialise=False)


@pytest.mark.slow
def test_two_layers_for_any_shape():
    check("layers", 1, 3000, 2600, specialise=False)


@pytest.fixture
def command(build_dir, tmp_path, name):
    """Runs `weft` beside back.weft, which holds the backward entry."""

    def run(*words):
        return subprocess.run(
            [build_dir / "bin" / "weft", *words], cwd=tmp_path, check=True, capture_output=True
        ).stdout

    (tmp_path / "p.weft").write_text(SOURCES[name])
    (tmp_path / "back.weft").write_bytes(run("emit", "gradient", "p.weft", "--entry", "main"))
    return run


@pytest.mark.parametrize("target", ["cpu", "cuda", "webgpu"])
@pytest.mark.parametrize("name", SOURCES)
def test_no_array_has_all_the_scores(command, target):
    words = ("back.weft", "--target", target, "--shape", "B=2,S=65536,T=65536,D=64")
    stored = re.findall(r"(?:compute|with) (\S+)", command("emit", "schedule", *words).decode())
    boxes = dict(re.findall(r"(?m)^\w+ (\S+): \w+\[(.*?)\]", command("emit", "graph", *words).decode()))
    assert max(boxes[stage].count("0..65536") for stage in stored) == 1


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--general", "--compact")], ids=["exact", "any"])
@pytest.mark.parametrize("name", SOURCES)
def test_scratch_does_not_grow_with_the_scores(command, flags):
    def scratch(length):
        words = ("--shape", f"B=1,S={length},T={length},D=16", "--seconds", "0", "--json", *flags)
        return json.loads(command("bench", "back.weft", *words))["scratch_bytes"]

    assert scratch(9000) < 1.5 * scratch(4500) < 4 * 9000**2 / 2
