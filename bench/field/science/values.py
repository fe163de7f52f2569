"""Random arrays."""

from typing import Any

import numpy as np

from ..job import F32, Array, Rng


def uniform(rng: Rng, *shape: int, dtype: Any = F32) -> Array:
    return rng.random(shape, dtype)


def doubles(rng: Rng, *shape: int) -> Array:
    return uniform(rng, *shape, dtype=np.float64)
