from collections.abc import Sequence
from typing import Any

from ..job import F32, OTHERS, Function, Peers, Size, Values
from ..libraries import numba_peer


def job(
    inputs: Function, sizes: Sequence[Size], cpu: Size, gpu: Size, peers: Peers | None = None, **judging: Any
) -> Function:
    """Decorates `make(prange)`, which is named after the program. Run by Python, its loops are the reference."""

    def add(make: Function) -> Function:
        def expect(**arguments: Any) -> Values:
            return {"dst": make(range)(*(F32(v) if isinstance(v, float) else v for v in arguments.values()))}

        cpu_peers = {"numba": numba_peer(make), **(peers or {})}
        OTHERS.add(make.__name__, inputs, expect, sizes, cpu, gpu, cpu_peers=cpu_peers, **judging)
        return make

    return add
