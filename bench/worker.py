"""Runs a peer in a process of its own, so that a crash, a hang or a broken GPU context costs one cell."""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from .peers import Figures, Settings
from .problem import Absent, PeerError, Problem

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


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
    with contextlib.suppress(EOFError):
        while True:
            problem, variant = connection.recv()
            try:
                outcome = Outcome(peer_module(module).measure(problem, variant, settings))
            except Exception as error:  # Whatever a peer raises belongs in the table.
                reason = str(error) if isinstance(error, PeerError) else f"{type(error).__name__}: {error}"
                outcome = Outcome(
                    {}, "absent" if isinstance(error, Absent) else "failed", " ".join(reason.split())[:300]
                )
            connection.send(outcome)


class Worker:
    def __init__(self, module: str, settings: Settings, limit_s: float) -> None:
        self.module, self.settings, self.limit_s = module, settings, limit_s
        self.process: Any = None

    def start(self) -> None:
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, far_end = context.Pipe()
            self.process = context.Process(target=serve, args=(far_end, self.module, self.settings))
            self.process.start()
            far_end.close()

    def measure(self, problem: Problem, variant: str) -> Outcome:
        self.start()
        try:
            self.connection.send((problem, variant))
            answered = self.connection.poll(self.limit_s)
            outcome = self.connection.recv() if answered else Outcome({}, "failed", f"no answer in {self.limit_s:g} s")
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
