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


def test_crops_share_the_code_for_any_shape(compiled):
    entry, image = weft.compile(WINDOW).main, data(30, 90)
    check(entry, image[2:9, 5:50], 3)
    compiled()
    check(entry, image[:20, :33], 7)
    assert compiled() == 0


@pytest.mark.parametrize("kind", ["u8", "u16", "f32", "f64"])
def test_views_are_staged_element_for_element(kind):
    entry = weft.compile(f"pipeline main(a: inout {kind}[A, B, C]) {{ a[i, j, k] += 1; }}").main
    for shape in [(37, 1100, 4), (3, 70, 45), (1, 1, 9)]:
        for view in [lambda x: x[..., ::-1], lambda x: x[..., :3], lambda x: x.T, lambda x: x.transpose(0, 2, 1)[:, ::-2]]:
            array = (data(*shape) * 200).astype(f"{kind[0]}{int(kind[1:]) // 8}")
            expected = array.copy()
            view(expected)[...] += 1
            entry(view(array))
            np.testing.assert_array_equal(array, expected)
