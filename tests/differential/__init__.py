"""Random pipelines and schedules, held against the interpreter. For a long campaign: python -m tests.differential."""
