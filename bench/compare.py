"""One run: every chosen column on every chosen workload, one measurement at a time."""

import contextlib
import itertools
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .peers import Settings
from .problem import Absent, Problem, make_problem
from .worker import Outcome, Turn, Worker, peer_module

WARM_UP_JOBS, REMATCHES = 16, 3

Crew = dict[str, Worker]  # by module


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


def rematch(problem: Problem, cells: dict[str, dict[str, Outcome]], crew: Crew) -> None:
    """Times Weft and its fastest peer again, in turn, and keeps the best of each: noise only ever adds."""
    timed = sorted(
        (outcome.figures["median_ms"], column, variant)
        for column, cell in cells.items()
        for variant, outcome in cell.items()
        if outcome.figures and column != "floor"
    )
    own, peers = ([entry for entry in timed if (entry[1] == "weft") == is_own] for is_own in (True, False))
    for _, column, variant in (peers[:1] + own) * (REMATCHES if own and peers else 0):
        again = crew[COLUMNS[column].module].measure(problem, variant)
        if not again.figures or again.figures["median_ms"] < cells[column][variant].figures["median_ms"]:
            cells[column][variant] = again
        if not again.figures:
            return


def warm_up(problems: list[Problem], columns: list[str], crews: dict[str, Crew], settings: Settings) -> None:
    """Compiles, runs and checks everything at once, and leaves it loaded for its turn."""
    turns: dict[Worker, list[Turn]] = {}
    for column, problem in itertools.product(columns, problems):
        with contextlib.suppress(Absent):
            own = turns.setdefault(crews[problem.name][COLUMNS[column].module], [])
            own += [(problem, variant) for variant in variants_of(column, problem, settings)]
    slowest_first = sorted(turns, key=lambda worker: worker.module not in ("floor", "pytorch"))
    with ThreadPoolExecutor(min(settings.cores, WARM_UP_JOBS)) as pool:
        list(pool.map(lambda worker: worker.rehearse(turns[worker]), slowest_first))


def data_folder() -> tempfile.TemporaryDirectory[str]:
    """In memory where there is room, so that no write to disk runs beside a measurement."""
    roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 10 << 30
    return tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/dev/shm" if roomy else None)


def compare(
    sizes: dict[str, tuple[int, ...]], device: str, columns: list[str], settings: Settings, limit_s: float, warm: bool
) -> list[Row]:
    shared = {COLUMNS[column].module: Worker(COLUMNS[column].module, settings, limit_s) for column in columns}
    # To warm up side by side, workloads need workers of their own. The floor's peaks are the same for all.
    apart = [module for module in shared if warm and module != "floor"]
    crews = {name: shared | {module: Worker(module, settings, limit_s) for module in apart} for name in sizes}
    rows = []
    with data_folder() as folder, contextlib.ExitStack() as stack:
        for worker in {worker for crew in crews.values() for worker in crew.values()}:
            stack.callback(worker.stop)
        with ThreadPoolExecutor(settings.cores) as pool:
            problems = list(pool.map(lambda name: make_problem(name, device, sizes[name], Path(folder, name)), sizes))
        if warm:
            warm_up(problems, columns, crews, settings)
        for problem in problems:
            crew = crews[problem.name]
            cells = {column: measure_cell(column, problem, crew[COLUMNS[column].module]) for column in columns}
            if problem.on_cpu:
                rematch(problem, cells, crew)
            rows.append(Row(problem.name, problem.size, problem.bytes_moved, cells))
            for module in apart:
                crew[module].stop()
            shutil.rmtree(problem.folder)
    return rows
