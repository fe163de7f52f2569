"""The recursive blur. Halide vectorises a scan only across it, so rows are filtered as the columns of a transpose."""

from dataclasses import dataclass
from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, lerp, stage, x, y
from .schedules import block_x, in_shared, over_grid, prefetch, thread_x, xi, yi


@dataclass
class Half:
    """Down the columns, up again, and a transpose."""

    source: hl.Func
    feeds: list[hl.Func]  # what each scan reads in its loop, as stages that can be loaded ahead
    down: hl.Func
    up: hl.Func
    turned: hl.Func
    row: hl.RVar


def filter_columns(source: hl.Func, height: int, alpha: hl.Param, name: str) -> Half:
    # Each scan starts from a copy of its first row, so that it takes exactly `height` steps.
    row = hl.RDom([(0, height)]).x
    down, up = (stage(f"{name}_{way}", (x, y), hl.undef(hl.Float(32))) for way in ("down", "up"))
    feeds = [stage(f"{name}_feed0", (x, y), source[x, y])]
    down[x, -1] = source[x, 0]
    down[x, row] = lerp(down[x, row - 1], feeds[0][x, row], alpha)
    feeds.append(stage(f"{name}_feed1", (x, y), down[x, y]))
    up[x, height] = down[x, height - 1]
    up[x, height - 1 - row] = lerp(up[x, height - row], feeds[1][x, height - 1 - row], alpha)
    return Half(source, feeds, down, up, stage(name, (x, y), up[y, x]), row)


class IirBlur(Pipeline):
    CPU: ClassVar[Candidates] = {"16": {"columns": 16}, "32": {"columns": 32}, "48": {"columns": 48}}
    GPU: ClassVar[Candidates] = {"ahead24": {"ahead": 24}, "ahead48": {"ahead": 48}, "ahead96": {"ahead": 96}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.image(hl.Float(32), width, height)
        alpha = self.scalar("alpha")
        columns = filter_columns(src, height, alpha, "columns")
        self.halves = columns, filter_columns(columns.turned, width, alpha, "rows")
        self.output(self.halves[1].turned, width, height)

    def cpu(self, lanes: int, columns: int) -> None:
        strip = hl.Var("strip")
        for half in self.halves:
            turned = half.turned.compute_root().split(y, strip, y, columns).parallel(strip)
            turned.tile(x, y, xi, yi, 8, 8).reorder(xi, yi, x, y).vectorize(xi).unroll(yi)
            half.up.in_(turned).compute_at(turned, x).reorder_storage(y, x).vectorize(x).unroll(y)
            for scan in (half.down, half.up):
                scan.compute_at(turned, strip).update(0).vectorize(x, lanes)
                scan.update(1).reorder(x, half.row).vectorize(x, lanes).unroll(x)
            prefetch(half.down.update(1), half.source, half.row, half.row, 16)

    def gpu(self, ahead: int) -> None:
        # There is only a thread to a column, so each loads many rows ahead to hide the latency.
        for half in self.halves:
            for scan, feed in zip((half.down, half.up), half.feeds, strict=True):
                batch, step = hl.RVar("batch"), hl.RVar("step")
                scan.compute_root().update(0).gpu_tile(x, block_x, thread_x, 32)
                scan.update(1).split(half.row, batch, step, ahead).unroll(step).gpu_tile(x, block_x, thread_x, 32)
                feed.compute_at(scan, batch).unroll(y)
            over_grid(half.turned, (32, 8), (1, 4))
            in_shared(half.up.in_(half.turned).align_storage(x, 33), half.turned, (32, 8), (1, 4))
