"""Calls get code for their own sizes, but only so many times."""

import numpy as np
import pytest

import weft

WINDOW = """pipeline main(a: f32[H, W], length: i32, floor: i32) -> (dst: f32[H, W - length]) {
    dst[y, x] = max(sum(a[y, x + i] for i in 0..length), f32(floor));
}"""


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Returns a function that counts what has been compiled since its last call."""
    monkeypatch.setenv("WEFT_CACHE", "1")
    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path))
    seen = set()

    def count():
        new = {path for path in tmp_path.rglob("*") if path.is_file()} - seen
        seen.update(new)
        return len(new)

    return count


def data(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def check(entry, a, length, floor=0):
    expected = np.lib.stride_tricks.sliding_window_view(a, length, 1)[:, :-1].sum(2, dtype=np.float64)
    result = entry(a, length, floor)
    np.testing.assert_allclose(result, np.maximum(expected, floor), 1e-5)
    return result


def test_only_sizes_make_new_code(compiled):
    entry = weft.compile(WINDOW).main
    check(entry, data(5, 40), 3)
    compiled()
    check(entry, data(5, 40), 3, floor=2)
    assert compiled() == 0
    check(entry, data(5, 40), 4)
    assert compiled() == 1


def test_changing_sizes_compile_a_bounded_number_of_times_and_keep_their_bits(compiled):
    entry = weft.compile(WINDOW).main
    calls = [(data(1 + n * n % 150, 260 + n % 7), 1 + n * 7 % 250) for n in range(60)]
    compiled()
    first = [check(entry, *call) for call in calls]
    assert 4 < compiled() <= 13
    for call, result in reversed(list(zip(calls, first, strict=True))):
        np.testing.assert_array_equal(entry(*call, 0), result)
    assert compiled() == 0


@pytest.mark.parametrize("options", [{"specialise": False}, {"shapes": {"W": 40}}])
def test_it_can_be_turned_off(compiled, options):
    entry = weft.compile(WINDOW, **options).main
    check(entry, data(5, 40), 3)
    compiled()
    check(entry, data(6, 41), 4)
    assert compiled() == 0


def test_a_refused_call_compiles_nothing(compiled):
    entry = weft.compile(WINDOW).main
    compiled()
    for a, length in [(data(5, 40), 41), (data(40), 1), (data(5, 40), 1 << 40)]:
        with pytest.raises(weft.ArgumentError):
            entry(a, length, 0)
    assert compiled() == 0


def test_crops_soon_share_the_code_for_any_shape(compiled):
    entry, image = weft.compile(WINDOW).main, data(30, 90)
    compiled()
    for height in range(2, 20):
        check(entry, image[:height, 5:50], 3)
    assert compiled() == 5


VIEWS = {
    "reversed channels": lambda x: x[..., ::-1],
    "some channels": lambda x: x[..., :3],
    "one channel": lambda x: x[..., 2:3],
    "transposed": lambda x: x.T,
    "planar": lambda x: x.transpose(2, 0, 1),
    "upside down, every other column": lambda x: x[::-1, 1::2],
    "cropped": lambda x: x[3:-2, 5:-9],
    "broadcast": lambda x: np.broadcast_to(x[:, :1, ::-2], (*x.shape[:2], 2)),
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x[..., 0], 5, 1),
}
READERS = """
pipeline stencil(a: i16[A, B, C]) -> (dst: i16[A, B, C]) {
    let e = extend_mirror(a);
    dst[i, j, k] = e[i - 1, j, k] + 3 * e[i, j + 1, k] - e[i, j, k + 1];
}
pipeline product(a: i16[A, B, C]) -> (dst: i32[A, A]) {
    dst[i, j] = sum(i32(a[i, k, c]) * i32(a[j, k, c]) for k in 0..B, c in 0..C);
}
pipeline scan(a: i16[A, B, C]) -> (dst: i16[A, B, C]) {
    dst[i, j, k] = a[i, j, k];
    dst[i, j, k] += dst[i, j - 1, k] for j in 1..B;
}
kernel threads(a: i16[A, B, C]) -> (dst: i16[A, B]) grid(ceil_div(B, 32), A) group(32) {
    if global_id.x < B {
        dst[global_id.y, global_id.x] = a[global_id.y, global_id.x, C - 1];
    }
}"""


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_in_place(view):
    program = weft.compile(READERS)
    a = VIEWS[view]((data(37, 70, 4) * 200).astype(np.int16))
    for name in program:
        np.testing.assert_array_equal(program[name](a), program[name](a.copy(), device="interp"), name)


def test_a_view_beside_arguments_that_are_staged():
    entry = weft.compile(
        "pipeline main(a: f32[N, N], b: f32[N, N]) -> (dst: f32[N, N]) { dst[y, x] = a[y, x] - b[x, y]; }"
    ).main
    a, b, out = data(70, 70), data(70, 70)[::-1].copy(), data(70, 70)
    expected = a[::-1] - b.T
    np.testing.assert_array_equal(entry(a[::-1], b, out=out.T), expected)
    np.testing.assert_array_equal(entry(a[::-1], b, out=b), expected)


def test_a_view_of_the_output_is_read_before_it_is_written():
    entry, a = (
        weft.compile("pipeline main(a: f32[N, N]) -> (dst: f32[N, N]) { dst[y, x] = a[y, x]; }").main,
        data(70, 70),
    )
    expected = a.T[::-1].copy()
    np.testing.assert_array_equal(entry(a.T[::-1]), expected)
    np.testing.assert_array_equal(entry(a.T[::-1], out=a), expected)


@pytest.mark.parametrize("kind", ["u8", "u16", "f32", "f64"])
def test_views_are_staged_element_for_element(kind):
    entry = weft.compile(f"pipeline main(a: inout {kind}[A, B, C]) {{ a[i, j, k] += 1; }}").main
    for shape in [(37, 1100, 4), (3, 70, 45), (1, 1, 9)]:
        for view in [
            lambda x: x[..., ::-1],
            lambda x: x[..., :3],
            lambda x: x.T,
            lambda x: x.transpose(0, 2, 1)[:, ::-2],
        ]:
            array = (data(*shape) * 200).astype(f"{kind[0]}{int(kind[1:]) // 8}")
            expected = array.copy()
            view(expected)[...] += 1
            entry(view(array))
            np.testing.assert_array_equal(array, expected)
