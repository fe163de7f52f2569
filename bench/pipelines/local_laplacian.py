"""The local Laplacian filter: two pyramids down, one up."""

from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, add, k, lerp, stage, x, y
from .schedules import Pair, in_registers, in_shared, over_grid, slide, strips, xi, yi

TOP, TONES = 5, 8
HALVE = (0.125, 0.375, 0.375, 0.125)


def far(i: hl.Var) -> hl.Expr:
    return i / 2 - 1 + 2 * (i % 2)


def halve(fine: hl.Func, name: str) -> tuple[hl.Func, hl.Func]:
    """The level above, and the half-way stage that has only its rows halved."""
    rest, taps = fine.args()[2:], list(enumerate(map(hl.f32, HALVE), -1))
    rows = stage(f"{name}_rows", fine.args(), add(tap * fine[(x, 2 * y + i, *rest)] for i, tap in taps))
    return stage(name, fine.args(), add(tap * rows[(2 * x + i, y, *rest)] for i, tap in taps)), rows


def double(coarse: hl.Func, name: str) -> tuple[hl.Func, hl.Func]:
    """The level below, and the half-way stage that has only its columns doubled."""
    rest, quarter = coarse.args()[2:], hl.f32(0.25)
    wide = stage(f"{name}_wide", coarse.args(), lerp(coarse[(x / 2, y, *rest)], coarse[(far(x), y, *rest)], quarter))
    return stage(name, coarse.args(), lerp(wide[(x, y / 2, *rest)], wide[(x, far(y), *rest)], quarter)), wide


class LocalLaplacian(Pipeline):
    CPU: ClassVar[Candidates] = {"direct": {"staged": 0}, "planes": {"staged": 1}, "rows": {"staged": 2}}
    GPU: ClassVar[Candidates] = {
        "1x4": {"down": (1, 4), "up": (2, 2), "shared": False},
        "2x4": {"down": (2, 4), "up": (2, 4), "shared": False},
        "shared": {"down": (1, 4), "up": (1, 2), "shared": True},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        img = hl.BoundaryConditions.repeat_edge(self.image(hl.Float(32), width, height))
        boost = self.scalar("boost")
        self.guide = [stage("guide0", (x, y), hl.clamp(img[x, y], 0, 1))]
        value = self.guide[0][x, y]
        distance = value - hl.f32(k) / (TONES - 1)
        self.toned = [stage("toned0", (x, y, k), value + boost * distance * hl.exp(-24 * distance * distance))]
        self.guide_rows: list[hl.Func] = []
        self.toned_rows: list[hl.Func] = []
        for level in range(1, TOP + 1):
            for name, levels, rows in (("guide", self.guide, self.guide_rows), ("toned", self.toned, self.toned_rows)):
                coarse, half_way = halve(levels[-1], f"{name}{level}")
                levels.append(coarse)
                rows.append(half_way)

        self.toned_up, self.toned_wide = zip(
            *(double(self.toned[i + 1], f"toned_up{i}") for i in range(TOP)), strict=True
        )
        self.merged = {TOP: stage(f"merged{TOP}", (x, y), self.band(TOP))}
        self.merged_wide = {}
        for level in reversed(range(TOP)):
            above, self.merged_wide[level] = double(self.merged[level + 1], f"merged_up{level}")
            self.merged[level] = stage(f"merged{level}", (x, y), self.band(level) + above[x, y])
        self.output(self.merged[0], width, height)

    def band(self, level: int) -> hl.Expr:
        depth = self.guide[level][x, y] * (TONES - 1)
        lower = hl.clamp(hl.i32(depth), 0, TONES - 2)
        details = [self.toned[level][x, y, lower + i] for i in range(2)]
        if level < TOP:
            details = [detail - self.toned_up[level][x, y, lower + i] for i, detail in enumerate(details)]
        return lerp(details[0], details[1], depth - lower)

    def cpu(self, lanes: int, staged: int) -> None:
        for level in range(TOP):
            rows = max(32 >> level, 4)
            guide, toned = strips(self.guide[level + 1], rows, lanes), strips(self.toned[level + 1], rows, lanes)
            toned.reorder(x, yi, k, y)
            self.guide_rows[level].compute_at(guide, yi).vectorize(x, lanes)
            self.toned_rows[level].compute_at(toned, yi).vectorize(x, lanes)
            self.merge_on_cpu(level, lanes, staged)
        self.merged[TOP].compute_root().vectorize(x, lanes)
        slide(self.toned[0].clone_in(self.toned_rows[0]), self.toned[1], lanes, k)

    def merge_on_cpu(self, level: int, lanes: int, staged: int) -> None:
        merged = self.merged[level].compute_root()
        merged.tile(x, y, xi, yi, 128, 16).parallel(y).vectorize(xi, lanes)
        for wide in (self.merged_wide[level], self.toned_wide[level])[: 2 if staged else 1]:
            wide.compute_at(merged, x).align_bounds(x, 2).split(x, x, xi, 2).unroll(xi).vectorize(x, lanes)
        if staged == 2:
            self.toned_up[level].compute_at(merged, xi).vectorize(x).unroll(k)
        if staged == 1:
            self.toned_up[level].compute_at(merged, yi).vectorize(x, lanes)

    def gpu(self, down: Pair, up: Pair, shared: bool) -> None:
        threads = (32, 4)
        for level in range(TOP):
            large = level < 2
            guide = over_grid(self.guide[level + 1], threads, (1, 4) if large else (1, 1))
            in_registers(self.guide_rows[level], guide)
            toned = over_grid(self.toned[level + 1], threads, down if large else (1, 1), [] if level or shared else [k])
            if level or shared:
                toned.gpu_blocks(k)
            in_registers(self.toned_rows[level], toned, *([] if level or shared else [k]))
            merged = over_grid(self.merged[level], threads, up if large else (1, 1))
            if level == 1:
                merged.align_bounds(x, 2).align_bounds(y, 2)
        over_grid(self.merged[TOP], threads)
        remapped = self.toned[0].clone_in(self.toned_rows[0])
        if shared:
            in_shared(remapped, self.toned[1], threads, (1, 3))
        else:
            in_registers(remapped, self.toned[1], k)
