"""Says what a run was measured on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def describe(device: str) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{CORES} cores of {models[0] if models else 'an unnamed processor'}"
    if device == "cpu" and os.environ.get("WEFT_CPU_LEVEL") == "x86-64-v3":
        machine += ", held to AVX2"
    if device not in ("cpu", "wasm") and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        machine += f" with {subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()}"
    return f"Device `{device}` on {machine}"


def describe_blas() -> str:
    """Names the BLAS inside NumPy and the kernel that it chose for this processor."""
    import threadpoolctl  # Only a run with peers on the CPU needs it.

    found = [library for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]
    names = (f"{each['internal_api']} {each['version']}, kernel {each.get('architecture')}" for each in found)
    return f"NumPy's BLAS is {' and '.join(names) or 'unknown'}"
