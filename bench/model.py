"""Holds the scheduler's pick against its candidates by timing them, and fits the cost model's rates."""

import importlib
import json
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .acceptance import ROOT
from .field.job import Array, Call
from .machine import CORES
from .peers.weft import command
from .problem import SEED
from .workloads import CASES, aligned, bench_size

CLOSE = 1.2
HOPELESS = 6  # times the pick's price
ROUNDS = 7
RATES = ROOT / "src" / "compiler" / "machines" / "rates.cpp"
Times = dict[str, float]  # by schedule, in ms, from one comparison
Counts = dict[tuple[str, str], float]  # by resource and its unit: what one core or multiprocessor does in a dispatch
MULTIPROCESSORS = 132
# For each device: its table in the file of rates, and the power at which that adds up the units.
TABLES = {"cpu": ("kCpuRates", 1), "cuda": ("kGpuRates", 2)}


class Subject:
    """A workload at its benchmark size. The command lists and prices it; on the CPU, the Python package runs it."""

    def __init__(self, name: str, device: str, weft: str, folder: Path) -> None:
        self.folder, self.device, self.weft, self.case = folder, device, weft, CASES[name]
        self.arguments = self.case.inputs(np.random.default_rng(SEED), *bench_size(name, device))
        self.entry, signature = re.findall(r"^pipeline (\w+)\((.*?)\{", self.case.source, re.M | re.S)[-1]
        self.sizes = {}
        for array, axes in re.findall(r"(\w+): (?:inout )?\w+\[(.*?)\]", signature.partition("->")[0]):
            given = self.arguments[array]
            self.arguments[array] = aligned(given.shape, given.dtype)
            self.arguments[array][...] = given
            for axis, extent in zip(axes.split(", "), given.shape, strict=False):
                if axis.isidentifier() and f"const {axis} " not in self.case.source:
                    self.sizes[axis] = extent
        (folder / "program.weft").write_text(self.case.source)

    def words(self, schedule: str) -> list[str]:
        words = [str(self.folder / "program.weft"), "--entry", self.entry]
        if self.sizes:
            words += ["--shape", ",".join(f"{axis}={extent}" for axis, extent in self.sizes.items())]
        if schedule:
            path = self.folder / f"{hash(schedule)}.schedule"
            path.write_text(schedule)
            words += ["--schedule", str(path)]
        return words

    def emit(self, what: str, schedule: str = "") -> str:
        return command(self.weft, "emit", what, *self.words(schedule), "--target", self.device)

    def price(self, schedule: str) -> tuple[float, list[Counts]]:
        """Returns the milliseconds that the model expects here, and the counts of each dispatch."""
        total, dispatches = 0.0, []
        for part in re.split(r"\n(?=\S)", self.emit("price", schedule).strip()):
            head, *lines = part.splitlines()
            starting, shared, most = map(float, re.findall(r" (\d\S*)", head.partition(":")[2]))
            busy = min(most, CORES if self.device == "cpu" else MULTIPROCESSORS)
            total += starting + shared / busy
            dispatches.append(
                {
                    (name, unit): float(count) / (1 if name == "dispatches" else busy)
                    for name, count, unit in map(str.split, lines)
                }
            )
        return total, dispatches

    def ready(self, schedule: str) -> Call:
        program = importlib.import_module("weft").compile(self.case.source, shapes=self.sizes or [], schedule=schedule)
        if "out" not in self.arguments:
            self.arguments["out"] = program[self.entry](**self.arguments)
        return lambda: program[self.entry](**self.arguments)

    def time_on_gpu(self, schedules: list[str]) -> Times:
        values = []
        for name, value in self.arguments.items():
            path = self.folder / f"{name}.npy"
            if isinstance(value, np.ndarray):
                np.save(path, value)
            values.append(f"{name}={path if isinstance(value, np.ndarray) else value}")
        flags = [*values, "--device", self.device, "--seconds", "0.02", "--json"]
        return {
            each: json.loads(command(self.weft, "bench", *self.words(each), *flags))["min_ms"] for each in schedules
        }

    def time(self, schedules: list[str]) -> Times:
        """They take turns on the same arrays. Each gets its second best time, as a busy host only ever adds to it."""
        if self.device != "cpu":
            return self.time_on_gpu(schedules)
        calls = [self.ready(schedule) for schedule in schedules]
        samples = np.empty((ROUNDS, len(calls)))
        for turn, which in np.ndindex(samples.shape):
            calls[which]()
            start = time.perf_counter()
            calls[which]()
            samples[turn, which] = (time.perf_counter() - start) * 1e3
        return dict(zip(schedules, np.sort(samples, axis=0)[1], strict=True))


def draw_candidates(subject: Subject, pick: str, most: int) -> dict[str, str]:
    """Returns a sample, each with its change. Other tile sizes, which seldom matter, come last."""
    found = re.findall(r"// (.*)\n((?:.+\n)+)", subject.emit("candidates"))
    random.Random(SEED).shuffle(found)
    found.sort(key=lambda pair: "tile(" in pair[0])
    limit = HOPELESS * subject.price(pick)[0]
    return {schedule: change for change, schedule in found[:most] if subject.price(schedule)[0] < limit}


def fit(samples: list[list[tuple[float, list[Counts]]]], device: str) -> str:
    """Least squares on logarithms. Most of the weight is on the differences among one workload's candidates."""
    from scipy.optimize import least_squares

    table, power = TABLES[device]
    schedules = [(workload, *row) for workload, rows in enumerate(samples) for row in rows]
    dispatches = [(number, counts) for number, (_, _, own) in enumerate(schedules) for counts in own]
    keys = list(dict.fromkeys(key for _, counts in dispatches for key in counts))
    counts = np.array([[own.get(key, 0) for key in keys] for _, own in dispatches])
    starts = np.array([name == "dispatches" for name, _ in keys])
    units = (
        np.array([[unit == other for other in sorted({unit for _, unit in keys})] for _, unit in keys])
        & ~starts[:, None]
    )
    workloads = np.array([workload for workload, _, _ in schedules])
    measured = np.log([ms * 1e6 for _, ms, _ in schedules])

    def errors(logs: Array) -> Array:
        times = counts * np.exp(logs)
        each = np.linalg.norm(times @ units, power, axis=1) + times @ starts
        error = np.log(np.bincount([number for number, _ in dispatches], each)) - measured
        return error - 0.7 * (np.bincount(workloads, error) / np.bincount(workloads))[workloads]

    # What the times leave open stays near the present table.
    present = re.findall(r"([\d.]+), +// (\S+)", RATES.read_text().partition(table)[2])[::-1]
    start = np.log([max({name: float(rate) for rate, name in present}[name], 1e-9) for name, _ in keys])
    best = least_squares(lambda logs: np.append(errors(logs), logs - start), start, loss="soft_l1", f_scale=0.3)
    rates = [f"    {rate:.3g},  // {name}" for (name, _), rate in zip(keys, np.exp(best.x), strict=True)]
    typical = np.median(np.abs(errors(best.x)))
    return "\n".join([f"Rates in ns, from {len(schedules)} schedules; median error {typical:.0%}:", *rates])


def report(names: list[str], device: str, weft: str, most: int, saved: Path | None, fits: bool) -> None:
    sys.path.insert(0, str(Path(weft).resolve().parent.parent / "python"))
    history: dict[str, list[Times]] = json.loads(saved.read_text()) if saved and saved.exists() else {}
    samples, close = [], 0
    print("| Workload | Pick | Best candidate | Pick over best | Its change |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        for name in names:
            subject = Subject(name, device, weft, Path(folder))
            pick = subject.emit("schedule")
            changes = draw_candidates(subject, pick, most)
            times = subject.time([pick, *changes])
            best = min(times, key=times.__getitem__)
            again = subject.time(list({pick, best}))  # The least of many noisy times is too low.
            ratio = again[pick] / again[best]
            close += ratio <= CLOSE
            print(
                f"| {name} | {again[pick]:.3g} | {again[best]:.3g} | {ratio:.2f} | {changes.get(best, '')} |",
                flush=True,
            )
            history.setdefault(name, []).append(times)
            if saved:
                saved.write_text(json.dumps(history))
            for each in history[name] if fits else []:
                counts = [counted for _, counted in pool.map(subject.price, each)]
                samples.append(list(zip(each.values(), counts, strict=True)))
    print(f"\nThe pick is within {CLOSE - 1:.0%} of the best for {close} of {len(names)}.")
    if fits:
        print(fit(samples, device))
