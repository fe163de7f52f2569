"""The ways to run a program: on a device, or as lowered kernels in the interpreter, which checks every access."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bare_metal.board import Refusal, run_bundle

LOWERED = ("lowered cpu:x86-64-v2", "lowered cpu:x86-64-v4", "lowered cuda", "lowered vulkan")


class RunError(Exception):
    def __init__(self, status, message):
        super().__init__(f"exit {status}: {message}")
        self.status = status


@dataclass
class Bench:
    """A build, and a folder to work in."""

    build: Path
    folder: Path
    timeout: float = 120

    def run(self, runner, source, inputs, outputs, flags=(), schedule=""):
        """`runner` is a device, "cpu LEVEL", "strided cpu", "cortex-m55" or "lowered TARGET"."""
        (self.folder / "program.weft").write_text(source)
        words = ["program.weft", *flags]
        if schedule:
            (self.folder / "schedule.txt").write_text(schedule)
            words += ["--schedule", "schedule.txt"]
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                np.save(self.folder / f"in_{name}.npy", value)
            words.append(f"{name}=in_{name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
        words += [f"{name}=out_{name}.npy" for name in outputs]

        kind, _, detail = runner.partition(" ")
        environment = (
            os.environ | {"WEFT_CACHE": "0"} | ({"WEFT_CPU_LEVEL": detail} if kind == "cpu" and detail else {})
        )
        if kind == "cortex-m55":
            return self._run_on_board(words, inputs, environment)
        if kind == "lowered":
            detail = "cuda:sm_70" if detail == "cuda" else detail  # The interpreter has no matrix units.
            command = [self.build / "bin" / "weft_run_lowered", *words, "--target", detail]
        elif kind == "strided":
            path = f"{self.build / 'python'}:{Path(__file__).parents[1]}"
            environment |= {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
            command = [sys.executable, "-m", "differential.run_strided", *words, "--device", detail]
        else:
            command = [self.build / "bin" / "weft", "run", *words, "--entry", "main", "--device", kind]
        if kind in ("lowered", "cpu", "strided", "interp"):  # GPU drivers reserve more addresses than this.
            command = ["prlimit", f"--as={6 << 30}", *command]
        self._execute(command, environment)
        return {name: np.load(self.folder / f"out_{name}.npy") for name in outputs}

    def _execute(self, command, environment):
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=self.timeout, check=False
        )
        if done.returncode != 0:
            raise RunError(done.returncode, done.stderr)

    def _run_on_board(self, words, inputs, environment):
        """Under QEMU, with the firmware that the bare-metal tests build."""
        flags = [word for word in words if "=" not in word and word != "--general"]
        command = [self.build / "bin" / "weft", "build", *flags, "--entry", "main", "--target", "cortex-m55"]
        self._execute([*command, "-o", "program.wfb"], environment)
        try:
            return run_bundle(self.build / "bare-metal" / "runner", self.folder, inputs).outputs
        except (Refusal, AssertionError) as error:
            raise RunError(1, error) from error
