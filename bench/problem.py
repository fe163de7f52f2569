"""One workload's data, shared through files by all who run it, and the judge of their results."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .samples import Expected, expected
from .workloads import CASES, Array, Values, aligned, mismatch

SEED = 1
CHUNK = 1 << 20


class PeerError(Exception):
    """Why an implementation has no time, in words for the table."""


class Absent(PeerError):
    """The implementation cannot run on this machine."""


@dataclass
class Problem:
    name: str
    device: str
    size: tuple[int, ...]
    shapes: dict[str, tuple[int, ...]]  # of the input arrays, which are in `folder`
    scalars: Values
    expected: Expected
    bytes_moved: int
    folder: Path
    rehearsal: bool = False  # A peer stops after its first run, which compiles what it needs.

    @property
    def on_cpu(self) -> bool:
        return self.device.partition(":")[0] == "cpu"

    def path(self, array: str) -> Path:
        return self.folder / f"{array}.npy"

    def load(self, array: str) -> Array:
        stored = np.load(self.path(array), mmap_mode="r")
        copy = aligned(stored.shape, stored.dtype)
        copy[...] = stored
        return copy

    def poisoned_output(self) -> Array:
        output = aligned(self.expected.shape, self.expected.dtype)
        output.reshape(-1).view(np.uint8).fill(0xFF)
        return output

    def check(self, result: Array) -> None:
        """Holds parts of a result against the reference, and all of it against the first result that passed."""
        case, want = CASES[self.name], self.expected
        if (result.shape, result.dtype) != (want.shape, want.dtype):
            raise PeerError(f"wrong result: {result.dtype}{list(result.shape)}, not {want.dtype}{list(want.shape)}")
        for index, values in want.parts:
            if wrong := mismatch(case, np.asarray(result[index]), values):
                raise PeerError(f"wrong result: a sample {wrong}")
        if self.path("first_result").exists():
            self.compare_with_first(result.reshape(-1))
        elif np.isnan(result).any():
            raise PeerError("wrong result: it holds a NaN")
        else:
            np.save(self.path("first_result"), result.reshape(-1))

    def compare_with_first(self, result: Array) -> None:
        first = np.load(self.path("first_result"), mmap_mode="r")
        # Each of the two may miss the reference by the tolerance.
        case = dataclasses.replace(CASES[self.name], tolerance=2 * CASES[self.name].tolerance)

        def compare(start: int) -> str | None:
            wrong = mismatch(case, result[start : start + CHUNK], np.asarray(first[start : start + CHUNK]))
            return f"differs from the first checked result: the part from element {start} {wrong}" if wrong else None

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            if wrong := next(filter(None, pool.map(compare, range(0, len(result), CHUNK))), None):
                raise PeerError(wrong)


def make_problem(name: str, device: str, size: tuple[int, ...], folder: Path) -> Problem:
    arguments = CASES[name].inputs(np.random.default_rng(SEED), *size)
    arrays = {key: value for key, value in arguments.items() if isinstance(value, np.ndarray)}
    want = expected(name, arguments)
    moved = sum(array.nbytes for array in arrays.values()) + int(np.prod(want.shape)) * want.dtype.itemsize
    shapes = {key: array.shape for key, array in arrays.items()}
    scalars = {key: value for key, value in arguments.items() if key not in arrays}
    problem = Problem(name, device, size, shapes, scalars, want, moved, folder)
    folder.mkdir(parents=True)
    for key, array in arrays.items():
        np.save(problem.path(key), array)
    return problem
