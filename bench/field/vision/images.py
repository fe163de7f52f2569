"""Pictures for the vision jobs, and their common sizes."""

import numpy as np

from ..job import Array, Rng, Values

FHD, UHD, UHD8 = (1080, 1920), (2160, 3840), (4320, 7680)
SMALL = [(9, 11), (67, 203)]


def photo(rng: Rng, h: int, w: int, channels: int = 0) -> Array:
    """Something like a photograph: soft gradients, flat patches with sharp borders, and a little noise."""
    if channels:
        return np.stack([photo(rng, h, w) for _ in range(channels)], -1)
    y, x = np.arange(h), np.arange(w)
    patches = rng.integers(0, 110, (h // 23 + 1, w // 37 + 1), np.uint8)[y // 23][:, x // 37]
    waves = np.outer(np.sin(y / 41 + rng.random()).astype(np.float32), np.cos(x / 67 + rng.random()).astype(np.float32))
    return patches + (64 + 60 * waves).astype(np.uint8) + rng.integers(0, 16, (h, w), np.uint8)


def gray_input(rng: Rng, h: int, w: int) -> Values:
    return {"src": photo(rng, h, w)}


def rgb_input(rng: Rng, h: int, w: int) -> Values:
    return {"src": photo(rng, h, w, 3)}
