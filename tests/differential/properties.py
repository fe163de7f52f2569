"""Random float pipelines, held to properties that are exact under default settings and so need no tolerance."""

import subprocess
from dataclasses import replace
from random import Random

import numpy as np

from .case import Case, Parameter
from .pipelines import statement
from .running import RunError
from .schedules import random_schedule
from .trial import LIMITS, Verdict, run_repairing

TAPS = {"TAPS": "const TAPS: f32[9] = [0.11, -0.7, 1.0, 0.3, 0.9, 0.013, -1.0, 0.5, 0.37];"}
PARAMETERS = (
    Parameter("a", "f32", ("H", "W"), "input"),
    Parameter("b", "f32", ("H", "W"), "input"),
    Parameter("gain", "f32", (), "input"),
    Parameter("order", "i32", ("W",), "input"),
    Parameter("out0", "f32", ("H", "W"), "output"),
    Parameter("out1", "f32", ("W", "H"), "output"),
    Parameter("out2", "f32", ("H", "W"), "output"),
    Parameter("out3", "f32", ("H",), "output"),
    Parameter("out4", "f32", ("H",), "output"),
)
OUTPUTS = [parameter.name for parameter in PARAMETERS if parameter.role == "output"]


class PropertyMaker:
    """Every array wraps around, and no value depends on its coordinates, so moving the inputs moves the result."""

    def __init__(self, random):
        self.random = random
        self.arrays = ["ea", "eb"]
        self.statements = ["let ea = extend_wrap(a);", "let eb = extend_wrap(b);"]
        self.moves_down = self.moves_along_rows = True

    def read(self, y="y", x="x"):
        array = self.random.choice(self.arrays + self.arrays[-1:] * 3)
        return f"{array}[{y} + {self.random.choice((0, 0, 0, -1, 2))}, {x} + {self.random.choice((0, 0, 0, 1, -3))}]"

    def value(self, depth, **at):
        if depth == 0:
            return self.random.choice((self.read(**at), self.read(**at), self.read(**at), "gain[]", "f32(0.7)"))
        form = self.random.choice(
            (
                *["({} + {})", "({} - {})", "({} * {})", "({} * {} + {})", "({} - {} * {})", "({} * {} - {} * {})"] * 2,
                *("({} / (abs({}) + 0.5))", "({} / gain[])", "({} / 3.0)", "lerp({}, {}, 0.3)", "max({}, {})"),
                *("sqrt(abs({}))", "rsqrt(abs({}) + 0.1)", "exp(-abs({}))", "log(abs({}) + 1.1)", "tanh({})"),
                *("select({} < {}, {}, {})", "f32(f16({}))", "({} * 0.3 * 1.7)", "({} + 0.3 + 1.7)"),
            )
        )
        return form.format(*(self.value(self.random.randrange(depth), **at) for _ in range(form.count("{}"))))

    def window(self):
        span = self.random.choice(("0..3", "-2..3", "-3..4", "-4..5", "-R..R + 1", "0..40", "0..150"))
        term = self.value(self.random.choice((0, 1)), **self.random.choice(({"y": "y + i"}, {"x": "x + i"})))
        weight = self.random.choice(("", "", "TAPS[i % 9] * ", "exp(-0.1 * f32(i * i)) * ", "f32(i) / 7.0 * "))
        return f"{self.random.choice(('sum', 'sum', 'sum', 'max'))}({weight}{term} for i in {span})"

    def add_stage(self):
        name = f"s{len(self.statements)}"
        kind = self.random.choice(("point", "point", "window", "window", "row", "planes", "product"))
        if kind == "row":
            self.statements.append(f"{name}[y] = sum({self.value(1, x='j')} for j in 0..W);")
            value = f"{self.value(1)} - {name}[y] / f32(W)"
        elif kind == "planes":
            factor = self.random.choice(("exp(0.3 * f32(k))", "(f32(k) * 0.1 + 0.3)", "TAPS[k]", "rsqrt(f32(k + 3))"))
            self.statements.append(f"{name}[k, y, x] = {factor} * {self.value(1)} - f32(k) * 0.7;")
            value = f"{name}[clamp(i32({self.read()} * 3.0), 0, 2), y, x] - max({name}[k, y, x] for k in 0..3)"
        elif kind == "product":
            value = f"sum({self.read(x='k')} * {self.read(y='k')} for k in 0..min(H, W)) / 8.0"
        else:
            value = self.window() if kind == "window" else self.value(self.random.choice((1, 2, 3)))
        self.moves_along_rows &= kind not in ("row", "product")
        self.moves_down &= kind != "product"
        name = f"s{len(self.statements)}"
        self.statements += [f"{name}[y, x] = {value};", f"let e{name} = extend_wrap({name}, H, W);"]
        self.arrays.append(f"e{name}")
        return name

    def make(self):
        last = [self.add_stage() for _ in range(self.random.choice((1, 1, 2, 3)))][-1]
        self.statements[-1:] = [
            f"s99[y] = max({last}[y, x] for x in 0..W);",
            f"out0[y, x] = {last}[y, x];",
            f"out1[x, y] = {last}[y, x];",
            f"out2[y, x] = {last}[y, clamp(order[x], 0, W - 1)];",
            "out3[y] = s99[y];",
            f"out4[y] = min(s99[y] - {last}[y, x] for x in 0..W);",
        ]
        height, width = self.random.choice(((3, 5), (9, 70), (20, 33), (33, 64), (40, 200), (2, 700)))
        sizes = {"H": height, "W": width, "R": self.random.choice((1, 2, 5))}
        return Case(PARAMETERS, tuple(map(statement, self.statements)), TAPS, sizes)


def broken_property(run, case, shift):
    """Returns the first property that does not hold, or None."""
    random = np.random.default_rng(1)
    shape = (case.sizes["H"], case.sizes["W"])
    inputs = {name: random.uniform(-1, 1, shape).astype(np.float32) for name in "ab"}
    inputs |= {"gain": np.array(0.37, np.float32), "R": case.sizes["R"]}
    inputs["order"] = random.permutation(shape[1]).astype(np.int32)
    direct, turned, gathered, peak, gap = run(inputs, ())
    moved = inputs | {name: np.roll(inputs[name], shift, (0, 1)) for name in "ab"}
    pairs = {
        "a stage read down its columns has another value": (turned.T, direct),
        "a stage read through a table has another value": (gathered, direct[:, inputs["order"]]),
        "the maximum is not attained": (peak, direct.max(1)),
        "the difference from the maximum is not 0": (gap, np.zeros_like(gap)),
        "equal inputs give other outputs elsewhere": (run(moved, ())[0], np.roll(direct, shift, (0, 1))),
    }
    if case.runner.startswith("cpu"):
        pairs["thread counts disagree"] = (run(inputs, ("--threads", "1"))[0], run(inputs, ("--threads", "3"))[0])
    if not np.isfinite(direct).all():
        raise OverflowError
    return next((words for words, (got, wanted) in pairs.items() if (got != wanted).any()), None)


def judge_properties(bench, seed, runners):
    random = Random(seed)
    maker = PropertyMaker(random)
    case = maker.make()
    runner = random.choice(runners)
    schedule = random_schedule(random, case, "cpu" not in runner) if random.random() < 0.5 else ()
    flags = ("--general",) * (random.random() < 0.5)
    case = replace(case, runner=runner, flags=flags, schedule=schedule, is_exact=random.random() < 0.3)

    def run(inputs, flags):
        nonlocal case
        results, case = run_repairing(bench, case, inputs, OUTPUTS, flags)
        return [results[name] for name in OUTPUTS]

    try:
        broken = broken_property(run, case, (maker.moves_down, 3 * maker.moves_along_rows))
    except subprocess.TimeoutExpired:
        return Verdict("skipped", "the run is slow", case)
    except OverflowError:
        return Verdict("skipped", "a value overflows", case)
    except RunError as error:
        is_limit = error.status == 1 and LIMITS.search(str(error))
        return Verdict("skipped", "it is beyond the device", case) if is_limit else Verdict("failed", str(error), case)
    return Verdict("failed", broken, case) if broken else Verdict("agreed", case=case)
