"""Compiles the Halide peers ahead of time, one small shared library to a schedule."""

import ast
import fnmatch
import hashlib
import importlib.metadata
import inspect
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import halide as hl

from .acceptance import ROOT
from .pipelines import PIPELINES, common, schedules
from .workloads import bench_size

AVX2 = "x86-64-linux-sse41-avx-avx2-f16c-fma"
TARGETS = {
    "avx2": AVX2,
    "avx512": f"{AVX2}-avx512-avx512_skylake-avx512_cannonlake",
    "cuda": f"{AVX2}-cuda-cuda_capability_80",
}
MULTIPROCESSORS = 132  # an H100's
GREEDY = "greedy"  # A beam search with a beam of one: it ends in time where the full search does not.


def code_of(module: ModuleType, unused: set[str]) -> str:
    """A module's source without its layout, comments, imports and the definitions named."""
    tree = ast.parse(inspect.getsource(module))

    def matters(node: ast.stmt) -> bool:
        name = ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else getattr(node, "name", "")
        return name not in unused and not isinstance(node, ast.ImportFrom)

    for scope in ast.walk(tree):
        if isinstance(scope, ast.Module | ast.ClassDef):
            scope.body = list(filter(matters, scope.body))
    return ast.unparse(tree)


@dataclass(frozen=True)
class Build:
    workload: str
    target: str
    schedule: str  # "hand-NAME", or an autoscheduler with the parallelism it aims for: "Adams2019-16"
    size: tuple[int, ...]

    @property
    def stem(self) -> str:
        return f"{self.workload}.{self.schedule}"

    def key(self) -> str:
        """Changes with whatever the library is made from. An autoscheduler sees only the algorithm."""
        pipeline = PIPELINES[self.workload]
        unused = {other.__name__ for other in PIPELINES.values() if other is not pipeline}
        if not self.is_hand:
            unused |= {"cpu", "gpu", "CPU", "GPU"}
        modules = [common, sys.modules[pipeline.__module__], *([schedules] if self.is_hand else [])]
        code = [code_of(module, unused) for module in modules]
        parts = [self, TARGETS[self.target], importlib.metadata.version("halide"), code]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def is_hand(self) -> bool:
        return self.schedule.startswith("hand-")


def plan(workload: str, target: str, cores: int) -> list[Build]:
    pipeline = PIPELINES[workload]
    if target == "cuda":
        hand, automatic = (
            pipeline.GPU,
            [
                f"{name}-{MULTIPROCESSORS}"
                for name in ("Mullapudi2016", "Li2018", "Anderson2021", f"Anderson2021{GREEDY}")
            ],
        )
    else:
        hand, automatic = (
            pipeline.CPU,
            [f"{name}-{cores}" for name in ("Mullapudi2016", "Li2018", "Adams2019", f"Adams2019{GREEDY}")],
        )
    size = bench_size(workload, "cuda" if target == "cuda" else "cpu")
    return [Build(workload, target, schedule, size) for schedule in [*(f"hand-{name}" for name in hand), *automatic]]


def link(object_file: Path, library: Path) -> None:
    subprocess.run(["cc", "-shared", "-s", object_file, "-o", library, "-lpthread", "-ldl", "-lm"], check=True)


def schedule(build: Build, target: hl.Target) -> tuple[hl.Pipeline, list[Any]]:
    definition = PIPELINES[build.workload](*build.size)
    kind, setting = build.schedule.split("-", 1)
    if build.is_hand and build.target == "cuda":
        definition.gpu(**definition.GPU[setting])
    elif build.is_hand:
        definition.cpu(target.natural_vector_size(hl.Float(32)), **definition.CPU[setting])
    pipeline = hl.Pipeline(definition.dst)
    if not build.is_hand:
        kind, greedy, _ = kind.partition(GREEDY)
        hl.load_plugin(str(next(Path(hl.install_dir()).glob(f"lib*/libautoschedule_{kind.lower()}.so"))))
        options = {"parallelism": setting} | ({"beam_size": "1"} if greedy else {})
        if kind == "Mullapudi2016" and build.target == "cuda":
            options["experimental_gpu_schedule"] = "1"
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(kind, options))
    return pipeline, definition.arguments


def compile_library(build: Build, library: Path) -> None:
    target = hl.Target(f"{TARGETS[build.target]}-no_runtime-no_bounds_query")
    pipeline, arguments = schedule(build, target)
    with tempfile.TemporaryDirectory() as folder:
        pipeline.compile_to_object(f"{folder}/pipeline.o", arguments, "pipeline", target)
        link(Path(folder, "pipeline.o"), library)


def compile_apart(build: Build, library: Path, limit_s: float) -> str | None:
    """Uses a process of its own, because an autoscheduler may abort or never finish. Returns what went wrong."""
    command = [sys.executable, "-m", __name__, str(library), json.dumps(astuple(build))]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit_s, check=False)
    except subprocess.TimeoutExpired:
        return f"not compiled in {limit_s:g} s"
    if done.returncode == 0:
        return None
    said = re.findall(r"Error: (?:Error: )?(.*)", done.stderr)
    return f"did not compile: {said[-1].strip() if said else f'exit code {done.returncode}'}"


def make(build: Build, folder: Path, limit_s: float) -> None:
    """Leaves a record beside the library, or in its place: the compile time, or why there is none."""
    record, library = (folder / f"{build.stem}.{suffix}" for suffix in ("json", "so"))
    key = build.key()
    if record.exists():
        last = json.loads(record.read_text())
        if last["key"] == key and (last["limit_s"] >= limit_s if last["problem"] else library.exists()):
            return
    library.unlink(missing_ok=True)
    start = time.monotonic()
    problem = compile_apart(build, library, limit_s)
    seconds = time.monotonic() - start
    record.write_text(json.dumps({"key": key, "limit_s": limit_s, "compile_s": seconds, "problem": problem}))
    print(f"{build.target} {build.stem}: {problem or f'{seconds:.1f} s'}", flush=True)


def prepare(workloads: list[str], target: str, cores: int, cache: Path, limit_s: float, jobs: int, only: str) -> None:
    folder = cache / "halide" / target
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "runtime.so").exists():
        with tempfile.TemporaryDirectory() as scratch:
            hl.compile_standalone_runtime(f"{scratch}/runtime.o", hl.Target(TARGETS[target]))
            link(Path(scratch, "runtime.o"), folder / "runtime.so")
    builds = [build for name in workloads if name in PIPELINES for build in plan(name, target, cores)]
    stems = {build.stem for build in builds}
    for stale in (path for name in workloads for path in folder.glob(f"{name}.hand-*") if path.stem not in stems):
        stale.unlink()
    chosen = [build for build in builds if fnmatch.fnmatch(build.schedule, only)]
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda build: make(build, folder, limit_s), chosen))


if __name__ == "__main__":
    compile_library(Build(*json.loads(sys.argv[2])), Path(sys.argv[1]))
