import numpy as np


def integers(dtype, *shape):
    """Over the whole type, and the same every time."""
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True))


def main(signature, *statements):
    return f"pipeline main{signature} {{\n" + "".join(f"    {statement};\n" for statement in statements) + "}\n"
