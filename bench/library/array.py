"""The jobs of std/array.weft."""

import numpy as np

from ..field.libraries import numpy_peer, pytorch
from .job import Job, calling

JOBS = [
    Job(
        "running_sum",
        lambda rng, device: {"src": rng.random((1000, 1000), np.float32)},
        calling("running_sum"),
        lambda result, src: np.testing.assert_allclose(result, src.cumsum(-1, np.float64), rtol=1e-4),
        {"numpy": numpy_peer(lambda np, src: np.cumsum(src, -1))},
        pytorch(lambda torch, _, src: torch.cumsum(src, -1), compiled=False),
    )
]
