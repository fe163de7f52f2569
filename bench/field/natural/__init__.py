"""Jobs of the other suites again, with the loops, tuples, ranks and filters that their first form does without."""

import dataclasses

from .. import networks, others, science, vision  # noqa: F401  # Importing them fills their suites.
from ..job import NATURAL, NETWORKS, OTHERS, SCIENCE, VISION, Array, Job, Library
from ..networks.define import reference
from ..networks.recurrences import module_peer, recurrent_inputs

FORMS = {
    "loop": ("jacobi_2d", "jacobi_any_steps", "fdtd_2d", "gru", "cholesky", "binomial_puts"),
    "rank": ("median3", "median15"),
    "filter": ("hough_lines", "compaction"),
    "sample": ("warp_affine",),
    "tuples": ("fft_1024",),
    "range": ("attention_prefill", "attention_prefill_f16"),
}


def rewrite(first: str, form: str) -> None:
    job = (VISION.jobs | NETWORKS.jobs | SCIENCE.jobs | OTHERS.jobs)[first]
    name, program = f"{first}_{form}", f"{first.removesuffix('_f16')}_{form}"
    source = NATURAL.program(program, "f16" if first.endswith("_f16") else "f32")
    case = dataclasses.replace(job.case, name=name, source=source)
    NATURAL.jobs[name] = Job(case, job.cpu_peers, job.gpu_peers)


for suffix, names in FORMS.items():
    for original in names:
        rewrite(original, suffix)


def lstm(t: Library, F: Library, x: Array, wi: Array, wh: Array, bi: Array, bh: Array) -> Array:
    start = x.new_zeros(1, x.shape[1], wh.shape[1])
    return t.lstm(x, (start, start), (wi, wh, bi, bh), True, 1, 0.0, False, False, False)[0]


NATURAL.add(
    "lstm",
    recurrent_inputs(4),
    reference(lstm),
    [(3, 1, 5), (9, 3, 40)],
    (32, 8, 256),
    (64, 64, 256),
    cpu_peers={"torch": module_peer("LSTM")},
    gpu_peers={"torch": module_peer("LSTM")},
    tolerance=1e-4,
)
