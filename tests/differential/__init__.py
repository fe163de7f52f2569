"""Random pipelines, schedules and kernels, held against the interpreter. A campaign: python -m tests.differential."""
