import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import timing
from ..peers import pytorch
from ..peers.libraries import captured
from . import __doc__ as description
from .models import NETWORKS, Feeds, library, tensors

ROUNDS, CORES = 7, len(os.sched_getaffinity(0))
Timer = Callable[[], float]


def host_timer(run: Callable[[], object]) -> Timer:
    def timer() -> float:
        time.sleep(0.2)  # The other side's threads spin for a while.
        run()
        return statistics.median(timing.time_on_host(run, 3))

    return timer


def onnx_runtime(path: Path, feeds: Feeds) -> Callable[[], Any]:
    options = library("onnxruntime").SessionOptions()
    options.intra_op_num_threads = CORES
    session = library("onnxruntime").InferenceSession(path, options, providers=["CPUExecutionProvider"])
    named = {port.name: array for port, array in zip(session.get_inputs(), feeds, strict=True)}
    return lambda: session.run(None, named)


def check(found: Any, wanted: list[np.ndarray]) -> None:
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], wanted, strict=True):
        on_host = ours if isinstance(ours, np.ndarray) else ours.cpu().numpy()
        np.testing.assert_allclose(on_host, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())


def race(*timers: Timer) -> list[list[float]]:
    return [[timer() for timer in timers] for _ in range(ROUNDS)]


def race_on_cpu(path: Path, feeds: Feeds) -> list[list[float]]:
    model, peer = library("weft").load(path), onnx_runtime(path, feeds)
    check(model(*feeds), peer())
    return race(host_timer(lambda: model(*feeds)), host_timer(peer))


def race_on_cuda(path: Path, feeds: Feeds, module: Any) -> list[list[float]]:
    torch = pytorch.set_up(False, CORES)
    model, inputs = library("weft").load(path), [tensor.cuda() for tensor in tensors(feeds)]
    check(model(*inputs), onnx_runtime(path, feeds)())
    # The masks hide nothing, and PyTorch's attention is fastest without one.
    unmasked = [None if at == 1 else tensor for at, tensor in enumerate(inputs)]
    module.cuda()(*unmasked)
    own, peer = captured(torch, lambda: model(*inputs)), captured(torch, lambda: module(*unmasked))
    return race(lambda: timing.median_ms(own, on_cpu=False), lambda: timing.median_ms(peer, on_cpu=False))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.networks", description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--untrained", action="store_true", help="random weights, for a machine with no network")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="where the exported models are kept")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    options.models.mkdir(parents=True, exist_ok=True)
    on_cpu, trained = options.device == "cpu", not options.untrained
    print(
        f"| Network | Batch | Weft, ms | {'ONNX Runtime' if on_cpu else 'PyTorch'}, ms | Speed |\n|---|---|---|---|---|"
    )
    ratios = []
    for name in options.names or NETWORKS:
        network = NETWORKS[name]
        path = options.models / f"{name.split('-')[0]}{'' if trained else '-untrained'}.onnx"
        if not path.exists():
            network.export(network.module(trained), path, trained)
        for batch in options.batch:
            feeds = network.feeds(batch)
            rounds = race_on_cpu(path, feeds) if on_cpu else race_on_cuda(path, feeds, network.module(trained))
            own, peer = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(statistics.median(theirs / ours for ours, theirs in rounds))
            print(f"| {name} | {batch} | {own:.3g} | {peer:.3g} | {ratios[-1]:.2f}x |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}x |")


main()
