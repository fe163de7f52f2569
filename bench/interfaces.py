"""The field's jobs through each interface, at a small and a large size: `python -m bench.interfaces [names]`.

The command compiles for exact shapes. C and the browser run a bundle's code for any shape, the browser on one core.
Python makes a plain call, which allocates its outputs. It needs the package: PYTHONPATH=build/python.
"""

import argparse
import functools
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import weft

from .acceptance import ROOT
from .field import JOBS, SUITES
from .peers import wasm
from .peers.weft import command
from .problem import Problem, data_folder, make_problem
from .report import number, table
from .timing import settle_heap
from .workloads import bench_size

SECONDS = 0.05
SLACK_MS = 0.005
INTERFACES = ("command", "C", "Python", "browser")
Times = dict[str, float]  # milliseconds, by interface


def time_command(binary: str, program: Path, problem: Problem, *flags: str) -> float:
    words = [f"{name}={problem.path(name)}" for name in problem.shapes]
    words += [f"{name}={value}" for name, value in problem.scalars.items()]
    printed = command(
        binary, "bench", str(program), *words, *flags, "--seconds", str(SECONDS), "--json", cache=program.parent
    )
    return float(json.loads(printed)["median_ms"])


def time_python(call: Callable[[], object]) -> float:
    settle_heap(call)
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(binary: str, name: str, folder: Path, page: Any) -> Iterator[Times]:
    """Gives the times at the job's largest test size, and then at its timed size."""
    case = JOBS[name].case
    source, bundle = folder / "program.weft", folder / f"{name}.wfb"
    source.write_text(case.source)
    command(binary, "build", str(source), "-o", str(bundle), "--target", "cpu,wasm", *case.flags)
    entry = weft.load(source)[next(iter(weft.load(bundle)))]
    for label, size in (("small", case.sizes[-1]), ("large", bench_size(name, "cpu"))):
        problem = make_problem(name, "cpu", size, folder / f"{name}_{label}")
        arguments = {array: problem.load(array) for array in problem.shapes} | problem.scalars
        times = {
            "command": time_command(binary, source, problem, *case.flags),
            "C": time_command(binary, bundle, problem),
        }
        times["Python"] = time_python(functools.partial(entry, **arguments))
        page.evaluate(wasm.CALL, "prepare", bundle.name, problem.shapes, problem.scalars, f"{problem.folder.name}/")
        page.evaluate(wasm.CALL, "time", SECONDS)
        times["browser"] = statistics.median(page.evaluate(wasm.CALL, "time", SECONDS))
        page.evaluate(wasm.CALL, "close")
        shutil.rmtree(problem.folder)
        yield times


def summarise(label: str, rows: list[Times]) -> list[str]:
    means = {way: statistics.geometric_mean(row[way] for row in rows) for way in INTERFACES}
    close = sum(row["Python"] <= max(1.1 * row["command"], row["command"] + SLACK_MS) for row in rows)
    others = [f"{number(means[way])} ({means['command'] / means[way]:.2f}x)" for way in INTERFACES[1:]]
    return [label, number(means["command"]), *others, f"{close} of {len(rows)}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.interfaces", description=__doc__)
    parser.add_argument("names", nargs="*", help="suites or jobs (default: all)")
    parser.add_argument("--weft", default=str(ROOT / "build/bin/weft"), metavar="PATH")
    options = parser.parse_args()
    lines = [["Geometric mean, ms", "Command", "C", "Python", "Browser", "Python within 10% or 5 µs"]]
    with data_folder() as path, wasm.open_page(Path(options.weft).resolve().parents[1] / "web", Path(path)) as page:
        for suite in SUITES:
            rows = []
            for name in suite.jobs:
                if not options.names or {name, suite.name} & set(options.names):
                    rows.append(list(measure(options.weft, name, Path(path), page)))
                    print(name, *(number(times[way]) for times in rows[-1] for way in INTERFACES), file=sys.stderr)
            for place, size in enumerate(("small", "large") if rows else ()):
                lines.append(summarise(f"{suite.name}, {size}", [row[place] for row in rows]))
    print(table(lines))


if __name__ == "__main__":
    main()
