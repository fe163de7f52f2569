"""How a vision job is added to its suite."""

from collections.abc import Sequence
from typing import Any

from ..job import VISION, Function, Size
from .images import FHD, SMALL, UHD


def job(
    name: str, inputs: Function, cpu: Size = FHD, gpu: Size = UHD, sizes: Sequence[Size] = SMALL, **rest: Any
) -> None:
    VISION.add(name, inputs, sizes=sizes, cpu=cpu, gpu=gpu, flags=("--entry", name), **rest)
