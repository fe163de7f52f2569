"""Runs a peer in a process of its own, so that a crash, a hang or a broken GPU context costs one cell."""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import re
import signal
import sys
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from .peers import Figures, Settings, Timer
from .problem import Absent, PeerError, Problem

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
CROWDED_OUT = re.compile(r"memory|no answer", re.IGNORECASE)

Turn = tuple[Problem, str]  # and a variant


@dataclass
class Outcome:
    figures: Figures = field(default_factory=dict)
    status: str = "ok"  # or "absent", or "failed"
    reason: str = ""


def peer_module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.peers.{name}")


def serve(connection: Connection, module: str, settings: Settings) -> None:
    os.setpgid(0, 0)  # So that stopping the worker stops the compilers that it started too.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # Peers allocate scratch in every run. Keeping freed memory spares them a page fault on each page of it.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    timers: dict[tuple[str, str], Timer] = {}
    last_timed = ""
    with contextlib.suppress(EOFError):
        while True:
            problem, variant, is_timed = connection.recv()
            if is_timed and problem.name != last_timed:  # The last workload's rounds are over.
                timers = {key: timer for key, timer in timers.items() if key[0] != last_timed}
                last_timed = problem.name
            try:
                if (key := (problem.name, variant)) not in timers:
                    timers[key] = peer_module(module).ready(problem, variant, settings)
                outcome = Outcome(timers[key]() if is_timed else {})
            except Exception as error:  # Whatever a peer raises belongs in the table.
                reason = str(error) if isinstance(error, PeerError) else f"{type(error).__name__}: {error}"
                outcome = Outcome(
                    {}, "absent" if isinstance(error, Absent) else "failed", " ".join(reason.split())[:300]
                )
            connection.send(outcome)


class Worker:
    def __init__(self, module: str, settings: Settings) -> None:
        self.module, self.settings = module, settings
        self.process: Any = None
        self.failures: dict[tuple[str, str], Outcome] = {}  # from `rehearse`, by workload and variant

    def start(self) -> None:
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, far_end = context.Pipe()
            self.process = context.Process(target=serve, args=(far_end, self.module, self.settings))
            self.process.start()
            far_end.close()

    def rehearse(self, turns: list[Turn]) -> None:
        """Does all but the timing. What a failure takes with its process is done again."""
        waiting = list(turns)
        done: list[Turn] = []
        while waiting:
            problem, variant = turn = waiting.pop(0)
            outcome = self.ask(problem, variant, is_timed=False)
            if outcome.status != "failed":
                done.append(turn)
                continue
            waiting, done = waiting + done, []
            if not CROWDED_OUT.search(outcome.reason):
                self.failures[problem.name, variant] = outcome

    def measure(self, problem: Problem, variant: str) -> Outcome:
        return self.failures.get((problem.name, variant)) or self.ask(problem, variant, is_timed=True)

    def ask(self, problem: Problem, variant: str, is_timed: bool) -> Outcome:
        self.start()
        limit_s = self.settings.limit_s
        try:
            self.connection.send((problem, variant, is_timed))
            answered = self.connection.poll(limit_s)
            outcome = self.connection.recv() if answered else Outcome({}, "failed", f"no answer in {limit_s:g} s")
        except (EOFError, OSError):
            self.process.join()
            outcome = Outcome({}, "failed", f"crashed with exit code {self.process.exitcode}")
        if outcome.status == "failed":
            self.stop()
        return outcome

    def stop(self) -> None:
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
            self.process = None
