"""These tests import the package from the build folder, so here `weft` is that module and not the command."""

import importlib.machinery
import os
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGES = Path(os.environ.get("WEFT_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve() / "python"
sys.path.insert(0, str(PACKAGES))
assert importlib.machinery.PathFinder.find_spec("weft._native", [str(PACKAGES / "weft")]), "run make everything"


@pytest.fixture(scope="session")
def workload(root):
    import weft

    return lambda name, **options: weft.load(root / "examples" / "workloads" / f"{name}.weft", **options)[name]


@pytest.fixture
def load(tmp_path):
    """Loads an ONNX model, or the bytes of one, from a file."""
    import weft

    def save_and_load(model, **options):
        (tmp_path / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return weft.load(tmp_path / "model.onnx", **options)

    return save_and_load


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def run_python(tmp_path):
    """Runs an interpreter that has the package, and returns what it printed."""

    def run(*words, **variables):
        environment = os.environ | {"PYTHONPATH": str(PACKAGES)} | variables
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
