"""Times two `weft` executables in turn on the same workloads, with no peers."""

import contextlib
import dataclasses
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from . import cuda
from .peers import Figures, Settings, Timer, weft
from .problem import Absent, PeerError, data_folder, make_problem
from .report import number, table

LOSS = 0.95  # A speed below this share of the other's has lost.
DOUBTFUL = 0.97  # Below this, noise could decide the verdict, so the workload gets further rounds.
FURTHER_ROUNDS = 3  # at most, for each round that every workload gets
CPU_SECONDS = 0.1  # Short turns lie close together in time, so the host's load falls on both sides alike.


@dataclass
class Match:
    workload: str
    timers: list[Timer] = field(default_factory=list)  # this executable's, then the other's
    rounds: list[tuple[Figures, Figures]] = field(default_factory=list)
    failure: str = ""

    def play_round(self) -> None:
        """The side that goes first changes with each round."""
        order = (1, 0) if len(self.rounds) % 2 else (0, 1)
        try:
            figures = {side: self.timers[side]() for side in order}
        except PeerError as error:
            self.failure = str(error)
        else:
            self.rounds.append((figures[0], figures[1]))

    def speeds(self) -> tuple[float, float]:
        """Returns two estimates of this executable's speed over the other's.

        The median of the rounds' ratios withstands a load that changes slowly. The ratio of the fastest samples
        withstands bursts.
        """
        ours, theirs = (min(pair[side]["min_ms"] for pair in self.rounds) for side in (0, 1))
        return statistics.median(other["median_ms"] / own["median_ms"] for own, other in self.rounds), theirs / ours

    def verdict(self) -> str:
        if self.failure:
            return "failed"
        return ("", "unsure", "lost")[sum(speed < LOSS for speed in self.speeds())]


def play(matches: list[Match], rounds: int) -> None:
    """Each round passes over all the workloads, so that a busy spell touches few of any one's rounds."""
    for done in range(rounds * (1 + FURTHER_ROUNDS)):
        due = [match for match in matches if not match.failure and (done < rounds or min(match.speeds()) < DOUBTFUL)]
        if due:
            print(f"round {done + 1}: {len(due)} to time", file=sys.stderr, flush=True)
        for match in due:
            match.play_round()


def compare(sizes: dict[str, tuple[int, ...]], device: str, settings: Settings, other: str) -> list[Match]:
    sides = [dataclasses.replace(settings, weft=path, cpu_seconds=CPU_SECONDS) for path in (settings.weft, other)]
    if not device.startswith("cpu"):
        with contextlib.suppress(Absent):
            cuda.driver()  # While some process has the GPU open, the others need not start it afresh.

    def prepare(name: str) -> Match:
        match, problem = Match(name), make_problem(name, device, sizes[name], Path(folder, name))
        for side in sides:
            try:
                match.timers.append(weft.ready(problem, device, side))
            except PeerError as error:
                return Match(name, failure=f"{side.weft}: {error}")
        return match

    with data_folder() as folder:
        with ThreadPoolExecutor(settings.cores) as pool:
            matches = list(pool.map(prepare, sizes))
        play(matches, settings.rounds)
    return matches


def show_match(match: Match) -> list[str]:
    if match.failure:
        return [match.workload, *[""] * 5, match.verdict()]
    times = (statistics.median(pair[side]["median_ms"] for pair in match.rounds) for side in (0, 1))
    speeds = (f"{speed:.3f}x" for speed in match.speeds())
    return [match.workload, *map(number, times), *speeds, str(len(match.rounds)), match.verdict()]


def markdown(machine: str, matches: list[Match]) -> str:
    lines = [["Workload", "Weft", "The other", "By medians", "By fastest samples", "Rounds", "Verdict"]]
    lines += map(show_match, matches)
    if speeds := [match.speeds() for match in matches if not match.failure]:
        means = (f"**{statistics.geometric_mean(column):.3f}x**" for column in zip(*speeds, strict=True))
        lines.append(["Geometric mean", "", "", *means, "", ""])
    failures = "\n".join(f"- {match.workload}: {match.failure}" for match in matches if match.failure)
    heading = f"{machine}. Times in ms, and Weft's speed over the other's. Under {LOSS}x by both estimates is a loss."
    return "\n\n".join(filter(None, [heading, table(lines), failures]))
