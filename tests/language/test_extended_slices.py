import numpy as np

PROGRAM = """
fn step(img: i32[_], x: i32) -> i32 { return img[x + 1] - img[x]; }
pipeline p(src: i32[W, 2]) -> (dst: i32[W]) {
    let img = extend_wrap(src);
    dst[x] = step(img[.., 1], x);
}"""


def test_a_fn_reads_whole_axes_of_an_extension_with_their_border(weft):
    src = np.arange(10, dtype=np.int32).reshape(5, 2) ** 2
    for device in ("interp", "cpu"):
        result = weft.compute(PROGRAM, {"src": src}, device=device)["dst"]
        np.testing.assert_array_equal(result, np.roll(src[:, 1], -1) - src[:, 1])


def test_an_axis_with_ends_is_held_to_them(weft):
    assert "outside its shape" in weft.refuses("check", weft.write("p.weft", PROGRAM.replace("[.., 1]", "[..W, 1]")))
