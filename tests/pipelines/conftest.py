"""A test that takes `program` runs on every device and as lowered kernels, compiled for its own sizes and for any."""

import numpy as np
import pytest

from differential.running import Bench, RunError

# Vulkan and WebGPU share their lowering, so each takes one of the two forms.
EXACT = ("cpu", "cuda", "vulkan", "lowered cpu", "lowered cuda")
GENERAL = ("cpu", "cuda", "webgpu", "lowered cpu", "lowered cuda")
WAYS = [(runner, "exact") for runner in EXACT] + [(runner, "general") for runner in GENERAL]


class Program:
    def __init__(self, bench, runner, flags):
        self.bench, self.runner, self.flags = bench, runner, flags

    def run(self, source, inputs, outputs=("dst",), flags=(), schedule=""):
        return self.bench.run(self.runner, source, inputs, outputs, (*self.flags, *flags), schedule)

    def gives(self, source, inputs, flags=(), **expected):
        """The expected outputs go by name, and must match exactly."""
        for name, actual in self.run(source, inputs, tuple(expected), flags).items():
            assert actual.shape == np.shape(expected[name])
            np.testing.assert_array_equal(actual, expected[name], name)

    def agrees(self, source, inputs, outputs=("dst",), flags=()):
        """With the interpreter."""
        self.gives(source, inputs, flags, **self.bench.run("interp", source, inputs, outputs))


@pytest.fixture
def bench(build_dir, tmp_path):
    return Bench(build_dir, tmp_path)


# A software driver takes seconds to compile the variants of a product for any shape.
@pytest.fixture(params=[pytest.param(way, marks=[pytest.mark.slow] * ("webgpu" in way)) for way in WAYS], ids="-".join)
def program(request, bench, require_device):
    runner, mode = request.param
    if not runner.startswith("lowered"):
        require_device(runner)
    return Program(bench, runner, ("--general",) * (mode == "general"))


@pytest.fixture
def refusal(bench):
    """The message with which a run is refused. The checks are the same for every device."""

    def run(source, inputs, outputs=("dst",)):
        with pytest.raises(RunError) as caught:
            bench.run("cpu", source, inputs, outputs)
        assert caught.value.status == 1
        return str(caught.value)

    return run
