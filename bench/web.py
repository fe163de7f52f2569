"""wasm in a cross-origin isolated page of Chromium, on one worker and on one for each core."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .peers import wasm
from .peers.weft import command, shape_flags
from .problem import PeerError, data_folder, make_problem
from .report import number, table
from .workloads import CASES, bench_size

WORKLOADS = ["blur", "unsharp", "harris", "bilateral_grid", "local_laplacian", "matmul_f32"]
ROUNDS = 5
ROUND_SECONDS = 0.25


def measure(name: str, binary: str, folder: Path, page: Any, threads: list[int]) -> Iterator[float]:
    """Gives the milliseconds of a run for each number of threads. They take turns."""
    problem = make_problem(name, "wasm", bench_size(name, "cpu"), folder / name)
    source = problem.folder / "program.weft"
    source.write_text(CASES[name].source)
    command(binary, "build", str(source), "-o", str(folder / f"{name}.wfb"), "--target", "wasm", *shape_flags(problem))
    digests = set()
    for count in threads:
        digests.add(
            page.evaluate(wasm.CALL, "prepare", f"{name}.wfb", problem.shapes, problem.scalars, f"{name}/", count)
        )
        page.evaluate(wasm.CALL, "time", 2 * ROUND_SECONDS, count)
    if len(digests) > 1:
        raise PeerError(f"{name}: the result depends on the number of threads")
    wasm.check_results(problem, page)
    rounds = [[page.evaluate(wasm.CALL, "time", ROUND_SECONDS, count) for count in threads] for _ in range(ROUNDS)]
    page.evaluate(wasm.CALL, "close")
    for batches in zip(*rounds, strict=True):
        yield statistics.median(time for batch in batches for time in batch)


def compare(names: list[str], binary: str, cores: int) -> str:
    lines, gains = [["Workload, ms", "1 worker", f"{cores} workers", "Gain"]], []
    with data_folder() as path, wasm.open_page(Path(binary).resolve().parents[1] / "web", Path(path)) as page:
        for name in names:
            one, every = measure(name, binary, Path(path), page, [1, cores])
            gains.append(one / every)
            lines.append([name, number(one), number(every), f"{gains[-1]:.2f}x"])
    return table([*lines, ["Geometric mean", "", "", f"{statistics.geometric_mean(gains):.2f}x"]])
