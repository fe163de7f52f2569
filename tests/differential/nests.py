"""Random pipelines of the forms that transforms restate: loops with dependences, windows, scatters and shared passes.

Their sizes are large enough for the transforms to act. The updated stage has no shape, so any subscript is valid.
"""

from .case import Case, Line, Node, Parameter


def offset(random, name, reach=2):
    step = random.choice((0, 0, *range(-reach, reach + 1)))
    return f"{name} {'+-'[step < 0]} {abs(step)}" if step else name


def loop(random, name, extent, outer):
    begin, end = random.choice(("0", "0", "1", "2")), random.choice((extent, extent, f"{extent} - 1"))
    if outer and random.random() < 0.3:
        other = random.choice(outer)
        begin, end = random.choice(
            ((begin, other), (begin, f"{other} + 1"), (f"{other} + 1", end), (other, f"{other} + 20"))
        )
    return f"{name} in " + (f"rev({begin}..{end})" if random.random() < 0.2 else f"{begin}..{end}")


def nest(random):
    """An update of `s0[t, y, x]`, of whose axes each is free, looped over, or fixed."""
    names = random.choice(("x", "y", "yx", "yx", "xy", "tyx", "tyx", "tx", "ty", "kyx", "yxk", "yk"))
    extents = {"t": "R + 2", "k": "H", "y": "H", "x": "W"}
    loops = [loop(random, name, extents[name], names[:i]) for i, name in enumerate(names)]
    is_ring = "t" in names and random.random() < 0.4
    site = [offset(random, name, 1) if name in names else name for name in "tyx"]
    site[0] = "(t + 1) % 2" if is_ring else random.choice(("0", "t")) if "t" not in names else site[0]

    def place(axis, name, terms):
        if name not in names:
            return site[axis]
        if name == "t":
            return random.choice(("t % 2", "t % 2", site[0])) if is_ring else offset(random, "t", 1)
        odd = (*names, *terms, *terms, f"clamp({offset(random, name)}, 0, {extents[name]} - 1)", f"{name} / 2", "3")
        return (
            random.choice(odd) if random.random() < 0.25 or terms else random.choice((site[axis], offset(random, name)))
        )

    def read(terms=()):
        return f"s0[{', '.join(place(axis, name, terms) for axis, name in enumerate('tyx'))}]"

    parts = [f"{read()} * {random.choice((1, 3, -5))}" for _ in range(random.choice((1, 1, 2, 3)))]
    parts.append(f"e[{random.choice(names)}, x]")
    if random.random() < 0.25:
        parts.append(f"sum({read('j')} * e[j, x] for j in 0..{random.choice(('W', names[0], '40'))})")
    value = random.choice((" + ", " ^ ", " - ")).join(parts)
    return f"s0[{', '.join(site)}] {random.choice(('=', '=', '+=', '-='))} {value} for {', '.join(loops)};"


def solve(random):
    """Each element reduces over a range that grows with a loop. Only some of these may be reduced ahead."""
    loops, span, term = random.choice(
        (
            ("y in 0..W, x in 0..{}", "0..min(y, x)", "{y, k} * {k, x}"),
            ("x in rev(0..W), y in rev(0..W)", "max(y, x) + 1..W", "{y, k} * {k, x}"),
            ("y in 0..W, x in 0..y + 1", "0..x", "{y, k} * {x, k}"),
            ("y in rev(0..H), x in y + 1..W", "y..x", "{y, k} + {k + 1, x}"),
            ("y in 1..W", "2..y", "e[y, k] * {k, x}"),
            ("y in rev(0..W)", "y + 1..W", "e[k, y] * {k, x}"),
            ("y in 0..W, x in 0..H", "0..W - y", "a0[0, k] * {k, x}"),
            ("y in 0..W, x in 0..y", "0..y", "a0[0, y - x] * {k, x}"),
        )
    )
    loops = loops.replace("{}", random.choice(("H", "W")))
    if random.random() < 0.4:
        term = term.replace("{k", "{" + random.choice(("k + 1", "k - 1", "k + 7", "y - k")), 1)
    term = term.replace("{", "s0[0, ").replace("}", "]")
    total = f"{random.choice(('sum', 'sum', 'max'))}({term} for k in {span})"
    pivot = f"s0[0, {random.choice(('x, x', 'y, y'))}]" if "x in" in loops and random.random() < 0.5 else "1"
    return f"s0[0, y, x] -= {total} ^ select(x < y, {pivot}, 5) for {loops};"


def smoothing(random):
    """It reads a stencil of a stage that its tiles may keep."""
    stencil = "p[y - 1, x] - p[y + 2, x + 1] + p[y, x - 2]"
    return random.choice(
        (
            f"s0[t, y, x] ^= {stencil};",
            f"s0[t, y, x] = s0[t, y, x] * 3 + {stencil.replace('[y', '[k + y')} for k in 0..R;",
            f"s0[t, y, x] += s0[t, y - 1, x] + {stencil} for y in 0..H;",
            f"s0[t, y, x] += s0[t, y - 1, x + 1] + {stencil} for y in 0..H, x in 0..W;",
            f"s0[0, 1, ({stencil}) & 15] += y for y in 0..H, x in 0..W;",
        )
    )


def scatter(random):
    site = f"0, {random.choice(('y % 5', 'e[y, x] & 15', 'e[x, y] % H'))}, select(e[y, x] > 0, x / 3, -1)"
    term = random.choice(("e[y, x + 1]", "7", "i32(e[y, x] > 5)", "select(x % 9 == 0, y, 0)"))
    loops = f"{loop(random, 'y', 'H', '')}, {loop(random, 'x', '3 * W', '')}"
    return f"s0[{site}] {random.choice(('=', '=', '+=', '|=', '&=', '^='))} {term} for {loops};"


def votes(random):
    """Each `y` is free, and all of them skip the same steps."""
    term = random.choice(("i32(e[k, x] > 5)", "select(e[k, x] & 7 == 0, x, 0)", "select(x % 9 == 0, k, 0)"))
    loops = f"{loop(random, 'k', 'H', '')}, {loop(random, 'x', 'W', 'k')}"
    return f"s0[0, y, (x * y + e[k, x]) & 15] {random.choice(('+=', '|=', '^='))} {term} for {loops};"


def samples(random):
    """Neighbours at a place that data give, which may lie far outside."""
    row = f"y + (e[y, 0] >> {random.choice((25, 29))})"
    column = f"x + (e[y, x / {random.choice((1, 64))}] >> {random.choice((24, 29))})"
    return f"s0[t, y, x] += e[{row}, {column}] - 3 * e[{row}, {column} + 1];"


def window(random):
    def span():
        return random.choice(("-R..R + 1", "0..R * 9", "-3..4", "-8..9", "2..37", "-40..31", "0..3"))

    reduction = random.choice(("sum", "sum", "min", "max"))
    term, ranges = random.choice(
        (
            ("e[y, x + i]", f"i in {span()}"),
            ("e[y + i, x] >> 3", f"i in {span()}"),
            ("i32(u8(e[y + i, x + j]))", f"i in {span()}, j in {span()}"),
            ("e[y + i, x + j] * j", f"i in -3..4, j in {span()}"),
            ("e[y, i] & 255", "i in 0..W"),
            ("e[i, j]", "i in 1..y + R, j in -20..x"),
            ("e[i, j]", "i in 0..H, j in 0..W"),
            ("e[y, x ^ 4] + e[y, (x ^ 32) + i]", "i in 0..2"),
        )
    )
    return f"s0[t, y, x] += {reduction}({term} for {ranges});"


def random_step_schedule(random, is_gpu):
    """Small tiles put the turns in the plan, and none keep them in the kernel."""
    tile = random.choice(("tile()", "tile(2 16)", "tile(1 4, 2 32)"))
    lanes = random.choice(("threads(32)", "threads(64)") if is_gpu else ("vector(2 8)", "vector(1 4)", "team(8)"))
    if not is_gpu and random.random() < 0.3:
        return (Line("keep", "p", ()), *(Line("compute", name, (tile,)) for name in ("s0.step", "s0.ahead")))
    if not is_gpu and random.random() < 0.5:
        axis, lines = random.choice((1, 2)), random.choice((1, 4, 16))
        fused = [Line("compute", name, (f"fuse({axis} {lines})",)) for name in ("s0", "s0.step", "s0.step#2")]
        return (*fused, *(Line("compute", name, (f"fuse({axis - 1} {lines})",)) for name in ("out0", "out1")))
    return tuple(
        Line("compute", name, (tile, lanes)) for name in ("s0.step", "s0.planes.step") if random.random() < 0.7
    )


def random_nests(random):
    border = random.choice(("extend_edge(a0)", "extend_mirror(a0)", "extend_with(a0, 3)"))
    texts = [f"let e = {border};", "p[y, x] = e[y, x - 1] * e[y + 1, x] + 1;", "s0[t, y, x] = p[y, x] + t;"]
    texts += [
        random.choice((*[nest] * 8, *[scatter, window, solve, smoothing] * 2, votes, samples))(random)
        for _ in range(random.choice((1, 1, 2)))
    ]
    plane = random.choice(("0", "R % 2", "R + 1"))
    texts.append(f"out0[y, x] = s0[{plane}, {random.choice(('y, x', 'y, x', 'H - 1, x'))}];")
    texts.append(f"out1[y, x] = {random.choice(('out0[y, x]', f's0[{plane}, y, x]', 'e[y, x]'))} + a0[y, x];")
    arrays = [("a0", "input"), ("out0", "output"), ("out1", "output")]
    return Case(
        tuple(Parameter(name, "i32", ("H", "W"), role) for name, role in arrays),
        tuple(Node("statement", text) for text in texts),
        {},
        {
            "H": random.choice((1, 3, 17, 24, 33)),
            "W": random.choice((2, 19, 32, 45, 70)),
            "R": random.choice((0, 1, 4, 5)),
        },
    )
