"""One trial as data that can be printed, run and shrunk: a program, its sizes, and how it is compiled."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

DTYPES = {"bool": np.bool_} | {
    f"{letter}{bits}": np.dtype(f"{letter}{bits // 8}")
    for letter in "iuf"
    for bits in (8, 16, 32, 64)
    if (letter, bits) != ("f", 8)
}


@dataclass(frozen=True)
class Node:
    """Source text with holes. A node may stand in for another of the same kind: a type, or "index"."""

    kind: str
    template: str
    children: tuple = ()

    def __str__(self):
        return self.template.format(*self.children) if self.children else self.template


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    shape: tuple
    role: str  # "input", "inout" or "output".

    def __str__(self):
        return f"{self.name}: {'inout ' * (self.role == 'inout')}{self.type}[{', '.join(self.shape)}]"


@dataclass(frozen=True)
class Line:
    """Of a schedule."""

    verb: str
    stage: str
    directives: tuple


@dataclass(frozen=True)
class Case:
    parameters: tuple
    statements: tuple
    helpers: dict  # Declarations by name, of which those that are used are printed.
    sizes: dict  # The dimensions, and the scalar `R`.
    launch: str = ""  # A kernel's grid and group. A pipeline has none.
    runner: str = "cpu"
    flags: tuple = ()
    schedule: tuple = ()
    is_exact: bool = False  # Otherwise the scheduler fills in what the schedule leaves unsaid.
    has_reference: bool = False  # Whether reference.py can run it.

    def source(self):
        body = "".join(f"    {statement}\n" for statement in self.statements)
        used = "".join(text + "\n" for name, text in self.helpers.items() if re.search(rf"\b{name}\b", body))
        inputs = "".join(f"{parameter}, " for parameter in self.parameters if parameter.role != "output")
        outputs = ", ".join(str(parameter) for parameter in self.parameters if parameter.role == "output")
        signature = f"main({inputs}R: i32){f' -> ({outputs})' if outputs else ''}"
        head = f"kernel {signature} {self.launch}" if self.launch else f"pipeline {signature}"
        return f"{used}{head} {{\n{body}}}\n"

    def schedule_text(self):
        """Line n of the text is line n of the schedule."""
        text = ""
        for line, following in zip(self.schedule, (*self.schedule[1:], None), strict=False):
            continues = following is not None and following.verb == "keep"
            brace = {("compute", True): " {", ("keep", False): " }"}.get((line.verb, continues), "")
            text += " ".join((line.verb, line.stage, *line.directives)) + brace + "\n"
        return f"exact schedule {{ {text}}}\n" if self.is_exact and text else text

    def inputs(self):
        given = [parameter for parameter in self.parameters if parameter.role != "output"]
        return {parameter.name: self.random_array(parameter) for parameter in given} | {"R": self.sizes["R"]}

    def random_array(self, parameter):
        """Floats are small whole numbers, so that their sums are exact in any order."""
        random = np.random.default_rng(zlib.crc32(parameter.name.encode()))
        shape = [extent_value(extent, self.sizes) for extent in parameter.shape]
        dtype = np.dtype(DTYPES[parameter.type])
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
        if dtype.kind == "f":
            return np.asarray(random.integers(-100, 100, shape), dtype)
        return np.asarray(random.integers(low, high, shape, dtype, endpoint=True))

    def __str__(self):
        sizes = ",".join(f"{name}={size}" for name, size in self.sizes.items())
        return f"// {self.runner} {' '.join(self.flags)} {sizes}\n{self.source()}{self.schedule_text()}"


def extent_value(extent, sizes):
    return eval(extent.replace("/", "//"), {}, sizes)
