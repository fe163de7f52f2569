"""The usual ways to lay a stage over a CPU or a GPU."""

from collections.abc import Sequence

import halide as hl

from .common import x, y

xi, yi, tile = hl.Var("xi"), hl.Var("yi"), hl.Var("tile")
block_x, block_y, thread_x, thread_y = (hl.Var(name) for name in ("bx", "by", "tx", "ty"))
GUARD, ROUND_UP = hl.TailStrategy.GuardWithIf, hl.TailStrategy.RoundUp

Pair = tuple[int, int]


def strips(func: hl.Func, rows: int, lanes: int) -> hl.Func:
    """Parallel strips over `y`, each walked row by row over `yi`."""
    return func.compute_root().split(y, y, yi, rows).parallel(y).vectorize(x, lanes)


def slide(func: hl.Func, consumer: hl.Func, lanes: int, strip: hl.Var = y) -> hl.Func:
    """Keeps only the rows that the consumer's walk over `yi` still needs."""
    return func.store_at(consumer, strip).compute_at(consumer, yi).vectorize(x, lanes)


def prefetch(
    loop: hl.Func | hl.Stage, source: hl.Func, at: hl.Var | hl.RVar, row: hl.Var | hl.RVar, ahead: int
) -> None:
    # Given by position, an input image is taken for a stage, and the prefetch is dropped.
    what = {"image" if isinstance(source, hl.ImageParam) else "func": source, "at": at, "from": row}
    loop.prefetch(**what, offset=ahead, strategy=hl.PrefetchBoundStrategy.NonFaulting)


def over_grid(
    func: hl.Func, threads: Pair, each: Pair = (1, 1), inner: Sequence[hl.Var] = (), vector: bool = True
) -> hl.Func:
    """One kernel in which a thread owns `each` elements, and all of the `inner` axes.

    A stencil over registers must not be a `vector`: overlapping vector reads send its producer to local memory.
    """
    func.compute_root().tile(x, y, xi, yi, *each).tile(x, y, block_x, block_y, thread_x, thread_y, *threads)
    func.reorder(xi, yi, *inner, thread_x, thread_y, block_x, block_y)
    func.gpu_blocks(block_x, block_y).gpu_threads(thread_x, thread_y).unroll(yi)
    func.never_partition_all()  # Copies of the kernel for the border blocks would only triple its size.
    return func.vectorize(xi) if vector and each[0] in (2, 4, 8) else func.unroll(xi)


def in_shared(func: hl.Func, consumer: hl.Func, threads: Pair, each: Pair = (1, 1)) -> hl.Func:
    """The block's threads compute the tile together, in as many turns as its halo needs."""
    func.compute_at(consumer, block_x).tile(x, y, xi, yi, *each).unroll(xi).unroll(yi)
    func.tile(x, y, thread_x, thread_y, *threads, GUARD).reorder(xi, yi, x, y, thread_x, thread_y)
    return func.gpu_threads(thread_x, thread_y)


def in_registers(func: hl.Func, consumer: hl.Func, at: hl.Var | hl.RVar = thread_x, lanes: int = 1) -> hl.Func:
    """Each thread computes what it needs; `lanes` above 1 widens it to aligned vectors."""
    across, down = func.args()[:2]
    func.compute_at(consumer, at)
    if lanes > 1:
        func.align_bounds(across, lanes).vectorize(across, lanes)
    return func.unroll(across).unroll(down)
