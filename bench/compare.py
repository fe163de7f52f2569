"""One run: every chosen column on every chosen workload, one measurement at a time."""

import contextlib
import itertools
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .peers import Settings
from .problem import Absent, Problem, data_folder, make_problem
from .worker import Outcome, Turn, Worker, peer_module

WARM_UP_JOBS = 16  # workers that prepare at once
WARM_BATCH = 25  # workloads that wait for their turns at once, each with its data and its workers
# A variant is timed again if it came this near to the best of its column, and that this near to the fastest peer.
NEAR_ITS_COLUMN, NEAR_THE_FASTEST = 1.25, 3

Crew = dict[str, Worker]  # by module
Cells = dict[str, dict[str, Outcome]]  # by column, then variant


@dataclass(frozen=True)
class Column:
    title: str
    module: str
    part: slice  # which of the module's variants are its own
    devices: tuple[str, ...] = ("cpu", "cuda")


ALL, FIRST, SECOND, THIRD = slice(None), slice(0, 1), slice(1, 2), slice(2, 3)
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
    "libraries": Column("Best library", "libraries", ALL),
    "weft-cuda": Column("Weft on CUDA", "weft", THIRD, ("vulkan", "webgpu")),
    "weft-core": Column("Weft on one native core", "weft", THIRD, ("wasm",)),
    "floor": Column("Floor", "floor", ALL, ANYWHERE),
    "weft": Column("Weft", "weft", FIRST, (*ANYWHERE, "wasm")),
    "general": Column("Weft, any shape", "weft", SECOND, (*ANYWHERE, "wasm")),
}
OWN = ("weft", "general")
PEERS = [column for column in COLUMNS if column not in (*OWN, "floor")]


@dataclass
class Row:
    workload: str
    size: tuple[int, ...]
    bytes_moved: int
    cells: Cells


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


def contenders(cells: Cells) -> list[tuple[str, str]]:
    """Returns the columns and variants that are worth timing again: Weft, the floor, and any peer that may be best."""
    times = {
        column: {variant: outcome.figures["median_ms"] for variant, outcome in cell.items() if outcome.figures}
        for column, cell in cells.items()
    }
    fastest = min((time for column in PEERS for time in times.get(column, {}).values()), default=0)
    return [
        (column, variant)
        for column, cell in times.items()
        for variant, time in cell.items()
        if time <= NEAR_ITS_COLUMN * min(cell.values()) and (column not in PEERS or time <= NEAR_THE_FASTEST * fastest)
    ]


def median_of(rounds: list[Outcome]) -> Outcome:
    """A failure in the last round stands for them all."""
    if not rounds[-1].figures:
        return rounds[-1]
    figures = {key: statistics.median(outcome.figures[key] for outcome in rounds) for key in rounds[0].figures}
    times = [outcome.figures["median_ms"] for outcome in rounds]
    return Outcome(figures | {"rounds": len(rounds), "best_round_ms": min(times), "worst_round_ms": max(times)})


def repeat(problem: Problem, cells: Cells, crew: Crew, rounds: int) -> None:
    """Times the contenders in turn, backwards and forwards, and gives each the median of its rounds."""
    outcomes = {(column, variant): [cells[column][variant]] for column, variant in contenders(cells)}
    order = list(outcomes)
    for _ in range(rounds - 1):
        order.reverse()
        for column, variant in order:
            if outcomes[column, variant][-1].figures:
                outcomes[column, variant].append(crew[COLUMNS[column].module].measure(problem, variant))
    for (column, variant), own in outcomes.items():
        cells[column][variant] = median_of(own)


def warm_up(problems: list[Problem], columns: list[str], crews: dict[str, Crew], settings: Settings) -> None:
    """Compiles, runs and checks everything at once, and leaves it loaded for its turn."""
    turns: dict[Worker, list[Turn]] = {}
    for column, problem in itertools.product(columns, problems):
        with contextlib.suppress(Absent):
            own = turns.setdefault(crews[problem.name][COLUMNS[column].module], [])
            own += [(problem, variant) for variant in variants_of(column, problem, settings)]
    slowest_first = sorted(turns, key=lambda worker: worker.module not in ("floor", "pytorch", "libraries"))
    with ThreadPoolExecutor(min(settings.cores, WARM_UP_JOBS)) as pool:
        list(pool.map(lambda worker: worker.rehearse(turns[worker]), slowest_first))


def compare_batch(
    sizes: dict[str, tuple[int, ...]], device: str, columns: list[str], settings: Settings, shared: Crew, warm: bool
) -> list[Row]:
    # To warm up side by side, workloads need workers of their own. The floor's loads are the same for all.
    apart = [module for module in shared if warm and module != "floor"]
    crews = {name: shared | {module: Worker(module, settings) for module in apart} for name in sizes}
    rows = []
    with data_folder() as folder, contextlib.ExitStack() as stack:
        for crew, module in itertools.product(crews.values(), apart):
            stack.callback(crew[module].stop)
        with ThreadPoolExecutor(settings.cores) as pool:
            problems = list(pool.map(lambda name: make_problem(name, device, sizes[name], Path(folder, name)), sizes))
        if warm:
            warm_up(problems, columns, crews, settings)
        for problem in problems:
            crew = crews[problem.name]
            cells = {column: measure_cell(column, problem, crew[COLUMNS[column].module]) for column in columns}
            repeat(problem, cells, crew, settings.rounds)
            rows.append(Row(problem.name, problem.size, problem.bytes_moved, cells))
            for module in apart:
                crew[module].stop()
            shutil.rmtree(problem.folder)
    return rows


def compare(
    sizes: dict[str, tuple[int, ...]], device: str, columns: list[str], settings: Settings, warm: bool
) -> list[Row]:
    shared = {COLUMNS[column].module: Worker(COLUMNS[column].module, settings) for column in columns}
    waiting, rows = iter(sizes.items()), []
    with contextlib.ExitStack() as stack:
        for worker in shared.values():
            stack.callback(worker.stop)
        while batch := dict(itertools.islice(waiting, WARM_BATCH)):
            rows += compare_batch(batch, device, columns, settings, shared, warm)
    return rows
