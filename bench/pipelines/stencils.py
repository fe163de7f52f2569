"""Pipelines made of stencils alone."""

from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, add, c, luma, stage, x, y
from .schedules import (
    ROUND_UP,
    Pair,
    in_registers,
    in_shared,
    over_grid,
    prefetch,
    slide,
    strips,
    thread_x,
    tile,
    xi,
    yi,
)


class Blur(Pipeline):
    CPU: ClassVar[Candidates] = {"slide": {"unrolled": 0}, "rows8": {"unrolled": 8}, "rows6": {"unrolled": 6}}
    GPU: ClassVar[Candidates] = {
        "2x4": {"threads": (64, 2), "each": (2, 4)},
        "2x8": {"threads": (128, 1), "each": (2, 8)},
        "2x16": {"threads": (128, 1), "each": (2, 16)},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.src = self.image(hl.UInt(16), width, height)
        self.rows = stage("rows", (x, y), hl.u16(add(hl.u32(self.src[x + i, y]) for i in range(3)) / 3))
        dst = stage("dst", (x, y), hl.u16(add(hl.u32(self.rows[x, y + i]) for i in range(3)) / 3))
        self.output(dst, width - 2, height - 2)

    def cpu(self, lanes: int, unrolled: int) -> None:
        if unrolled:
            self.dst.tile(x, y, xi, yi, 2 * lanes, unrolled).vectorize(xi).unroll(yi).parallel(y, 4)
            self.rows.compute_at(self.dst, x).vectorize(x).unroll(y)
        else:
            slide(self.rows, strips(self.dst, 64, 2 * lanes), 2 * lanes)

    def gpu(self, threads: Pair, each: Pair) -> None:
        over_grid(self.dst, threads, each)
        in_registers(self.rows, self.dst)
        in_registers(self.src.in_(), self.dst, lanes=2)


class Unsharp(Pipeline):
    TAPS = (0.036, 0.111, 0.217, 0.272, 0.217, 0.111, 0.036)
    CPU: ClassVar[Candidates] = {"slide": {"rows": 36, "ahead": 0}, "prefetch": {"rows": 68, "ahead": 4}}
    GPU: ClassVar[Candidates] = {
        "shared1x4": {"threads": (64, 4), "each": (1, 4), "shared_column": True},
        "shared4x2": {"threads": (32, 8), "each": (4, 2), "shared_column": True},
        "shared2x4": {"threads": (32, 8), "each": (2, 4), "shared_column": True},
        "2x4": {"threads": (32, 8), "each": (2, 4), "shared_column": False},
        "4x2": {"threads": (16, 16), "each": (4, 2), "shared_column": False},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.src = self.image(hl.Float(32), width, height, 3)
        taps = list(enumerate(map(hl.f32, self.TAPS), -3))
        self.gray = luma(hl.BoundaryConditions.repeat_edge(src))
        self.column = stage("column", (x, y), add(tap * self.gray[x, y + i] for i, tap in taps))
        soft = add(tap * self.column[x + i, y] for i, tap in taps)
        self.gain = stage("gain", (x, y), (2 * self.gray[x, y] - soft) / (self.gray[x, y] + hl.f32(0.01)))
        self.output(stage("dst", (x, y, c), src[x, y, c] * self.gain[x, y]), width, height, 3)

    def cpu(self, lanes: int, rows: int, ahead: int) -> None:
        strips(self.dst.reorder(c, x, y).unroll(c), rows, lanes)
        if ahead:
            prefetch(self.dst, self.src, x, yi, ahead)
        slide(self.gray.align_bounds(x, lanes), self.dst, lanes)
        slide(self.column.align_bounds(x, lanes), self.dst, lanes)
        self.gain.compute_at(self.dst, x).vectorize(x)

    def gpu(self, threads: Pair, each: Pair, shared_column: bool) -> None:
        over_grid(self.dst, threads, each, inner=[c]).unroll(c)
        in_registers(self.gain, self.dst)
        in_shared(self.gray, self.dst, threads, (1, 2))
        if shared_column:
            in_shared(self.column, self.dst, threads, (1, each[1]))
        else:
            in_registers(self.column, self.dst)


class Harris(Pipeline):
    SOBEL = (0.125, 0.25, 0.125)
    CPU: ClassVar[Candidates] = {
        "slide": {"columns": 4096, "ahead": 0},
        "prefetch": {"columns": 4096, "ahead": 1},
        "tiles": {"columns": 1280, "ahead": 0},
    }
    GPU: ClassVar[Candidates] = {
        "shared1x4": {"threads": (64, 4), "each": (1, 4), "shared": True},
        "shared2x4": {"threads": (32, 8), "each": (2, 4), "shared": True},
        "2x8": {"threads": (64, 2), "each": (2, 8), "shared": False},
        "4x4": {"threads": (32, 4), "each": (4, 4), "shared": False},
        "4x8": {"threads": (32, 2), "each": (4, 8), "shared": False},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.src = self.image(hl.Float(32), width, height, 3)
        gray = self.gray = luma(self.src)
        taps = list(enumerate(map(hl.f32, self.SOBEL)))
        dx = stage("dx", (x, y), add(tap * (gray[x + 2, y + i] - gray[x, y + i]) for i, tap in taps))
        dy = stage("dy", (x, y), add(tap * (gray[x + i, y + 2] - gray[x + i, y]) for i, tap in taps))
        self.slopes = dx, dy
        xx, yy, xy = (
            add(add(a[x + j, y + i] * b[x + j, y + i] for j in range(3)) for i in range(3))
            for a, b in ((dx, dx), (dy, dy), (dx, dy))
        )
        response = xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy)
        self.output(stage("dst", (x, y), response), width - 4, height - 4)

    def cpu(self, lanes: int, columns: int, ahead: int) -> None:
        self.dst.tile(x, y, xi, yi, min(columns, self.width - 4), 68).fuse(x, y, tile).parallel(tile).vectorize(
            xi, lanes
        )
        if ahead:
            prefetch(self.dst, self.src, xi, yi, ahead)
        for producer in (self.gray, *self.slopes):
            slide(producer.align_storage(x, lanes), self.dst, lanes, tile)
        self.slopes[0].compute_with(self.slopes[1], x)

    def gpu(self, threads: Pair, each: Pair, shared: bool) -> None:
        over_grid(self.dst, threads, each, vector=False)
        for slope in self.slopes:
            in_registers(slope, self.dst)
        if shared:
            in_shared(self.gray, self.dst, threads, (1, 2))
        else:
            in_registers(self.gray, self.dst)


class StencilChain(Pipeline):
    WEIGHTS = ((3, 14, 5, 22, 7), (18, 9, 26, 11, 20), (13, 30, 41, 28, 15), (24, 17, 32, 19, 10), (21, 6, 23, 12, 25))
    CPU: ClassVar[Candidates] = {
        "tiles4": {"fused": 4, "size": (480, 120)},
        "tiles8": {"fused": 8, "size": (480, 270)},
        "tiles16": {"fused": 16, "size": (480, 360)},
    }
    GPU: ClassVar[Candidates] = {
        "2x8": {"threads": (64, 2), "each": (2, 8), "fused": 1},
        "4x4": {"threads": (32, 4), "each": (4, 4), "fused": 1},
        "2x4": {"threads": (32, 8), "each": (2, 4), "fused": 1},
        "pairs": {"threads": (32, 8), "each": (2, 4), "fused": 2},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        img = hl.BoundaryConditions.repeat_edge(self.image(hl.UInt(16), width, height))
        self.passes = [stage("pass0", (x, y), img[x, y])]
        taps = [(i, j, weight) for i, row in enumerate(self.WEIGHTS, -2) for j, weight in enumerate(row, -2)]
        for depth in range(1, 17):
            value = add(weight * self.passes[-1][x + j, y + i] for i, j, weight in taps)
            self.passes.append(stage(f"pass{depth}", (x, y), value))
        self.output(self.passes[-1], width, height)

    def cpu(self, lanes: int, fused: int, size: Pair) -> None:
        row = hl.Var("row")
        for end in range(fused, 17, fused):
            last = self.passes[end]
            # The last tile takes the halo that later groups need, so that no sliver of a tile is left over.
            halo = 4 * (16 - end)
            width = size[0] + -(-halo * size[0] // self.width // (2 * lanes)) * 2 * lanes
            height = size[1] + -(-halo * size[1] // self.height)
            last.compute_root().tile(x, y, xi, yi, width, height).fuse(x, y, tile).parallel(tile)
            last.split(yi, yi, row, 4).reorder(row, xi, yi).unroll(row).vectorize(xi, 2 * lanes)
            for inner in self.passes[0 if end == fused else end - fused + 1 : end]:
                inner.align_storage(x, 2 * lanes)
                inner.compute_at(last, tile).tile(x, y, xi, yi, 2 * lanes, 4, ROUND_UP).vectorize(xi).unroll(yi)

    def gpu(self, threads: Pair, each: Pair, fused: int) -> None:
        for end in range(fused, 17, fused):
            if end < 16:  # A wrapper gathers a thread's results, for the sake of vector stores.
                last = over_grid(self.passes[end].in_(), threads, each).align_bounds(x, each[0]).align_storage(x, 64)
                in_registers(self.passes[end], last)
            else:
                last = over_grid(self.dst, threads, each, vector=False)
            for depth in range(end - fused + 1, end):
                in_shared(self.passes[depth], last, threads, (2, each[1] + 1))
            for depth in range(end - fused, end):
                reader = self.passes[depth + 1]
                source = self.passes[depth].in_() if depth and depth == end - fused else self.passes[depth]
                place = (last, thread_x) if depth + 1 == end else (reader, x)
                in_registers(source.in_(reader), *place, lanes=2 if depth else 1)


class NlMeans(Pipeline):
    CPU: ClassVar[Candidates] = {
        "64x24": {"size": (64, 24)},
        "128x12": {"size": (128, 12)},
        "192x12": {"size": (192, 12)},
    }
    GPU: ClassVar[Candidates] = {
        "3x4": {"threads": (32, 4), "each": (3, 4)},
        "5x2": {"threads": (32, 4), "each": (5, 2)},
        "5x4": {"threads": (32, 4), "each": (5, 4)},
        "3x2": {"threads": (32, 8), "each": (3, 2)},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        edged = hl.BoundaryConditions.repeat_edge(self.image(hl.Float(32), width, height))
        falloff = self.scalar("falloff")
        dx, dy = hl.Var("dx"), hl.Var("dy")
        img = self.img = stage("img", (x, y), edged[x, y])
        diff = img[x, y] - img[x + dx, y + dy]
        self.squared = stage("squared", (x, y, dx, dy), diff * diff)
        self.column = stage("column", (x, y, dx, dy), add(self.squared[x, y + i, dx, dy] for i in range(-3, 4)))
        patch = add(self.column[x + i, y, dx, dy] for i in range(-3, 4))
        weight = stage("weight", (x, y, dx, dy), hl.exp(-falloff * patch))
        r = self.window = hl.RDom([(-3, 7), (-3, 7)])
        sums = self.sums = stage("sums", (x, y), (hl.f32(0), hl.f32(0)))
        share = weight[x, y, r.x, r.y]
        sums[x, y] = (sums[x, y][0] + share * img[x + r.x, y + r.y], sums[x, y][1] + share)
        self.output(stage("dst", (x, y), sums[x, y][0] / sums[x, y][1]), width, height)

    def cpu(self, lanes: int, size: Pair) -> None:
        r = self.window
        self.dst.tile(x, y, xi, yi, *size).fuse(x, y, tile).parallel(tile).vectorize(xi, lanes)
        self.img.compute_at(self.dst, tile).align_storage(x, lanes).vectorize(x, lanes, ROUND_UP)
        self.sums.compute_at(self.dst, tile).vectorize(x, lanes)
        self.sums.update().reorder(x, y, r.x, r.y).vectorize(x, 2 * lanes)
        self.column.compute_at(self.sums, r.x).tile(x, y, xi, yi, lanes, 12, ROUND_UP).vectorize(xi).unroll(yi)
        self.squared.compute_at(self.column, x).vectorize(x).unroll(y)

    def gpu(self, threads: Pair, each: Pair) -> None:
        # An odd width per thread keeps neighbouring threads in different banks of shared memory.
        r = self.window
        over_grid(self.dst, threads, each)
        in_shared(self.img, self.dst, threads)
        in_registers(self.sums, self.dst).update().reorder(x, y, r.x, r.y).unroll(x).unroll(y)
        in_registers(self.column, self.sums, r.x)
        in_registers(self.squared, self.sums, r.x)
