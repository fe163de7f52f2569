"""What one small call costs a Python thread, beside each framework's own addition: `python -m bench.python_call`.

It times the installed package, or with PYTHONPATH=build/python the built one.
"""

import importlib
import importlib.util
import statistics
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import weft

ELEMENTS = 64
CALLS_PER_BATCH = 200  # Too few to fill a GPU's queue.
BATCHES = 101


def microseconds(statement: str, names: dict[str, Any], wait: Callable[[], object]) -> float:
    """The median over batches, with the device idle before each."""
    timer = timeit.Timer(statement, globals=names)
    times = []
    for _ in range(BATCHES):
        times.append(timer.timeit(CALLS_PER_BATCH))
        wait()
    return statistics.median(times) / CALLS_PER_BATCH * 1e6


def frameworks() -> Iterator[tuple[str, Any, Callable[[Any], Any], Callable[[], object]]]:
    """Each one's name and module, what makes its array from NumPy's, and what waits for its device."""
    yield "NumPy", np, np.array, lambda: None
    has_gpu = "cuda" in weft.devices()
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        yield "PyTorch, CPU", torch, torch.tensor, lambda: None
        if has_gpu:
            yield "PyTorch, CUDA", torch, lambda values: torch.tensor(values, device="cuda"), torch.cuda.synchronize
    if has_gpu and importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        yield "CuPy", cupy, cupy.array, cupy.cuda.runtime.deviceSynchronize


def main() -> None:
    add = weft.load(Path(__file__).parent / "overhead" / "small.weft").add
    values = np.arange(ELEMENTS, dtype=np.float32)
    print("| Microseconds | `out=` | Its own add | `out=`, other arrays | Its own add | A new output | Its own add |")
    print("|---|---|---|---|---|---|---|")
    for name, module, make, wait in frameworks():
        arrays = {letter: make(values) for letter in "abcd"}
        if add(arrays["a"], arrays["b"]).tolist() != (2 * values).tolist():
            raise SystemExit(f"{name}: the result is wrong")
        statements = ("add(a, b, out=c)", "add(a, b, out=c); add(b, a, out=d)", "add(a, b)")
        row = [
            microseconds(statement, arrays | {"add": function}, wait) / statement.count("add")
            for statement in statements
            for function in (add, module.add)
        ]
        print(f"| {name} | {' | '.join(f'{time:.2f}' for time in row)} |", flush=True)


if __name__ == "__main__":
    main()
