"""Times the Ethos-U simulator beside TFLite's kernels, on one core, for quantised .tflite models."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .peers.weft import command
from .problem import PeerError
from .report import number, table
from .timing import CPU_BUDGET_MS, median_ms

ROUNDS = 3  # The sides take turns, so that a busy moment does not fall on one alone.


def interpreter_for(model: Path, kernels: Any) -> Any:
    interpreter = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def feed(interpreters: list[Any], folder: Path) -> list[str]:
    """Gives all the same random inputs, and returns them as Weft's arguments."""
    random, words = np.random.default_rng(0), []
    for i, details in enumerate(interpreters[0].get_input_details()):
        limits = np.iinfo(details["dtype"])
        values = random.integers(limits.min, limits.max, details["shape"], details["dtype"], endpoint=True)
        for interpreter in interpreters:
            interpreter.set_tensor(details["index"], values)
        np.save(folder / f"input{i}.npy", values)
        words.append(f"input{i}={folder}/input{i}.npy")
    return words


def check(weft: str, words: list[str], reference: Any, folder: Path) -> None:
    reference.invoke()
    expected = [reference.get_tensor(details["index"]) for details in reference.get_output_details()]
    command(weft, "run", *words, *(f"output{i}={folder}/output{i}.npy" for i in range(len(expected))))
    if not all(np.array_equal(np.load(folder / f"output{i}.npy"), values) for i, values in enumerate(expected)):
        raise PeerError("the simulator's result differs from that of TFLite's reference kernels")


def measure(model: Path, target: str, weft: str) -> list[float]:
    """Milliseconds for the simulator, the reference kernels and the default ones."""
    with tempfile.TemporaryDirectory() as name:
        folder, bundle = Path(name), f"{name}/model.wfb"
        command(weft, "import", str(model), "-o", bundle, "--target", target)
        peers = [interpreter_for(model, kernels) for kernels in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)]
        words = [bundle, *feed(peers, folder), "--device", "ethosu-sim"]
        check(weft, words, peers[0], folder)
        timed = [weft, "bench", *words, "--seconds", str(CPU_BUDGET_MS / 1000), "--json"]
        rounds = [
            [json.loads(command(*timed))["median_ms"], *(median_ms(peer.invoke, on_cpu=True) for peer in peers)]
            for _ in range(ROUNDS)
        ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(models: list[Path], target: str, weft: str) -> str:
    lines = [["Microseconds", f"Simulator ({target})", "TFLite, reference", "TFLite, default"]]
    for model in models:
        ours, *theirs = (1000 * time for time in measure(model, target, weft))
        lines.append([model.stem, number(ours), *(f"{number(time)} ({time / ours:.2f}x)" for time in theirs)])
    return table(lines)
