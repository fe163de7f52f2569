"""Seeded products of ragged sizes, whose operands clamp, share, mask and gather their reads, and whose ranges move."""

import random

import numpy as np
import pytest

TYPES = {"f32": (np.float32, "f32"), "f16": (np.float16, "f32"), "i8": (np.int8, "i32"), "f64": (np.float64, "f64")}
TERMS = ["k", "k", "k", "min(k + 1, K - 1)", "k / 2", "K - 1 - k", "clamp(places[k], 0, K - 1)"]
RANGES = ["0..K", "0..K", "2..K - 1", "0..min(i + 30, K)", "min(j / 2, K)..K", "0..K, u in 0..3"]


def operand(chance, name, own, total, is_turned):
    line = chance.choice([own, own, f"{own} / 2", f"max({own} - 1, 0)"])

    def read(term):
        return f"{total}({name}[{term}, {line}])" if is_turned else f"{total}({name}[{line}, {term}])"

    plain = read(chance.choice(TERMS))
    masked = f"select(k >= 3 && {own} < 30, {plain}, {total}(0))"
    return chance.choice([plain, plain, masked, f"({plain} + {read(TERMS[3])})", f"({plain} - {total}(zero[]))"])


def product(seed):
    """Its values are small whole numbers, so every order of the terms gives the same sum."""
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    element = chance.choice(list(TYPES))
    dtype, total = TYPES[element]
    sizes = {axis: chance.choice([17, 33, 61, 64, 70, 130]) for axis in "MNK"}
    left, right = chance.choice(["MK", "KM"]), chance.choice(["NK", "KN"])
    terms = operand(chance, "a", "i", total, left == "KM"), operand(chance, "b", "j", total, right == "KN")
    source = f"""
        pipeline main(a: {element}[{", ".join(left)}], b: {element}[{", ".join(right)}], zero: {element}[],
                      places: i32[K]) -> (dst: {total}[M, N]) {{
            dst[i, j] = sum({terms[0]} * {terms[1]} for k in {chance.choice(RANGES)});
        }}"""
    a, b = (numbers.integers(-4, 5, [sizes[axis] for axis in axes]).astype(dtype) for axes in (left, right))
    places = numbers.integers(0, sizes["K"], sizes["K"], np.int32)
    return source, {"a": a, "b": b, "zero": np.array(2, dtype), "places": places}


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))])
def test_every_target_agrees_with_the_interpreter(bench, build_dir, monkeypatch, seed):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "lib" / "ptx_simulator"), prepend=":")
    monkeypatch.setenv("WEFT_SIMULATED_SM", "9")
    source, inputs = product(seed)
    expected = bench.run("interp", source, inputs, ["dst"])["dst"]
    for runner in ("cpu", "cuda", "lowered cuda" if "f64" in source else "lowered webgpu"):
        np.testing.assert_array_equal(bench.run(runner, source, inputs, ["dst"])["dst"], expected, f"on {runner}")
