"""Bytes that the CPU moves between pixels and lanes in ways of their own."""

import numpy as np
import pytest


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(("stride", "count"), [(3, 1), (3, 3), (5, 2), (6, 3), (6, 6), (7, 7), (8, 3)])
def test_strided_bytes_are_widened(weft, stride, count):
    source = f"""
    pipeline weigh(src: u8[N]) -> (dst: f32[(N - {count}) / {stride} + 1]) {{
        dst[i] = sum(f32(k + 1) * f32(src[{stride} * i + k]) for k in 0..{count});
    }}"""
    src = noise(200 * stride + count)
    expected = sum((k + 1.0) * src[k::stride][:201] for k in range(count))
    np.testing.assert_array_equal(weft.compute(source, {"src": src})["dst"], expected)


def test_high_halves_of_products(weft):
    source = """
    pipeline scale(src: u16[N], gain: u16) -> (dst: u16[N], whole: u32[N]) {
        whole[i] = u32(src[i]) * u32(gain) >> 16;
        dst[i] = u16(u32(src[i]) * u32(src[N - 1 - i]) >> 16);
    }"""
    src = noise(301, dtype=np.uint16)
    results = weft.compute(source, {"src": src, "gain": 60001}, ("dst", "whole"))
    np.testing.assert_array_equal(results["whole"], src.astype(int) * 60001 >> 16)
    np.testing.assert_array_equal(results["dst"], src.astype(int) * src[::-1] >> 16)


@pytest.mark.parametrize(("border", "mode"), [("reflect", "reflect"), ("mirror", "symmetric")])
@pytest.mark.parametrize("width", [1, 2, 4, 150])
def test_borders_that_turn_back(weft, border, mode, width):
    source = f"""
    pipeline widen(src: u8[W, 3]) -> (dst: u8[W + 14, 3]) {{
        let img = extend_{border}(src);
        dst[x, c] = img[x - 7, c];
    }}"""
    src = noise(width, 3)
    np.testing.assert_array_equal(weft.compute(source, {"src": src})["dst"], np.pad(src, [(7, 7), (0, 0)], mode))


@pytest.mark.parametrize(("element", "channels"), [("u8", 3), ("u8", 4), ("u16", 3), ("u32", 3)])
@pytest.mark.parametrize("scale", [0.4, 1.3, 5.3, 9.0, -2.0])
def test_pixels_are_resampled(weft, element, channels, scale):
    """Pairs of neighbours, and runs whose lengths differ from lane to lane."""
    source = f"""
    pipeline sample(src: {element}[W, {channels}], at: i32[N], more: i32[N])
        -> (pairs: u32[N, {channels}], runs: u32[N, {channels}]) {{
        let img = extend_edge(src);
        pairs[x, c] = u32(img[at[x], c]) + 3 * u32(img[at[x] + 1, c]);
        runs[x, c] = sum(u32(img[i, c]) for i in clamp(at[x], 0, W)..clamp(at[x] + more[x], 0, W));
    }}"""
    width = int(150 * abs(scale))
    src = noise(width, channels, dtype=np.dtype(f"uint{element[1:]}"))
    at = (np.arange(152) * scale).astype(np.int32) + (width if scale < 0 else 0)
    more = (noise(152) % 4 * (np.arange(152) // 16 != 3)).astype(np.int32)
    results = weft.compute(source, {"src": src, "at": at, "more": more}, ("pairs", "runs"))
    wide = src.astype(np.uint32)
    np.testing.assert_array_equal(results["pairs"], wide[at.clip(0, width - 1)] + 3 * wide[(at + 1).clip(0, width - 1)])
    runs = [wide[first : first + count].sum(axis=0, dtype=np.uint32) for first, count in zip(at, more, strict=True)]
    np.testing.assert_array_equal(results["runs"], runs)
