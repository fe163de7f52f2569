"""Kernels that use tiles."""

import numpy as np

from pipelines.tensors import Sample, f16, f32, f64, normal, whole_numbers


def dense(dtype="f16", rows=64, columns=32, depth=16, group="128"):
    stored, total = {"f16": (f16, f32), "f32": (f32, f32), "i8": (np.int8, np.int32)}[dtype]
    x, w, bias = whole_numbers(stored, 70, 40), whole_numbers(stored, 40, 56), whole_numbers(total, 56)
    wide = "i32" if dtype == "i8" else "f32"
    source = f"""
kernel main(x: {dtype}[M, K], w: {dtype}[K, N], bias: {wide}[N]) -> (dst: {wide}[M, N])
    grid(ceil_div(N, {columns}), ceil_div(M, {rows})) group({group}) {{
    let i = {rows} * group_id.y;
    let j = {columns} * group_id.x;
    var totals = tile_of({wide}(0), {rows}, {columns});
    for k in 0..K step {depth} {{
        totals = tile_multiply_add(tile_load(x[i, k], {rows}, {depth}), tile_load(w[k, j], {depth}, {columns}), totals);
    }}
    tile_store(dst[i, j], max(totals + tile_load(bias[j], 1, {columns}), 0));
}}"""
    return Sample(source, {"x": x, "w": w, "bias": bias}, np.maximum(x.astype(f64) @ w + bias, 0))


def causal_attention():
    q, k, v = (normal(f16, 45, 16, seed=seed) for seed in range(3))
    source = """
fn masked(score: f32, is_seen: bool) -> f32 { if is_seen { return score; } return -inf; }

kernel main(q: f16[S, 16], k: f16[16, S], v: f16[S, 16]) -> (dst: f32[S, 16]) grid(ceil_div(S, 24)) group(64) {
    let i = 24 * group_id.x;
    let queries = tile_load(q[i, 0], 24, 16);
    var peak = tile_of(-inf, 24, 1);
    var total = tile_of(0.0, 24, 1);
    var mixed = tile_of(0.0, 24, 16);
    for j in 0..i + 24 step 16 {
        let scores = masked(tile_multiply_add(queries, tile_load(k[0, j], 16, 16), 0.0),
                            j + tile_columns(16) <= i + tile_rows(24));
        let higher = max(peak, tile_max(scores, 1));
        let weights = exp(scores - higher);
        total *= exp(peak - higher);
        total += tile_sum(weights, 1);
        mixed = tile_multiply_add(f16(weights), tile_load(v[j, 0], 16, 16), mixed * exp(peak - higher));
        peak = higher;
    }
    tile_store(dst[i, 0], mixed / total);
}"""
    weights = np.tril(np.exp(q.astype(f64) @ k.T))
    return Sample(source, {"q": q, "k": k.T.copy(), "v": v}, weights @ v / weights.sum(1, keepdims=True), 1e-3)


def reductions():
    src = whole_numbers(np.int16, 3, 37, 13, most=100)
    source = """
kernel main(src: i16[B, 37, 13]) -> (dst: i16[B, 2, 13]) grid(B) group(8, 4) {
    let all = tile_load(src[group_id.x, -1, 0], 38, 13);
    if tile_sum(tile_sum(all, 1), 0) > 0 {
        tile_store(dst[group_id.x, 0, 0], tile_sum(all, 0));
    }
    let least = tile_min(tile_min(all, 0), 1);
    tile_store(dst[group_id.x, 1, 0], tile_max(all, 0) - least + src[group_id.x, 0, 12 - tile_columns(13)]);
}"""
    sums = src.sum(1) * (src.sum((1, 2)) > 0)[:, None]
    spans = src.max(1) - src.min((1, 2))[:, None] + src[:, 0, ::-1]
    return Sample(source, {"src": src}, np.stack([sums, spans], 1))


SAMPLES = {
    "dense": dense,
    "odd_sides": lambda: dense("f32", rows=19, columns=21, depth=7, group="32"),
    "bytes": lambda: dense("i8", rows=32, group="16, 4"),
    "causal_attention": causal_attention,
    "reductions": reductions,
}
