"""Pipelines whose reads or writes depend on the data."""

from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, add, c, lerp, stage, x, y, z
from .schedules import GUARD, Pair, block_x, in_registers, over_grid, strips, thread_x, thread_y, xi, yi


class Equalize(Pipeline):
    CPU: ClassVar[Candidates] = {"scalar": {"vector": False}, "vector": {"vector": True}}
    GPU: ClassVar[Candidates] = {
        "rows4": {"rows": 4, "each": (4, 4)},
        "rows8": {"rows": 8, "each": (8, 2)},
        "rows16": {"rows": 16, "each": (4, 8)},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.src = self.image(hl.UInt(8), width, height)
        self.pixel, self.bin = hl.RDom([(0, width), (0, height)]), hl.RDom([(0, 256)])
        self.counts = stage("counts", (x,), hl.u32(0))
        self.counts[hl.i32(src[self.pixel.x, self.pixel.y])] += hl.u32(1)
        # A masked sum in place of the scan, which Halide could only run on one thread.
        self.below = stage("below", (x,), hl.u32(0))
        self.below[x] += hl.select(self.bin.x <= x, self.counts[self.bin.x], hl.u32(0))
        self.table = stage("table", (x,), hl.u8(hl.u64(self.below[x]) * 255 / (height * width)))
        self.output(stage("dst", (x, y), self.table[hl.i32(src[x, y])]), width, height)

    def count_by_strips(self, rows: int) -> tuple[hl.Func, hl.RVar, hl.RVar]:
        strip, row = hl.RVar("strip"), hl.RVar("row")
        return self.counts.update().split(self.pixel.y, strip, row, rows).rfactor(strip, y), strip, row

    def cpu(self, lanes: int, vector: bool) -> None:
        partial, strip, _ = self.count_by_strips(45)
        partial.compute_root().vectorize(x, lanes).update().parallel(y).unroll(self.pixel.x, 8)
        self.counts.compute_root().vectorize(x, lanes).update().reorder(x, strip).vectorize(x, lanes)
        self.below.compute_root().vectorize(x, lanes).update().vectorize(x, lanes)
        self.table.compute_root()
        self.dst.parallel(y, 45).split(x, x, xi, 4 * lanes if vector else 8)
        if vector:
            self.dst.vectorize(xi)
        else:
            self.dst.unroll(xi)

    def gpu(self, rows: int, each: Pair) -> None:
        partial, strip, row = self.count_by_strips(rows)
        turn, thread, outer, inner = (hl.RVar(name) for name in ("turn", "thread", "outer", "inner"))
        stored = partial.in_().compute_root().gpu_blocks(y).gpu_threads(x)
        partial.compute_at(stored, y).store_in(hl.MemoryType.GPUShared).gpu_threads(x)
        counting = partial.update().atomic().split(self.pixel.x, turn, thread, 256)
        counting.reorder(turn, row, thread).gpu_threads(thread).unroll(turn)
        self.src.in_(partial).compute_at(partial, row).unroll(hl._0)
        self.counts.compute_root().gpu_tile(x, xi, 256)
        merging = self.counts.update().atomic().split(strip, outer, inner, 18)
        merging.reorder(inner, x, outer).unroll(inner).gpu_blocks(outer).gpu_threads(x)
        self.table.compute_root().gpu_tile(x, block_x, thread_x, 32)
        self.below.compute_at(self.table, thread_x).update().unroll(self.bin.x, 64)
        over_grid(self.dst, (64, 2), each)
        in_registers(self.src.in_(self.dst), self.dst, lanes=each[0])


class BilateralGrid(Pipeline):
    CELL = BINS = 8
    TAPS = (1, 4, 6, 4, 1)
    CPU: ClassVar[Candidates] = {
        "rows": {"planes": False, "paired": True},
        "planes": {"planes": True, "paired": True},
        "scalar": {"planes": True, "paired": False},
    }
    GPU: ClassVar[Candidates] = {
        "1x8": {"splat": (32, 4), "each": (1, 8), "shared": False},
        "shared1x8": {"splat": (16, 8), "each": (1, 8), "shared": True},
        "shared4x2": {"splat": (32, 2), "each": (4, 2), "shared": True},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        cell, bins = self.CELL, self.BINS
        src = self.image(hl.Float(32), width, height)
        img = hl.BoundaryConditions.repeat_edge(src)
        r = self.within = hl.RDom([(0, cell), (0, cell)])
        self.level = stage("level", (x, y), hl.clamp(img[x - cell // 2, y - cell // 2], 0, 1))
        self.bin = stage("bin", (x, y), hl.clamp(hl.i32(self.level[x, y] * bins + hl.f32(0.5)), 0, bins))
        at = x * cell + r.x, y * cell + r.y
        self.cells = stage("cells", (x, y, z, c), hl.f32(0))
        self.cells[x, y, self.bin[at], c] += hl.select(c == 0, self.level[at], hl.f32(1))

        taps, grid = list(enumerate(self.TAPS, -2)), (x, y, z, c)
        self.along_z = stage("along_z", grid, add(tap * self.cells[x, y, z + i, c] for i, tap in taps))
        self.along_x = stage("along_x", grid, add(tap * self.along_z[x + i, y, z, c] for i, tap in taps))
        smooth = self.smooth = stage("smooth", grid, add(tap * self.along_x[x, y + i, z, c] for i, tap in taps))

        across, down = hl.f32(x % cell) / cell, hl.f32(y % cell) / cell
        in_x = self.in_x = stage("in_x", grid, lerp(smooth[x / cell, y, z, c], smooth[x / cell + 1, y, z, c], across))
        in_xy = self.in_xy = stage("in_xy", grid, lerp(in_x[x, y / cell, z, c], in_x[x, y / cell + 1, z, c], down))
        depth = hl.clamp(src[x, y], 0, 1) * bins
        lower = hl.clamp(hl.i32(depth), 0, bins)
        value, count = (lerp(in_xy[x, y, lower, i], in_xy[x, y, lower + 1, i], depth - lower) for i in range(2))
        self.output(stage("dst", (x, y), value / count), width, height)

    def cpu(self, lanes: int, planes: bool, paired: bool) -> None:
        r = self.within
        self.along_x.compute_root().reorder(x, z, c, y).parallel(y, 4).vectorize(x, lanes)
        self.along_z.compute_at(self.along_x, y).reorder(z, x, c, y).vectorize(x, lanes).unroll(z)
        self.cells.compute_at(self.along_z, y).vectorize(x, lanes)
        if paired:  # A sample is added to its cell's sum and count at once.
            self.cells.reorder_storage(c, x, z, y).reorder(c, x, z, y).unroll(c)
            self.cells.update().reorder(c, x, r.x, r.y, y).vectorize(c).unroll(x, 4)
        else:
            self.cells.update().reorder(c, r.x, x, r.y, y).unroll(c).unroll(r.x)
        for row in (self.level, self.bin):
            row.compute_at(self.cells, r.y).vectorize(x, lanes)
        self.dst.tile(x, y, xi, yi, 128, self.CELL).vectorize(xi, lanes).parallel(y, 6)
        self.smooth.compute_at(self.dst, y).vectorize(x, lanes)
        self.in_x.compute_at(self.dst, x).vectorize(x, self.CELL)
        if planes:
            self.in_xy.compute_at(self.dst, xi).vectorize(x).unroll(c).unroll(z)

    def gpu(self, splat: Pair, each: Pair, shared: bool) -> None:
        r = self.within
        over_grid(self.along_z, splat, inner=[z, c]).unroll(z).unroll(c)
        self.cells.compute_at(self.along_z, block_x).reorder(c, z, x, y).gpu_threads(x, y).unroll(c).unroll(z)
        self.cells.update().reorder(c, r.x, r.y, x, y).gpu_threads(x, y).unroll(c).unroll(r.x).unroll(r.y, 2)
        over_grid(self.smooth, (32, 4), (1, 8))
        self.smooth.fuse(z, c, z).gpu_blocks(z)
        in_registers(self.along_x, self.smooth)
        over_grid(self.dst, (32, 4), each)
        if shared:
            staged = self.in_x if each[0] == 1 else self.smooth.in_()
            staged.compute_at(self.dst, block_x).split(x, x, thread_x, 32, GUARD).split(z, z, thread_y, 4, GUARD)
            staged.reorder(c, x, y, z, thread_x, thread_y).gpu_threads(thread_x, thread_y).unroll(c)


class Resize(Pipeline):
    """A pixel travels as one u32: Halide would otherwise gather its four bytes one by one."""

    CPU: ClassVar[Candidates] = {"direct": {"rows": 0}, "rows": {"rows": 16}}
    GPU: ClassVar[Candidates] = {
        "1x4": {"threads": (64, 4), "each": (1, 4)},
        "1x8": {"threads": (128, 1), "each": (1, 8)},
        "2x4": {"threads": (64, 2), "each": (2, 4)},
        "4x2": {"threads": (32, 4), "each": (4, 2)},
    }

    def __init__(self, height: int, width: int, to_height: int, to_width: int) -> None:
        super().__init__(height, width)
        src = self.image(hl.UInt(32), width, height)
        across = (hl.f32(x) + hl.f32(0.5)) * hl.f32(width / to_width) - hl.f32(0.5)
        down = (hl.f32(y) + hl.f32(0.5)) * hl.f32(height / to_height) - hl.f32(0.5)
        left, top = hl.i32(hl.floor(across)), hl.i32(hl.floor(down))
        near, far = (src[hl.clamp(left + i, 0, width - 1), y] for i in range(2))
        shifts = (0, 8, 16, 24)
        starts, ends = ([hl.f32(hl.i32((pixel >> s) & 255)) for s in shifts] for pixel in (near, far))
        blends = (lerp(start, end, across - left) for start, end in zip(starts, ends, strict=True))
        self.rows = stage("rows", (x, y), tuple(blends))
        above, under = (self.rows[x, hl.clamp(top + i, 0, height - 1)] for i in range(2))
        channels = (hl.i32(hl.round(lerp(above[i], under[i], down - top))) << s for i, s in enumerate(shifts))
        self.output(stage("dst", (x, y), hl.u32(add(channels))), to_width, to_height)

    def cpu(self, lanes: int, rows: int) -> None:
        if rows:
            self.dst.tile(x, y, xi, yi, 256, rows).parallel(y).vectorize(xi, lanes)
            self.rows.compute_at(self.dst, x).split(x, x, xi, lanes).reorder(xi, y, x).vectorize(xi)
        else:
            strips(self.dst, 16, lanes)

    def gpu(self, threads: Pair, each: Pair) -> None:
        over_grid(self.dst, threads, each)
