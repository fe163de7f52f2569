"""Programs that the tests of schedules, `weft tune` and `weft explain` share."""

import numpy as np

BLUR = """pipeline blur(src: u16[H, W]) -> (dst: u16[H, W]) {
    let img = extend_edge(src);
    wide[y, x] = u32(img[y, x]) * 3;
    rows[y, x] = wide[y, x - 1] + wide[y, x] + wide[y, x + 1];
    dst[y, x] = u16((rows[y - 1, x] + rows[y, x] + rows[y + 1, x]) / 27);
}
"""

SCAN = """pipeline scan(src: u16[H, W]) -> (dst: u32[H, W]) {
    twice[y, x] = u32(src[y, x]) * 2;
    dst[y, x] = twice[y, x];
    dst[y, x] = dst[y, x] ^ (dst[y - 1, x] * 3) for y in 1..H;
}
"""

TOTAL = "pipeline total(src: u32[N]) -> (dst: u32[]) { dst[] = sum(src[i] for i in 0..N); }\n"

KERNEL = """kernel twice(src: f32[N]) -> (dst: f32[N]) grid(ceil_div(N, 64)) group(64) {
    dst[global_id.x] = src[global_id.x] * 2.0;
}
"""

IMAGE = np.random.default_rng(1).integers(0, 65536, (37, 83), dtype=np.uint16)


def blurred(image):
    padded = np.pad(image.astype(np.uint32), 1, mode="edge")
    height, width = image.shape
    return (sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3)) // 9).astype(np.uint16)


def scanned(image):
    result = image.astype(np.uint32) * 2
    for y in range(1, len(result)):
        result[y] ^= result[y - 1] * 3
    return result
