"""Times Weft beside its peers and the floor. See docs/performance.md."""

import os

# OpenBLAS reads these as NumPy is imported. They can hold it to an old kernel, at half its speed.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
