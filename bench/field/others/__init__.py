"""Jobs from fields that the other suites lack, beside loops under Numba and any library that has the job."""

from . import business, codes, geometry, physics  # noqa: F401
