"""The complete programs of docs/language.md pass the checker."""

import re

import numpy as np

from safetensors_file import safetensors

GRADIENTS = """
pipeline gradients(src: f32[H, W], reach: i32) -> (dx: f32[H, W], dy: f32[H, W]) {
    let img = extend_edge(src);
    dx[y, x] = img[y, x + reach] - img[y, x - reach];
    dy[y, x] = img[y + reach, x] - img[y - reach, x];
}"""


def test_the_examples_check(weft, root):
    blocks = re.findall(r"^```\n(.*?)^```", (root / "docs/language.md").read_text(), re.DOTALL | re.MULTILINE)
    programs = [block for block in blocks if block.startswith(("const", "fn", "pipeline")) and "{ ... }" not in block]
    assert len(programs) == 7
    weft.write("weights.safetensors", safetensors(**{"conv1.weight": np.zeros((64, 3, 7, 7), np.float32)}))
    weft("check", weft.write("manual.weft", "\n".join([*programs, GRADIENTS])))
