"""Holds one case against the interpreter, and shrinks one that fails."""

import re
import subprocess
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from .case import Node, extent_value
from .kernels import block, random_kernel
from .loops import random_loops
from .nests import random_nests, random_step_schedule
from .pipelines import random_pipeline
from .reference import run_main
from .running import RunError
from .schedules import random_schedule, repaired, without_line
from .statements import random_statements

GENERATORS = (random_pipeline, random_nests, random_loops, random_kernel, random_statements)
# A device may lack the room for what a random schedule or a wide index asks.
LIMITS = re.compile(r"shared memory|workgroup memory|this device can index|strict-float|f64|that lavapipe allows")
INDEX_LIMIT = re.compile(r"this device can index")


@dataclass(frozen=True)
class Verdict:
    outcome: str  # "agreed", "skipped" or "failed".
    reason: str = ""
    case: object = None  # With the schedule that was accepted.

    def gist(self):
        """What stays the same while a failure shrinks."""
        line = next((line for line in self.reason.splitlines() if "XDG_RUNTIME_DIR" not in line), "")
        return self.outcome, re.sub(r"'[^']*'|-?\d+", "", line)[:60]


def random_case(seed, runners):
    random = Random(seed)
    generator = GENERATORS[seed % len(GENERATORS)]
    case = generator(random)
    runner = runners[random.randrange(1 << 30) % len(runners)]
    flags = ["--general"] * (random.random() < 0.5) + ["--strict-float"] * (random.random() < 0.05)
    flags += ["--compact"] * (random.random() < 0.5 and "--general" in flags and not runner.startswith("strided"))
    flags += ["--unaligned"] * (random.random() < 0.3 and runner.startswith("lowered"))
    is_scheduled = random.random() < 0.6 and not case.launch and not case.has_reference
    is_gpu = "cpu" not in runner and runner != "cortex-m55"
    if generator is random_nests:
        schedule = random_step_schedule(random, is_gpu) if is_scheduled else ()
        return replace(case, runner=runner, flags=tuple(flags), schedule=schedule)
    schedule = random_schedule(random, case, is_gpu) if is_scheduled else ()
    return replace(case, runner=runner, flags=tuple(flags), schedule=schedule, is_exact=random.random() < 0.6)


def may_be_refused(case):
    """The generator keeps reads inside their arrays only where those are not empty."""
    extents = ("max(H - 2, 0)", "max(W - 2, 0)", "W + R + 1", "H", "W")
    return any(extent in case.source() and extent_value(extent, case.sizes) <= 0 for extent in extents)


def run_repairing(bench, case, inputs, outputs, flags=()):
    """Drops the lines of the schedule that the compiler refuses. Returns the outputs, and the case that gave them."""
    while True:
        try:
            call = (case.source(), inputs, outputs, (*case.flags, *flags), case.schedule_text())
            return bench.run(case.runner, *call), case
        except RunError as error:
            if (schedule := repaired(case.schedule, str(error))) is None:
                raise
            case = replace(case, schedule=schedule)


def first_difference(actual, expected):
    for name in expected:
        if len(wrong := np.argwhere(np.atleast_1d(actual[name] != expected[name]))):
            got, wanted = (np.atleast_1d(arrays[name])[tuple(wrong[0])] for arrays in (actual, expected))
            return f"{name}{wrong[0]} is {got}, not {wanted}; {len(wrong)} differ"
    return None


def judge(bench, case):
    outputs = [parameter.name for parameter in case.parameters if parameter.role != "input"]
    call = (case.source(), case.inputs(), outputs)
    try:
        expected = bench.run("interp", *call)
    except subprocess.TimeoutExpired:
        return Verdict("skipped", "the interpreter is slow", case)
    except RunError as error:
        if error.status == 1 and "outside its shape" in str(error) and may_be_refused(case):
            return Verdict("skipped", "an empty array is read", case)
        if error.status == 1 and re.search("is free in this update|must have the same axes", str(error)):
            return Verdict("skipped", "a scatter's subscript came out as a free variable", case)
        if error.status == 1 and "cannot read the stage that it updates" in str(error):
            return Verdict("skipped", "a long median reads the stage that it updates", case)
        if error.status == 1 and "ran out of memory" in str(error):
            return Verdict("skipped", "its stages do not fit in memory", case)
        return Verdict("failed", f"the interpreter: {error}", case)
    if case.has_reference:
        try:
            reference = run_main(*call)
        except (LookupError, ZeroDivisionError) as error:
            if may_be_refused(case):  # Weft leaves out what no output needs, and the reference does not.
                return Verdict("skipped", "an empty array is read", case)
            return Verdict("failed", f"a read outside an array was not refused\n{error!r}", case)
        if difference := first_difference(expected, reference):
            return Verdict("failed", f"the interpreter differs from the reference\n{difference}", case)
    try:
        actual, case = run_repairing(bench, case, case.inputs(), outputs)
    except subprocess.TimeoutExpired:
        return Verdict("skipped", "the run is slow", case)
    except RunError as error:
        if re.search(r"std::bad_alloc|out of memory", str(error)):
            return Verdict("skipped", "its stages do not fit in memory", case)
        limits = INDEX_LIMIT if case.runner.startswith("lowered") else LIMITS
        is_limit = error.status == 1 and limits.search(str(error))
        return Verdict("skipped", "it is beyond the device", case) if is_limit else Verdict("failed", str(error), case)
    if difference := first_difference(actual, expected):
        return Verdict("failed", f"wrong result\n{difference}", case)
    return Verdict("agreed", case=case)


def without(items, number):
    return items[:number] + items[number + 1 :]


def descendants(node):
    for child in node.children:
        yield child
        yield from descendants(child)


def simpler_nodes(node):
    if node.children and node.kind not in {"statement", "block", "clause", "range", "site"}:
        yield Node(node.kind, "0" if node.kind == "index" else f"{node.kind}(1)")
        yield from [inner for inner in descendants(node) if inner.kind == node.kind][:4]
    if node.kind == "statement" and node.children and not node.template.startswith("var"):
        yield from [inner for inner in node.children if inner.kind == "block"]
    if node.kind == "block" and len(node.children) > 1:
        yield from (block(without(node.children, number)) for number in range(len(node.children)))
    if node.kind == "range" and node.template != "0..2":
        yield Node("range", "0..2")
    for number, child in enumerate(node.children):
        for other in simpler_nodes(child):
            yield replace(node, children=(*node.children[:number], other, *node.children[number + 1 :]))


def simpler_cases(case):
    """From the boldest change to the mildest."""
    for name, size in case.sizes.items():
        if size > 1:
            yield from (
                replace(case, sizes=case.sizes | {name: less}) for less in sorted({1, size // 2, size * 7 // 8})
            )
    yield from (replace(case, flags=without(case.flags, number)) for number in range(len(case.flags)))
    yield from (replace(case, schedule=without_line(case.schedule, number)) for number in range(len(case.schedule)))
    for number, parameter in enumerate(case.parameters):
        others = tuple(
            statement for statement in case.statements if not str(statement).startswith(parameter.name + "[")
        )
        yield replace(case, parameters=without(case.parameters, number), statements=others)
    yield from (replace(case, statements=without(case.statements, n)) for n in reversed(range(len(case.statements))))
    for body in simpler_nodes(Node("clause", "", case.statements[::-1])):
        yield replace(case, statements=body.children[::-1])
    for number, line in enumerate(case.schedule):
        for dropped in range(len(line.directives)):
            shorter = replace(line, directives=without(line.directives, dropped))
            yield replace(case, schedule=(*case.schedule[:number], shorter, *case.schedule[number + 1 :]))


def shrink(bench, verdict, attempts=400):
    """After a success it goes on from the same place in the list of changes, and stops after a whole round of none."""
    place = failures = 0
    for _ in range(attempts):
        candidates = list(simpler_cases(verdict.case))
        if failures >= len(candidates):
            break
        place %= len(candidates)
        attempt = judge(bench, candidates[place])
        if attempt.gist() == verdict.gist():
            verdict, failures = attempt, 0
        else:
            place, failures = place + 1, failures + 1
    return verdict
