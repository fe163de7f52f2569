"""`weft emit gradient` and `weft build --gradient`."""

import json

import numpy as np

BLUR = """pipeline blur(src: f32[H, W], gain: f32) -> (dst: f32[H, W]) {
    let img = extend_with(src, 0.0);
    dst[y, x] = gain * (img[y, x - 1] + 2.0 * img[y, x + 1]);
}"""
SETTLE = """pipeline settle(src: f32[N], turns: i32) -> (dst: f32[N]) {
    dst[i] = src[i];
    for t in 0..turns { dst[i] = sin(dst[i]); }
}"""


def test_the_text_is_a_program_and_a_stencil(weft):
    text = weft("emit", "gradient", weft.write("blur.weft", BLUR), "--of", "src").stdout
    assert "+=" not in text
    ones = np.ones((1, 3), np.float32)
    inputs = {"src": ones, "gain": 2, "dst": ones, "d_dst": np.float32([[1, 10, 100]])}
    assert weft.compute(text, inputs, outputs=("d_src",))["d_src"].tolist() == [[20, 204, 40]]


def test_a_bundle_and_its_header_get_the_entry(weft, tmp_path):
    weft.write("blur.weft", BLUR)
    weft("build", "blur.weft", "--gradient", "-o", "blur.wfb", "--header", "blur.h", "--depfile", "blur.d")
    entries = json.loads(weft("inspect", "blur.wfb", "--json").stdout)["entries"]
    assert [entry["name"] for entry in entries] == ["blur", "blur_backward"]
    assert "blur_backward" in (tmp_path / "blur.h").read_text()
    assert (tmp_path / "blur.d").read_text() == "blur.wfb: blur.weft\n"


def test_a_loops_memory_grows_with_the_root_of_its_turns(weft):
    path = weft.write("backward.weft", weft("emit", "gradient", weft.write("settle.weft", SETTLE)).stdout)
    words = ("bench", path, "--shape", "N=256", "--json", "--seconds", 0.001)
    for turns in (100, 10_000):
        assert json.loads(weft(*words, f"turns={turns}").stdout)["scratch_bytes"] < 1024 * (3.4 * turns**0.5 + 8)


def test_refusals(weft):
    path = weft.write("count.weft", "pipeline count(src: f32[N]) -> (n: i32[]) { n[] = N; }")
    assert "'count' has no gradient" in weft.refuses("build", path, "--gradient", "-o", "count.wfb")
    assert "--of goes with" in weft.refuses("emit", "graph", path, "--of", "src")
