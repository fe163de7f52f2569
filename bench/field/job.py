"""A job from the field: a program written the plain way, its reference, and the libraries that people use today."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any, TypeAlias

import numpy as np

from ..acceptance import Case

Array: TypeAlias = Any  # of NumPy, PyTorch or CuPy: many formulas serve all three
Library: TypeAlias = Any  # a module that is imported only when a peer or a reference runs
Function: TypeAlias = Callable[..., Any]
Rng: TypeAlias = np.random.Generator
Size: TypeAlias = tuple[int, ...]
Values: TypeAlias = dict[str, Any]  # arrays and scalars by parameter name
Call: TypeAlias = Callable[[], Any]
# Takes the job's arguments by name, does any set-up (layouts, compiling, plans), and returns the call to time.
Peer: TypeAlias = Callable[..., Call]
Peers: TypeAlias = dict[str, Peer]

F16, F32 = np.float16, np.float32


@dataclass
class Job:
    case: Any
    cpu_peers: Peers  # given NumPy arrays
    gpu_peers: Peers  # given PyTorch tensors on the GPU


@dataclass
class Suite:
    name: str
    jobs: dict[str, Job] = field(default_factory=dict)

    def program(self, name: str, element_type: str) -> str:
        """Returns NAME.weft, or NAME.weft.in with the element type in place of `$T`."""
        path = Path(__file__).parent / self.name / "programs" / f"{name}.weft"
        if path.exists():
            return path.read_text()
        return Template(path.with_suffix(".weft.in").read_text()).substitute(T=element_type)

    def add(
        self,
        program: str,
        inputs: Callable[..., Values],
        expect: Callable[..., Values],
        sizes: Sequence[Size],
        cpu: Size,
        gpu: Size,
        *,
        suffix: str = "",
        element_type: str = "f32",
        cpu_peers: Peers | None = None,
        gpu_peers: Peers | None = None,
        **judging: Any,
    ) -> None:
        """`sizes` are checked, and `cpu` and `gpu` are timed. `judging` holds further fields of the `Case`."""
        name, source = program + suffix, self.program(program, element_type)
        devices = ("cpu", "cuda", "vulkan", *["webgpu"] * ("f64" not in source))
        case = Case(name, source, inputs, expect, sizes, devices=devices, bench={"cpu": cpu, "gpu": gpu}, **judging)
        self.jobs[name] = Job(case, cpu_peers or {}, gpu_peers or {})


VISION, NETWORKS, SCIENCE, OTHERS = Suite("vision"), Suite("networks"), Suite("science"), Suite("others")
NATURAL, SOLVERS = Suite("natural"), Suite("solvers")
