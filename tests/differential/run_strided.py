"""Like `weft run`, but each array is a view with odd strides in a larger one, whose other elements must not change."""

import argparse
import sys
import zlib
from pathlib import Path
from random import Random

import numpy as np

import weft

from .case import DTYPES


def scattered(values, random):
    """A view that holds `values`, and a function that tells whether all around it is untouched."""
    order = list(range(values.ndim))
    if random.random() < 0.25:
        random.shuffle(order)
    steps = [random.choice((1, 1, 1, 1, 2, -1)) for _ in order]
    margins = [random.choice((0, 1, 3, 8)) for _ in order]
    spans = [abs(step) * values.shape[axis] for step, axis in zip(steps, order, strict=True)]
    whole = np.ones([span + 2 * margin for span, margin in zip(spans, margins, strict=True)], values.dtype)
    box = whole[(*(slice(margin, margin + span) for span, margin in zip(spans, margins, strict=True)), ...)]
    view = box[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order).tolist())
    view[...] = values
    return view, lambda: np.sum(whole != 1) == np.sum(view != 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--device")
    parser.add_argument("--schedule", type=Path)
    parser.add_argument("--general", action="store_true")
    parser.add_argument("--strict-float", action="store_true")
    options = parser.parse_intermixed_args()
    pairs = [word.split("=") for word in options.arguments]
    results = {name: value for name, value in pairs if value.startswith("out_")}
    given = {
        name: np.load(value) if value.startswith("in_") else int(value)
        for name, value in pairs
        if not value.startswith("out_")
    }

    schedule = options.schedule.read_text() if options.schedule else ""
    flags = {"strict_float": options.strict_float, "specialise": not options.general}
    entry = weft.compile(options.program.read_text(), schedule=schedule, **flags).main
    types = {parameter.name: DTYPES[parameter.type] for parameter in entry.parameters}
    given |= {name: np.zeros(shape, types[name]) for name, shape in entry.output_shapes(**given).items()}
    random = Random(zlib.crc32(" ".join(options.arguments).encode()))
    views = {name: scattered(value, random) for name, value in given.items() if isinstance(value, np.ndarray)}
    if not options.general:  # Inputs are read through their strides only beside packed outputs.
        views |= {name: (given[name].copy(), lambda: True) for name in results}
    entry(**given | {name: view for name, (view, _) in views.items()}, device=options.device)
    for name, path in results.items():
        view, is_untouched = views[name]
        assert is_untouched(), f"{name} was written outside its view"
        np.save(path, view)


try:
    main()
except weft.Error as error:
    sys.exit(str(error).replace("<schedule>", "schedule.txt"))
