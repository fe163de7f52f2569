"""The image workloads in Halide. Only `bench prepare` imports this: a timing run needs no Halide."""

from typing import Any

from .colour import Camera, SharpenRgb, Yuv420
from .filters import Diffuse, Gaussian, Lanczos, Opening, Threshold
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
    "sharpen_rgb": SharpenRgb,
    "yuv420": Yuv420,
    "opening": Opening,
    "gaussian": Gaussian,
    "diffuse": Diffuse,
    "threshold": Threshold,
    "camera": Camera,
    "lanczos": Lanczos,
}
