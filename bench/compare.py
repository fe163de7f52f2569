"""One run: every chosen column on every chosen workload, one measurement at a time."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .peers import Settings
from .problem import Absent, Problem, make_problem
from .worker import Outcome, Worker, peer_module

WARM_UP_JOBS, REMATCHES = 16, 3


@dataclass(frozen=True)
class Column:
    title: str
    module: str
    part: slice  # which of the module's variants are its own
    devices: tuple[str, ...] = ("cpu", "cuda")


ALL, FIRST, SECOND = slice(None), slice(0, 1), slice(1, 2)
ANYWHERE = ("cpu", "cuda", "vulkan", "webgpu")
# In the order of running. The peers come first, so that Weft's whole result is held against one of theirs.
COLUMNS = {
    "halide": Column("Halide", "halide_aot", ALL),
    "eager": Column("PyTorch eager", "pytorch", FIRST),
    "compile": Column("torch.compile", "pytorch", SECOND),
    "blas": Column("OpenBLAS", "blas", ALL, ("cpu",)),
    "triton": Column("Triton", "triton_matmul", ALL, ("cuda",)),
    "nvcc": Column("nvcc", "kernels", ALL, ("cuda",)),
    "pocl": Column("PoCL", "kernels", ALL, ("cpu",)),
    "weft-cuda": Column("Weft on CUDA", "weft", SECOND, ("vulkan", "webgpu")),
    "weft-core": Column("Weft on one native core", "weft", SECOND, ("wasm",)),
    "floor": Column("Floor", "floor", ALL, ANYWHERE),
    "weft": Column("Weft", "weft", FIRST, (*ANYWHERE, "wasm")),
}
# Their first run leaves something on disk: the CUDA driver's cache, Inductor's, or Weft's results.
REHEARSED = ("halide", "compile", "triton", "weft", "weft-cuda")


@dataclass
class Row:
    workload: str
    size: tuple[int, ...]
    bytes_moved: int
    cells: dict[str, dict[str, Outcome]]  # by column, then variant


def variants_of(column: str, problem: Problem, settings: Settings) -> list[str]:
    return list(peer_module(COLUMNS[column].module).variants(problem, settings)[COLUMNS[column].part])


def measure_cell(column: str, problem: Problem, worker: Worker) -> dict[str, Outcome]:
    try:
        variants = variants_of(column, problem, worker.settings)
    except Absent as error:
        return {column: Outcome({}, "absent", str(error))}
    cell = {}
    for variant in variants:
        outcome = cell[variant] = worker.measure(problem, variant)
        shown = f"{outcome.figures['median_ms']:.4f} ms" if outcome.figures else f"{outcome.status}: {outcome.reason}"
        print(f"{problem.name}, {column}, {variant}: {shown}", file=sys.stderr, flush=True)
    return cell


def rematch(problem: Problem, cells: dict[str, dict[str, Outcome]], workers: dict[str, Worker]) -> None:
    """Times Weft and its fastest peer again, in turn, and keeps the best of each: noise only ever adds."""
    timed = sorted(
        (outcome.figures["median_ms"], column, variant)
        for column, cell in cells.items()
        for variant, outcome in cell.items()
        if outcome.figures and column != "floor"
    )
    own, peers = ([entry for entry in timed if (entry[1] == "weft") == is_own] for is_own in (True, False))
    for _, column, variant in (peers[:1] + own) * (REMATCHES if own and peers else 0):
        again = workers[COLUMNS[column].module].measure(problem, variant)
        if not again.figures or again.figures["median_ms"] < cells[column][variant].figures["median_ms"]:
            cells[column][variant] = again
        if not again.figures:
            return


def warm_up(problems: list[Problem], columns: list[str], settings: Settings, limit_s: float) -> None:
    """Does the untimed first runs all at once."""

    def run(job: tuple[str, Problem]) -> None:
        column, problem = job
        worker = Worker(COLUMNS[column].module, settings, limit_s)
        with contextlib.suppress(Absent):
            for variant in variants_of(column, problem, settings):
                worker.measure(dataclasses.replace(problem, rehearsal=True), variant)
        worker.stop()

    slow = [column for column in columns if column in REHEARSED]
    with ThreadPoolExecutor(min(settings.cores, WARM_UP_JOBS)) as pool:
        list(pool.map(run, [(column, problem) for column in slow for problem in problems]))


def data_folder() -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that no write to disk runs beside a measurement."""
    roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 10 << 30
    return tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/dev/shm" if roomy else None)


def compare(
    sizes: dict[str, tuple[int, ...]], device: str, columns: list[str], settings: Settings, limit_s: float, warm: bool
) -> list[Row]:
    workers = {column.module: Worker(column.module, settings, limit_s) for column in COLUMNS.values()}
    rows = []
    with data_folder() as folder, contextlib.ExitStack() as stack:
        for worker in workers.values():
            stack.callback(worker.stop)
        for column in columns:  # They start up while the data is made.
            workers[COLUMNS[column].module].start()
        with ThreadPoolExecutor(settings.cores) as pool:
            problems = list(pool.map(lambda name: make_problem(name, device, sizes[name], Path(folder, name)), sizes))
        if warm:
            warm_up(problems, columns, settings, limit_s)
        for problem in problems:
            cells = {column: measure_cell(column, problem, workers[COLUMNS[column].module]) for column in columns}
            if problem.on_cpu:
                rematch(problem, cells, workers)
            rows.append(Row(problem.name, problem.size, problem.bytes_moved, cells))
            shutil.rmtree(problem.folder)
    return rows
