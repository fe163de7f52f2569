"""These tests import the package from the build folder."""

import os
import sys
from pathlib import Path

sys.path.insert(
    0, str(Path(os.environ.get("WEFT_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve() / "python")
)
