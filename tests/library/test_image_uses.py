"""std/image.weft from a program of one's own, and from the command line."""

import json

import cv2
import numpy as np

from library.pictures import crop

FUSED = """
import "std/image.weft";

// The library's helpers have such names too.
fn white() -> u8 { return 255; }

pipeline negative(src: u8[H, W, 3]) -> (dst: u8[H, W]) {
    let grey = rgb_to_gray(src);
    let soft = box_blur(grey, 1);
    dst[y, x] = white() - soft[y, x];
}
"""

SAMPLING = """
import "std/image.weft";

pipeline zoom(src: f32[H, W]) -> (nearest: f32[H, W], linear: f32[H, W], cubic: f32[H, W]) {
    let img = extend_edge(src);
    (nearest[y, x], linear[y, x], cubic[y, x]) = {
        let (v, u) = (0.75 * f32(y) + 4.125, 1.25 * f32(x) - 2.125);
        (sample_nearest(img, v, u), sample_linear(img, v, u), sample_cubic(img, v, u))
    };
}
"""


def test_functions_fuse_with_their_caller(weft):
    picture = crop(50, 90)
    expected = 255 - cv2.blur(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (3, 3)).astype(int)
    np.testing.assert_allclose(weft.compute(FUSED, {"src": picture})["dst"], expected, atol=1)
    schedule = weft("emit", "schedule", "program.weft", "--shape", "H=1080,W=1920").stdout
    assert schedule.count("compute ") == 1


def test_sampling(weft, device):
    image = crop(12, 20, "gray").astype(np.float32)
    results = weft.compute(SAMPLING, {"src": image}, ("nearest", "linear", "cubic"), device=device)
    y, x = np.indices(image.shape, np.float32)
    for name, result in results.items():
        method = getattr(cv2, f"INTER_{name.upper()}")
        expected = cv2.remap(image, 1.25 * x - 2.125, 0.75 * y + 4.125, method, borderMode=cv2.BORDER_REPLICATE)
        np.testing.assert_allclose(result, expected, atol=1e-3)


def test_run_needs_no_files_of_the_library(weft):
    picture = crop(60, 80, "gray")
    cv2.imwrite(weft.folder / "in.png", picture)
    weft("run", "std/image.weft", "--entry", "canny", "src=in.png", "low=60", "high=200", "dst=out.png")
    edges = cv2.imread(weft.folder / "out.png", cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(edges, cv2.Canny(picture, 60, 200))


def test_build_picks_entries(weft):
    flags = ("--entry", "rgb_to_gray,threshold_binary", "--types", "T=u8", "--target", "cpu")
    weft("build", "std/image.weft", *flags, "-o", "two.wfb")
    entries = json.loads(weft("inspect", "two.wfb", "--json").stdout)["entries"]
    assert {entry["name"].split("<")[0] for entry in entries} == {"rgb_to_gray", "threshold_binary"}
    picture = crop(9, 40)
    given = {"src": picture, "level": 99, "value": 7}
    result = weft.compute(weft.folder / "two.wfb", given, flags=("--entry", "threshold_binary"))
    np.testing.assert_array_equal(result["dst"], (picture > 99) * 7)
