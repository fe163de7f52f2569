"""Holds the scheduler's pick against its candidates by timing them on this CPU, and fits the cost model's rates."""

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
Counts = dict[str, float]  # by resource


class Subject:
    """A workload at its benchmark size. The command lists and prices it, and the Python package runs it."""

    def __init__(self, name: str, weft: str, folder: Path) -> None:
        self.folder, self.weft, self.case = folder, weft, CASES[name]
        self.package = importlib.import_module("weft")
        self.arguments = self.case.inputs(np.random.default_rng(SEED), *bench_size(name, "cpu"))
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

    def emit(self, what: str, schedule: str = "") -> str:
        words = [str(self.folder / "program.weft"), "--entry", self.entry]
        if self.sizes:
            words += ["--shape", ",".join(f"{axis}={extent}" for axis, extent in self.sizes.items())]
        if schedule:
            path = self.folder / f"{hash(schedule)}.schedule"
            path.write_text(schedule)
            words += ["--schedule", str(path)]
        return command(self.weft, "emit", what, *words)

    def price(self, schedule: str) -> tuple[float, Counts]:
        """Returns the milliseconds that the model expects here, and what one core does in that time."""
        total, counts = 0.0, dict[str, float]()
        for part in re.split(r"\n(?=\S)", self.emit("price", schedule).strip()):
            head, *lines = part.splitlines()
            starting, shared, units = map(float, re.findall(r" (\d\S*)", head.partition(":")[2]))
            total += starting + shared / min(units, CORES)
            for name, count in map(str.split, lines):
                counts[name] = counts.get(name, 0) + float(count) / (1 if name == "dispatches" else min(units, CORES))
        return total, counts

    def ready(self, schedule: str) -> Call:
        program = self.package.compile(self.case.source, shapes=self.sizes or [], schedule=schedule)
        if "out" not in self.arguments:
            self.arguments["out"] = program[self.entry](**self.arguments)
        return lambda: program[self.entry](**self.arguments)

    def time(self, schedules: list[str]) -> Times:
        """They take turns on the same arrays. Each gets its second best time, as a busy host only ever adds to it."""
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


def fit(samples: list[list[tuple[float, Counts]]]) -> str:
    """Least squares on logarithms. Most of the weight is on the differences among one workload's candidates."""
    from scipy.optimize import least_squares

    names = list(dict.fromkeys(name for rows in samples for _, counts in rows for name in counts))
    tables = [
        (
            np.log([ms * 1e6 for ms, _ in rows]),
            np.array([[counts.get(name, 0) for name in names] for _, counts in rows]),
        )
        for rows in samples
    ]

    def errors(logs: Array) -> Array:
        each = [np.log(counts @ np.exp(logs)) - measured for measured, counts in tables]
        return np.concatenate([error - 0.7 * error.mean() for error in each])

    # What the times leave open stays near the present table.
    present = {name: float(rate) for rate, name in re.findall(r"([\d.]+), +// (\S+)", RATES.read_text())[::-1]}
    start = np.log([present[name] for name in names])
    best = least_squares(lambda logs: np.append(errors(logs), logs - start), start, loss="soft_l1", f_scale=0.3)
    rates = [f"    {rate:.3g},  // {name}" for name, rate in zip(names, np.exp(best.x), strict=True)]
    typical = np.median(np.abs(errors(best.x)))
    return "\n".join([f"Rates in ns, from {len(errors(best.x))} schedules; median error {typical:.0%}:", *rates])


def report(names: list[str], weft: str, most: int, saved: Path | None, fits: bool) -> None:
    sys.path.insert(0, str(Path(weft).resolve().parent.parent / "python"))
    history: dict[str, list[Times]] = json.loads(saved.read_text()) if saved and saved.exists() else {}
    samples, close = [], 0
    print("| Workload | Pick | Best candidate | Pick over best | Its change |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        for name in names:
            subject = Subject(name, weft, Path(folder))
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
        print(fit(samples))
