"""A sum or product of 8- or 16-bit integers is held in 32 bits, and narrowed only where it is stored or passed."""

import numpy as np

SRC = np.random.default_rng(0).integers(100, 256, (6, 40), np.uint8)
TOTALS = SRC.sum(1)


def test_a_sum_stays_wide_through_stages_and_scalars(program):
    source = """pipeline main(src: u8[H, W], bias: u8) -> (mean: u8[H], wide: u32[H], best: u8[], real: f32[H]) {
        total[y] = sum(src[y, x] for x in 0..W);
        total[y] += bias;
        let edged = extend_with(total, H, bias);
        let largest = max(edged[y] for y in -1..H);
        mean[y] = select(total[y] > 1000, (total[y] - bias) / u8(W), src[y, 0]);
        wide[y] = total[y] >> 1;
        best[] = largest / 64;
        real[y] = f32(product(i8(src[y, x] / 2) for x in 0..3));
    }"""
    expected = {"mean": TOTALS // 40, "wide": (TOTALS + 7) >> 1, "best": (TOTALS.max() + 7) // 64}
    program.gives(source, {"src": SRC, "bias": 7}, **expected, real=(SRC[:, :3] // 2).prod(1))


def test_a_sum_wraps_where_it_is_stored_or_passed(program):
    source = """
    fn halve(x: u8) -> u8 { return x / 2; }
    pipeline quarter(a: u8[N]) -> (b: u8[N]) { b[i] = a[i] / 4; }
    pipeline main(src: u8[H, W]) -> (stored: u8[H], cast: u8[H], halved: u8[H], passed: u8[H], bits: i8[H]) {
        total[y] = sum(src[y, x] for x in 0..W);
        stored[y] = total[y];
        cast[y] = u8(total[y]) / 3;
        halved[y] = halve(total[y]);
        passed = quarter(total[..H]);
        bits[y] = bitcast(total[y], i8);
    }"""
    low = TOTALS.astype(np.uint8)
    program.gives(
        source, {"src": SRC}, stored=low, cast=low // 3, halved=low // 2, passed=low // 4, bits=low.view("i1")
    )


def test_a_sum_of_bits_indexes_a_table_of_256(program):
    source = """pipeline main(src: u8[H, W], table: u8[256]) -> (dst: u8[H, W - 8]) {
        code[y, x] = sum(u8(src[y, x + i + 1] > src[y, x]) << i for i in 0..8);
        dst[y, x] = table[code[y, x]];
    }"""
    code = sum((SRC[:, i + 1 : i + 33] > SRC[:, :32]) << i for i in range(8))
    program.gives(source, {"src": SRC, "table": np.arange(256, dtype=np.uint8)[::-1].copy()}, dst=255 - code)
