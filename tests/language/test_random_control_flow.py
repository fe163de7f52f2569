"""Random nests of branches, loops and early exits, written both in Weft and in Python."""

import random

import numpy as np
import pytest

FUNCTIONS = 6
INPUTS = np.arange(40, dtype=np.int32) * 7 % 41


class Writer:
    """Each method returns the same code twice: as Weft's text, and as Python's lines."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def value(self, names):
        a, b = self.random.choices(names, k=2)
        return self.random.choice([a, f"({a} * 3 + {b}) % 101", f"{a} ^ {b}", str(self.random.randrange(9))])

    def condition(self, names):
        a, b = self.random.choices(names, k=2)
        simple = self.random.choice([f"{a} < {b}", f"{a} % 3 == 0", f"{a} > 20", "1 < 2", "2 < 1", "n > 2"])
        return self.random.choice([simple, simple, f"{simple} && t[{b} & 1] < 9", f"{simple} || {b} == 4"])

    def block(self, names, depth, in_loop):
        parts = [self.statement(names, depth, in_loop) for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.3:
            exit_ = self.random.choice([f"return {self.value(names)}", *(["break", "continue"] * 2 * in_loop)])
            parts.append((exit_ + ";", [exit_]))
        return "{ " + " ".join(text for text, _ in parts) + " }", [
            "    " + line for _, lines in parts for line in lines
        ]

    def statement(self, names, depth, in_loop):
        kind = self.random.choice(["assign", "if", "if", "else", "for", "while"] if depth else ["assign"])
        if kind == "assign":
            target = self.random.choice(["a", "b", "t[0]", "t[1]"])
            line = f"{target} = ({target} + ({self.value(names)})) % 103"
            return line + ";", [line]
        if kind in ("if", "else"):
            test = self.condition(names)
            text, lines = self.block(names, depth - 1, in_loop)
            text, lines = f"if {test} {text}", [f"if {test.replace('&&', 'and').replace('||', 'or')}:", *lines]
            if kind == "if":
                return text, lines
            other_text, other_lines = self.block(names, depth - 1, in_loop)
            return f"{text} else {other_text}", [*lines, "else:", *other_lines]
        self.count += 1
        i, end = f"i{self.count}", self.random.choice(["0", "1", "3", "n", "x % 5"])
        text, lines = self.block([*names, i], depth - 1, True)
        if kind == "for":
            step = self.random.choice([1, 1, 2])
            return f"for {i} in 0..{end} step {step} {text}", [f"for {i} in range(0, {end}, {step}):", *lines]
        head = [f"{i} = 0", f"while {i} < {end}:", f"    {i} += 1"]
        return f"var {i} = 0; while {i} < {end} {{ {i} += 1; {text} }}", head + lines

    def function(self, name):
        parts = [self.statement(["a", "b", "x", "t[0]", "t[1]"], 3, False) for _ in range(3)]
        result = "return a + 128 * (b + 128 * (t[0] + 128 * t[1]))"
        body = " ".join(text for text, _ in parts)
        source = f"fn {name}(x: i32, n: i32) -> i32 {{ var a = x; var b = 1; var t: i32[2]; {body} {result}; }}\n"
        lines = ["def f(x, n):", "a, b, t = x, 1, [0, 0]", *(line for _, lines in parts for line in lines), result]
        scope = {}
        exec("\n    ".join(lines), scope)
        return source, [scope["f"](x, 4) for x in INPUTS.tolist()]


@pytest.mark.parametrize("seed", range(2))
def test_kernels_and_pipelines_agree_with_python(weft, device, seed):
    writer = Writer(seed)
    sources, want = zip(*(writer.function(f"f{k}") for k in range(FUNCTIONS)), strict=True)
    signature = f"p(src: i32[N], n: i32) -> (dst: i32[{FUNCTIONS}, N])"
    stores = " ".join(f"dst[{k}, i] = f{k}(src[i], n);" for k in range(FUNCTIONS))
    for entry in (
        f"kernel {signature} grid(ceil_div(N, 16)) group(16) {{ let i = global_id.x; if i < N {{ {stores} }} }}",
        f"pipeline {signature} {{ dst[k, i] = 0; {stores} }}",
    ):
        got = weft.compute("".join(sources) + entry, {"src": INPUTS, "n": 4}, device=device)["dst"]
        assert got.tolist() == list(want), entry
