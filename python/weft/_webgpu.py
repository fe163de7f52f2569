import importlib.util
import os
from pathlib import Path


def offer_library() -> None:
    """Tells the driver of the WebGPU library in the `wgpu` package, unless the user has named one."""
    found = importlib.util.find_spec("wgpu")
    for folder in (found and found.submodule_search_locations) or ():
        for library in Path(folder, "resources").glob("libwgpu_native*.so"):
            os.environ.setdefault("WEFT_WEBGPU_LIBRARY", str(library))
