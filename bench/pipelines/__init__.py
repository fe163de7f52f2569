"""The image workloads in Halide. Only `bench prepare` imports this: a timing run needs no Halide."""

from typing import Any

from .iir_blur import IirBlur
from .local_laplacian import LocalLaplacian
from .lookups import BilateralGrid, Equalize, Resize
from .stencils import Blur, Harris, NlMeans, StencilChain, Unsharp

PIPELINES: dict[str, Any] = {
    "blur": Blur,
    "unsharp": Unsharp,
    "harris": Harris,
    "stencil_chain": StencilChain,
    "equalize": Equalize,
    "bilateral_grid": BilateralGrid,
    "local_laplacian": LocalLaplacian,
    "nl_means": NlMeans,
    "iir_blur": IirBlur,
    "resize": Resize,
}
