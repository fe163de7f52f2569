"""Random schedules. Some of their lines ask for the impossible, and a trial drops those that the compiler refuses."""

import re

from .case import Line

DEFINITION = re.compile(r"((?:s|out|a)\d+)\[([^]]*)\]")


def versions_in(case):
    """The name of each definition and update, its free axes, and whether it is an update."""
    counts = {parameter.name: 0 for parameter in case.parameters if parameter.role == "inout"}
    for statement in case.statements:
        if not (found := DEFINITION.match(str(statement))):
            continue
        name = found[1]
        is_update = name in counts
        counts[name] = counts.get(name, 0) + 1
        places = map(str, statement.children[0].children) if is_update else found[2].split(", ")
        axes = [axis for axis, place in enumerate(places) if place.isalpha() and place != "i"]
        yield name + (f"#{counts[name]}" if counts[name] > 1 else ""), axes, is_update


def directives(random, axes, is_gpu, *, is_head, is_update):
    blocks = dict.fromkeys(axes, 1)
    if not is_update or (not is_gpu and random.random() < 0.3):
        blocks |= {axis: random.choice((1, 1, 2, 3, 4)) for axis in axes[-2:]}
    chosen = [f"run({random.choice((2, 3, 4, 8))})"] * (random.random() < 0.4)
    vector = None
    is_teamed = random.random() < (0.5 if is_gpu and is_update else 0.15)
    if is_teamed:
        chosen.append(f"team({random.choice((2, 4, 16, 64 if is_gpu else 16))})")
    elif axes and not is_gpu and random.random() < 0.8:
        vector = random.choice((*axes, *axes[-1:] * 3))
        chosen.append(f"vector({vector} {random.choice((1, 2, 4, 8, 16))})")
    others = [axis for axis in axes if axis != vector]
    if is_head and not is_gpu and not is_update and others and random.random() < 0.8:
        axis = random.choice(others)
        chosen.append(f"slide({axis} {random.choice((1, 2, blocks[axis], blocks[axis]))})")
    if is_head and is_gpu and not is_teamed:
        chosen.append(f"threads({random.choice((1, 4, 16, 32, 64))})")
    if is_head:
        tiled = [axis for axis in axes if random.random() < 0.8]
        chosen += [f"tile({axis} {blocks[axis] * random.choice((1, 2, 3, 5, 8, 16, 40))})" for axis in tiled]
    return (*chosen, *(f"block({axis} {size})" for axis, size in blocks.items() if size > 1))


def random_schedule(random, case, is_gpu):
    lines = []
    kept = []
    fused_axis, fused_lines = random.choice((0, 0, -1)), random.choice((0, 0, 12)) * (not is_gpu)
    for name, axes, is_update in versions_in(case):
        if name.startswith("s") and not is_update and random.random() < 0.85:
            if random.random() < 0.8:
                kept.append((name, axes))
            continue
        lines.append(Line("compute", name, directives(random, axes, is_gpu, is_head=True, is_update=is_update)))
        if fused_lines and axes:
            fused = f"fuse({axes[fused_axis % len(axes)]} {fused_lines})"
            lines[-1] = Line("compute", name, (*lines[-1].directives, fused))
        for member, own in () if is_update else kept:
            lines.append(Line("keep", member, directives(random, own, is_gpu, is_head=False, is_update=False)))
    return tuple(lines)


def without_line(schedule, number):
    """A group's members go with it."""
    end = number + 1
    while schedule[number].verb == "compute" and end < len(schedule) and schedule[end].verb == "keep":
        end += 1
    return schedule[:number] + schedule[end:]


def repaired(schedule, message):
    """The schedule without what `message` refuses; or None if the message is about something else."""
    found = re.search(r"schedule\.txt:(\d+):", message)
    return without_line(schedule, min(int(found[1]), len(schedule)) - 1) if found else None
