"""Everyday jobs, each written the plain way, beside what people use for it today."""

from . import natural, networks, others, science, solvers, vision  # noqa: F401  # Importing them fills the suites.
from .job import NATURAL, NETWORKS, OTHERS, SCIENCE, SOLVERS, VISION

SUITES = (VISION, NETWORKS, SCIENCE, OTHERS, NATURAL, SOLVERS)
JOBS = {name: job for suite in SUITES for name, job in suite.jobs.items()}
