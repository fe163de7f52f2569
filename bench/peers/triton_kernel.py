"""The kernel of triton_matmul.py. Triton reads annotations, and takes only its own."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, k, across, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr, band: tl.constexpr):
    number = tl.program_id(0)  # Tiles go down a band of rows first, to share the cache.
    i = (number // (band * across) * band + number % band) * rows
    j = number // band % across * columns
    totals = tl.zeros((rows, columns), tl.float32)
    for first in range(0, k, depth):
        totals = tl.dot(a.load([i, first]), b.load([first, j]), totals)
    c.store([i, j], totals.to(tl.float16))
