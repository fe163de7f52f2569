"""Pipelines that read or write interleaved 8-bit colour."""

from typing import ClassVar

import halide as hl

from .common import Candidates, Pipeline, add, c, stage, x, y
from .schedules import Pair, in_registers, in_shared, over_grid, slide, strips, thread_x, thread_y, xi, yi

byte = hl.Var("byte")


def load_words(src: hl.ImageParam, consumer: hl.Func) -> None:
    """Each thread reads its pixels four bytes at a time."""
    staged = src.in_(consumer).compute_at(consumer, thread_x)
    staged.fuse(hl._0, hl._1, byte).vectorize(byte, 4).unroll(byte).unroll(hl._2)


class SharpenRgb(Pipeline):
    TAPS = (1, 4, 6, 4, 1)
    CPU: ClassVar[Candidates] = {"planar": {"interleaved": False}, "interleaved": {"interleaved": True}}
    GPU: ClassVar[Candidates] = {
        "2x8": {"threads": (64, 2), "each": (2, 8), "shared": False},
        "shared1x4": {"threads": (64, 4), "each": (1, 4), "shared": True},
    }

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.image(hl.UInt(8), 3, width, height)
        img, taps = hl.BoundaryConditions.repeat_edge(src), list(enumerate(self.TAPS, -2))
        self.column = stage("column", (x, y, c), add(tap * hl.u16(img[c, x, y + i]) for i, tap in taps))
        soft = (add(tap * self.column[x + i, y, c] for i, tap in taps) + 128) >> 8
        sharp = hl.u8(hl.clamp(2 * hl.i16(src[c, x, y]) - hl.i16(soft), 0, 255))
        self.output(stage("dst", (c, x, y), sharp), 3, width, height)

    def cpu(self, lanes: int, interleaved: bool) -> None:
        strips(self.dst, 24, 2 * lanes)
        self.column.compute_at(self.dst, yi).reorder(c, x, y).vectorize(x, 2 * lanes)
        if interleaved:  # The nested vectors are dense runs of bytes.
            self.column.reorder_storage(c, x, y).vectorize(c)
            self.dst.vectorize(c)
        else:
            self.column.unroll(c)
            self.dst.unroll(c)

    def gpu(self, threads: Pair, each: Pair, shared: bool) -> None:
        over_grid(self.dst, threads, each, inner=[c], vector=False).unroll(c)
        if shared:
            in_shared(self.column, self.dst, threads, (1, each[1])).reorder(xi, yi, c, x, y, thread_x, thread_y)
        else:
            in_registers(self.column, self.dst)
        self.column.unroll(c)


class Yuv420(Pipeline):
    CHROMA = ((-38, -74, 112), (112, -94, -18))
    CPU: ClassVar[Candidates] = {"apart": {"together": False}, "together": {"together": True}}
    GPU: ClassVar[Candidates] = {"bytes": {"words": False}, "words": {"words": True}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        src = self.src = self.image(hl.UInt(8), 3, width, height)
        weighted = add(weight * hl.u16(src[i, x, y]) for i, weight in enumerate((66, 129, 25)))
        self.luma = stage("luma", (x, y), hl.u8((weighted + 128) / 256 + 16))
        four = [add(hl.u16(src[i, 2 * x + j % 2, 2 * y + j // 2]) for j in range(4)) for i in range(3)]
        mixed = [add(weight * hl.i32(four[i]) for i, weight in enumerate(row)) for row in self.CHROMA]
        self.chroma = stage("chroma", (c, x, y), hl.u8((hl.mux(c, mixed) + 512) / 1024 + 128))
        self.output(self.luma, width, height)
        self.output(self.chroma, 2, width // 2, height // 2)
        self.dst = [self.luma, self.chroma]

    def cpu(self, lanes: int, together: bool) -> None:
        strips(self.luma, 8, 4 * lanes)
        strips(self.chroma, 4, 2 * lanes).unroll(c)
        if together:  # A strip of the source is still in the cache for its second reader.
            self.chroma.compute_with(self.luma, y)

    def gpu(self, words: bool) -> None:
        over_grid(self.luma, (32, 4), (4, 2) if words else (1, 8), vector=False)
        over_grid(self.chroma, (32, 4), (2, 1) if words else (1, 2), inner=[c], vector=False).unroll(c)
        for output in self.dst if words else []:
            load_words(self.src, output)


class Camera(Pipeline):
    BLACK, WHITE = 25, 1023
    MATRIX = ((434, -122, -56), (-72, 380, -52), (8, -150, 398))
    CPU: ClassVar[Candidates] = {"gather": {"vector": True}, "scalar": {"vector": False}}
    GPU: ClassVar[Candidates] = {"2x2": {"each": (2, 2)}, "2x4": {"each": (2, 4)}}

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        raw, gamma = self.image(hl.UInt(16), width, height), self.scalar("gamma")
        level = stage("level", (x, y), hl.min(raw[x + 4, y + 4], self.WHITE))
        brightest = hl.max(level[x, y - 2], level[x, y + 2], level[x - 2, y], level[x + 2, y])
        self.clean = stage("clean", (x, y), hl.min(level[x, y], brightest))
        colours = self.demosaic(self.clean)
        mixed = [add(weight * hl.i32(colours[i]) for i, weight in enumerate(row)) / 256 for row in self.MATRIX]
        self.mixed = stage("mixed", (x, y, c), hl.u16(hl.clamp(hl.mux(c, mixed), 0, self.WHITE)))
        linear = hl.f32(hl.max(x - self.BLACK, 0)) / (self.WHITE - self.BLACK)
        self.curve = stage("curve", (x,), hl.u8(255 * hl.pow(linear, 1 / gamma) + hl.f32(0.5)))
        toned = self.curve[hl.unsafe_promise_clamped(hl.i32(self.mixed[x, y, c]), 0, self.WHITE)]
        self.output(stage("dst", (c, x, y), toned), 3, width - 8, height - 8)

    @staticmethod
    def demosaic(clean: hl.Func) -> list[hl.Expr]:
        def mean(a: hl.Expr, b: hl.Expr) -> hl.Expr:
            return (a + b + 1) / 2

        def by_site(*values: hl.Expr) -> hl.Expr:
            return hl.select(y % 2 == 0, hl.select(x % 2 == 0, *values[:2]), hl.select(x % 2 == 0, *values[2:]))

        here, left, right, above, under = (clean[x + i, y + j] for i, j in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)))
        across, down = mean(left, right), mean(above, under)
        corners = mean(*(mean(clean[x - 1, y + j], clean[x + 1, y + j]) for j in (-1, 1)))
        between = hl.select(hl.absd(left, right) < hl.absd(above, under), across, down)
        return [
            by_site(across, here, corners, down),
            by_site(here, between, between, here),
            by_site(down, corners, here, across),
        ]

    def cpu(self, lanes: int, vector: bool) -> None:
        self.curve.compute_root().vectorize(x, lanes)
        self.dst.split(y, y, yi, 64).parallel(y).split(yi, yi, hl.Var("row"), 2).unroll(c)
        if vector:
            self.dst.vectorize(x, 2 * lanes)
        else:
            self.dst.unroll(x, 4)
        self.mixed.compute_at(self.dst, yi).reorder(c, y, x).unroll(c).unroll(y).vectorize(x, 2 * lanes)
        slide(self.clean, self.dst, 2 * lanes)

    def gpu(self, each: Pair) -> None:
        self.curve.compute_root().gpu_tile(x, xi, 128)
        over_grid(self.dst, (32, 8), each, inner=[c], vector=False).unroll(c)
        in_shared(self.clean, self.dst, (32, 8))
