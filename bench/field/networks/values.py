"""Random activations and weights."""

from typing import Any

import numpy as np

from ..job import F32, Array, Rng


def normal(rng: Rng, *shape: int, scale: float = 1.0, dtype: Any = F32) -> Array:
    return (rng.standard_normal(shape, F32) * F32(scale)).astype(dtype)


def weights(rng: Rng, *shape: int, dtype: Any = F32) -> Array:
    """Stored by output, and scaled so that a layer keeps the size of its input."""
    return normal(rng, *shape, scale=np.prod(shape[1:]) ** -0.5, dtype=dtype)


def positive(rng: Rng, *shape: int, dtype: Any = F32) -> Array:
    return rng.uniform(0.5, 1.5, shape).astype(dtype)
