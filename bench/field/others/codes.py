"""Checksums, fingerprints, genomes, radio and video."""

import zlib
from typing import Any

import numpy as np

from ..job import F32, Array, Function, Rng
from ..libraries import numpy_peer, scipy_peer
from .define import job


def random_bytes(rng: Rng, *shape: int) -> Array:
    return rng.integers(0, 256, shape, np.uint8)


@job(
    lambda rng, b, n: {"src": random_bytes(rng, b, n)},
    [(37, 101)],
    (4096, 1500),
    (262144, 1500),
    {"zlib": numpy_peer(lambda _, src: [zlib.crc32(row) for row in src])},
)
def crc32_rows(prange: Function) -> Function:
    table = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32)

    def loops(src: Array) -> Any:
        dst = np.empty(len(src), np.uint32)
        for b in prange(len(src)):
            crc = np.uint32(0xFFFFFFFF)
            for byte in src[b]:
                crc = np.uint32(table[np.uint8(crc & 255) ^ byte] ^ (crc >> 8))
            dst[b] = crc ^ 0xFFFFFFFF
        return dst

    return loops


@job(
    lambda rng, m, n: {
        "queries": random_bytes(rng, m, 32).view(np.uint32),
        "library": random_bytes(rng, n, 32).view(np.uint32),
    },
    [(19, 101)],
    (500, 10000),
    (10000, 100000),
)
def hamming_search(prange: Function) -> Function:
    one, two, four, top = (np.uint64(shift) for shift in (1, 2, 4, 56))
    odd, pairs, nibbles, ones = (np.uint64(0x0101010101010101 * byte) for byte in (0x55, 0x33, 0x0F, 0x01))

    def loops(queries: Array, library: Array) -> Any:
        a, b = queries.view(np.uint64), library.view(np.uint64)
        dst = np.empty(len(a), np.int32)
        for i in prange(len(a)):
            least = 257
            for j in range(len(b)):
                distance = 0
                for k in range(4):  # LLVM makes one instruction of this count.
                    bits = a[i, k] ^ b[j, k]
                    bits -= (bits >> one) & odd
                    bits = (bits & pairs) + ((bits >> two) & pairs)
                    distance += int(np.int64((((bits + (bits >> four)) & nibbles) * ones) >> top))
                if distance < least:
                    least, dst[i] = distance, j
        return dst

    return loops


@job(
    lambda rng, n, k: {"genome": random_bytes(rng, n) & 3, "weights": rng.standard_normal((k, 4), F32)},
    [(301, 13)],
    (2_000_000, 20),
    (200_000_000, 20),
    tolerance=1e-5,
)
def motif_scores(prange: Function) -> Function:
    def loops(genome: Array, weights: Array) -> Any:
        dst = np.empty(len(genome) - len(weights) + 1, F32)
        for i in prange(len(dst)):
            score, site = F32(0), genome[i:]
            for k in range(len(weights)):
                score += weights[k, site[k] & 3]
            dst[i] = score
        return dst

    return loops


@job(
    lambda rng, n, k: {"src": rng.standard_normal((n, 2), F32), "taps": rng.standard_normal(k, F32)},
    [(501, 37)],
    (2_000_000, 96),
    (100_000_000, 96),
    {"scipy": scipy_peer(lambda sp, src, taps: sp.signal.upfirdn(taps[::-1], src, down=8, axis=0))},
    tolerance=1e-5,
)
def decimate(prange: Function) -> Function:
    def loops(src: Array, taps: Array) -> Any:
        dst, flat = np.empty(((len(src) - len(taps)) // 8 + 1, 2), F32), src.ravel()
        for i in prange(len(dst)):
            real, imaginary, window = F32(0), F32(0), flat[16 * i :]
            for k in range(len(taps)):
                real += taps[k] * window[2 * k]
                imaginary += taps[k] * window[2 * k + 1]
            dst[i, 0], dst[i, 1] = real, imaginary
        return dst

    return loops


@job(
    lambda rng, h, w: {"frame": random_bytes(rng, h, w), "previous": random_bytes(rng, h + 15, w + 15)},
    [(33, 50)],
    (480, 640),
    (2160, 3840),
)
def motion_search(prange: Function) -> Function:
    def loops(frame: Array, previous: Array) -> Any:
        dst = np.full((len(frame) // 16, frame.shape[1] // 16), 1 << 30, np.uint32)
        for y in prange(len(dst)):
            for x in range(dst.shape[1]):
                for dy in range(16):
                    for dx in range(16):
                        total = np.int32(0)
                        for i in range(16):
                            a, b = frame[16 * y + i, 16 * x :], previous[16 * y + dy + i, 16 * x + dx :]
                            for j in range(16):
                                total = np.int32(total + abs(np.int32(a[j]) - np.int32(b[j])))
                        dst[y, x] = min(dst[y, x], np.uint32(total))
        return dst

    return loops
