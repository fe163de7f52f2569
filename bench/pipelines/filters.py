"""Morphology, windows of a run-time size, iterated stencils and an integral image."""

import math
from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, add, c, k, stage, x, y
from .schedules import (
    GUARD,
    Pair,
    block_x,
    in_registers,
    in_shared,
    over_grid,
    slide,
    strips,
    thread_x,
    thread_y,
    tile,
    xi,
    yi,
)


class Opening(Pipeline):
    CPU: ClassVar[Candidates] = {"slide72": {"rows": 72}, "slide135": {"rows": 135}}
    GPU: ClassVar[Candidates] = {"halves": {"fused": False}, "shared": {"fused": True}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        img, reach = hl.BoundaryConditions.repeat_edge(self.image(hl.UInt(8), width, height)), range(-4, 5)
        self.least_down = stage("least_down", (x, y), hl.min(*(img[x, y + i] for i in reach)))
        self.eroded = stage("eroded", (x, y), hl.min(*(self.least_down[x + i, y] for i in reach)))
        self.most_down = stage("most_down", (x, y), hl.max(*(self.eroded[x, y + i] for i in reach)))
        self.output(stage("dst", (x, y), hl.max(*(self.most_down[x + i, y] for i in reach))), width, height)

    def cpu(self, lanes: int, rows: int) -> None:
        strips(self.dst, rows, 4 * lanes)
        for producer in (self.least_down, self.eroded, self.most_down):
            slide(producer.align_storage(x, 4 * lanes), self.dst, 4 * lanes)

    def gpu(self, fused: bool) -> None:
        threads = (32, 8) if fused else (32, 4)
        over_grid(self.dst, threads, (4, 4), vector=False)
        in_registers(self.most_down, self.dst)
        if fused:
            in_shared(self.eroded, self.dst, threads, (4, 1))
            in_shared(self.least_down, self.dst, threads, (1, 5))
        else:
            in_registers(self.least_down, over_grid(self.eroded, threads, (4, 4), vector=False))


class Gaussian(Pipeline):
    CPU: ClassVar[Candidates] = {"rows": {"columns": 3840}, "tiles": {"columns": 384}}
    GPU: ClassVar[Candidates] = {"1x8": {"each": (1, 8)}, "1x4": {"each": (1, 4)}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        img = hl.BoundaryConditions.mirror_image(self.image(hl.Float(32), width, height))
        radius = hl.Param(hl.Int(32), "radius")
        radius.set_estimate(10)
        self.arguments.append(radius)
        tap = self.tap = hl.RDom([(-radius, 2 * radius + 1)]).x
        bell = stage("bell", (k,), hl.exp(hl.f32(-4.5) * hl.f32(k * k) / hl.f32(radius * radius)))
        self.weight = stage("weight", (k,), bell[k] / hl.sum(bell[tap]))
        self.down, self.across = (stage(name, (x, y), hl.f32(0)) for name in ("down", "across"))
        self.down[x, y] += self.weight[tap] * img[x, y + tap]
        self.column = stage("column", (x, y), self.down[x, y])
        self.across[x, y] += self.weight[tap] * self.column[x + tap, y]
        self.output(stage("dst", (x, y), self.across[x, y]), width, height)

    def cpu(self, lanes: int, columns: int) -> None:
        part = hl.Var("part")
        self.weight.compute_root()
        self.dst.tile(x, y, part, yi, columns, 72).fuse(x, y, tile).parallel(tile).split(part, x, xi, 8 * lanes)
        self.column.compute_at(self.dst, yi).split(x, x, xi, 4 * lanes)
        for total, user in ((self.down, self.column), (self.across, self.dst)):
            user.vectorize(xi, lanes).unroll(xi)
            total.compute_at(user, x).vectorize(x, lanes).unroll(x)
            total.update().reorder(x, self.tap).vectorize(x, lanes).unroll(x)

    def gpu(self, each: Pair) -> None:
        self.weight.compute_root().gpu_tile(k, xi, 32)
        for total, user in ((self.down, self.column), (self.across, self.dst)):
            in_registers(total, over_grid(user, (64, 4), each))
            total.update().reorder(x, y, self.tap).unroll(x).unroll(y)


class Diffuse(Pipeline):
    STEPS = 8
    CPU: ClassVar[Candidates] = {"480x40": {"size": (480, 40)}, "960x60": {"size": (960, 60)}}
    GPU: ClassVar[Candidates] = {"fused2": {"fused": 2}, "fused4": {"fused": 4}, "fused8": {"fused": 8}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.heat = [self.image(hl.Float(32), width, height)]
        for step in range(self.STEPS):
            old = hl.BoundaryConditions.repeat_edge(self.heat[-1], [hl.Range(0, width), hl.Range(0, height)])
            near = add(old[x + i, y + j] for i, j in ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)))
            self.heat.append(stage(f"heat{step}", (x, y), hl.f32(0.2) * near))
        self.output(self.heat[-1], width, height)

    def cpu(self, lanes: int, size: Pair) -> None:
        self.dst.tile(x, y, xi, yi, *size).fuse(x, y, tile).parallel(tile).vectorize(xi, lanes)
        for inner in self.heat[1:-1]:
            inner.compute_at(self.dst, tile).align_storage(x, lanes).vectorize(x, lanes)

    def gpu(self, fused: int) -> None:
        for end in range(fused, self.STEPS + 1, fused):
            over_grid(self.heat[end], (32, 8), (2, 4), vector=False)
            for inner in self.heat[end - fused + 1 : end]:
                in_shared(inner, self.heat[end], (32, 8), (1, 3))


class Threshold(Pipeline):
    RADIUS = 15
    CPU: ClassVar[Candidates] = {"256": {"columns": 256}, "1024": {"columns": 1024}}
    GPU: ClassVar[Candidates] = {"ahead48": {"ahead": 48}, "ahead96": {"ahead": 96}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.image(hl.UInt(8), width, height)
        column, row = self.steps = hl.RDom([(0, width)]).x, hl.RDom([(0, height)]).x
        across, total = self.scans = [stage(name, (x, y), hl.undef(hl.UInt(32))) for name in ("across", "total")]
        self.feeds = [stage("pixels", (x, y), hl.u32(src[x, y]))]
        across[0, y] = hl.u32(0)
        across[column + 1, y] = across[column, y] + self.feeds[0][column, y]
        self.feeds.append(stage("sums", (x, y), across[x, y]))
        total[x, 0] = hl.u32(0)
        total[x, row + 1] = total[x, row] + self.feeds[1][x, row]
        left, top = (hl.max(hl.likely(at - self.RADIUS), 0) for at in (x, y))
        right, bottom = (hl.min(hl.likely(at + self.RADIUS + 1), end) for at, end in ((x, width), (y, height)))
        near = total[right, bottom] - total[left, bottom] - total[right, top] + total[left, top]
        bright = hl.u32(src[x, y]) * hl.u32((bottom - top) * (right - left)) * 100 > near * 85
        self.output(stage("dst", (x, y), hl.select(bright, hl.u8(255), hl.u8(0))), width, height)

    def cpu(self, lanes: int, columns: int) -> None:
        (across, total), (column, row) = self.scans, self.steps
        across.compute_root().update(1).unroll(column, 16).parallel(y, 24)
        total.compute_root().update(0).vectorize(x, lanes, GUARD)
        total.update(1).split(x, x, xi, columns, GUARD).reorder(xi, row, x).vectorize(xi, lanes).parallel(x)
        strips(self.dst, 72, 2 * lanes)

    def gpu(self, ahead: int) -> None:
        # A thread scans a line and loads far ahead. The first scan is stored transposed, so that its writes coalesce.
        self.scans[0].reorder_storage(y, x)
        for scan, feed, step, line, along in zip(self.scans, self.feeds, self.steps, (y, x), (x, y), strict=True):
            batch, turn = hl.RVar("batch"), hl.RVar("turn")
            scan.compute_root().update(0).gpu_tile(line, block_x, thread_x, 32, GUARD)
            scan.update(1).split(step, batch, turn, ahead).unroll(turn).gpu_tile(line, block_x, thread_x, 32, GUARD)
            feed.compute_at(scan, batch).unroll(along)
        over_grid(self.dst, (64, 4), (1, 4))


class Lanczos(Pipeline):
    CPU: ClassVar[Candidates] = {"gather": {"turned": False}, "turned": {"turned": True}}
    GPU: ClassVar[Candidates] = {"passes": {"shared": False}, "shared": {"shared": True}}

    def __init__(self, height: int, width: int, to_height: int, to_width: int) -> None:
        super().__init__(height, width)
        src = self.image(hl.Float(32), width, height, 3)
        self.tables: list[hl.Func] = []
        rows, columns = self.window(y, height, to_height), self.window(x, width, to_width)
        # Halide cannot bound a tile's columns, which come from floats, so it is told their place and their count.
        inside = hl.unsafe_promise_clamped(x, 0, width - 1)
        self.tile_columns = math.ceil(64 * width / to_width) + len(columns) + 1
        self.column = stage("column", (x, y, c), add(weight * src[inside, row, c] for row, weight in rows))
        self.resized = stage("resized", (x, y, c), add(weight * self.column[at, y, c] for at, weight in columns))
        self.output(stage("dst", (x, y, c), self.resized[x, y, c]), to_width, to_height, 3)

    def window(self, axis: hl.Var, old: int, new: int) -> list[tuple[hl.Expr, hl.Expr]]:
        """Each tap's source position and weight."""
        stretch, taps = max(old / new, 1), range(max(math.ceil(6 * old / new), 6))
        centre = (hl.f32(axis) + hl.f32(0.5)) * hl.f32(old / new) - hl.f32(0.5)
        first = hl.i32(hl.ceil(centre - hl.f32(3 * stretch)))
        distance = (hl.f32(first + k) - centre) / hl.f32(stretch)
        angle = hl.f32(math.pi) * distance
        lobe = hl.select(hl.abs(distance) < 3, 3 * hl.sin(angle) * hl.sin(angle / 3) / (angle * angle), hl.f32(0))
        raw = stage(f"raw_{axis.name()}", (axis, k), hl.select(hl.abs(distance) < hl.f32(1e-4), hl.f32(1), lobe))
        weight = stage(f"weight_{axis.name()}", (axis, k), raw[axis, k] / add(raw[axis, i] for i in taps))
        self.tables += [raw, weight]
        return [(hl.clamp(first + i, 0, old - 1), weight[axis, i]) for i in taps]

    def cpu(self, lanes: int, turned: bool) -> None:
        for table in self.tables:
            table.compute_root().vectorize(table.args()[0], lanes).parallel(k)
        if not turned:
            strips(self.dst, 16, lanes).parallel(c)
            self.column.compute_at(self.dst, yi).vectorize(x, lanes)
            return
        # The second pass runs down a transposed strip, where it needs no gather.
        self.dst.split(y, tile, y, lanes).tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi).parallel(tile).parallel(c)
        self.resized.compute_at(self.dst, tile).reorder_storage(y, x).reorder(y, x).vectorize(y)
        self.resized.in_().compute_at(self.dst, x).reorder_storage(y, x).vectorize(y).unroll(x)
        strip = self.column.in_().compute_at(self.dst, tile).reorder_storage(y, x)
        strip.tile(x, y, xi, yi, 8, 8).vectorize(yi).unroll(xi)
        self.column.compute_at(strip, x).vectorize(x).unroll(y)

    def gpu(self, shared: bool) -> None:
        for table in self.tables:
            table.compute_root().gpu_tile(table.args()[0], xi, 128).gpu_blocks(k)
        over_grid(self.dst, (64, 4), (1, 2), inner=[c]).unroll(c)
        if shared:
            in_shared(self.column, self.dst, (64, 4)).reorder(xi, yi, c, x, y, thread_x, thread_y).unroll(c)
            self.column.bound_storage(x, self.tile_columns)
        else:
            over_grid(self.column, (64, 2), (4, 1), inner=[c]).unroll(c)
