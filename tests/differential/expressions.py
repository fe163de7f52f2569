"""Random well-typed expressions that read every array inside its shape, as long as no array is empty."""

import math
from dataclasses import dataclass, field, replace

from .case import Node, extent_value

INTEGERS = ("u8", "u8", "i8", "u16", "i16", "i32", "i32", "i32", "u32", "i64", "u64")
HELPERS = {
    "TAPS": "const TAPS: i32[5] = [1, 4, -2, 0, 3];",
    "steps": "fn steps(start: i32) -> i32 { var n = start & 63; var count = 0; "
    "while n > 0 { n = n / 3; count += 1; } return count; }",
    "ordered": "fn ordered<T>(a: T, b: T) -> (T, T) { if a > b { return (b, a); } return (a, b); }",
}


@dataclass
class Array:
    """Something to read. An axis with the extent None takes any index that has a range."""

    name: str
    type: str
    shape: tuple
    is_extended: bool = False
    pinned: dict = field(default_factory=dict)  # In its own update: the free variable of each axis that has one.


@dataclass(frozen=True)
class Variable:
    name: str
    extent: str | None  # Where it is known to lie in 0..extent.


@dataclass(frozen=True)
class Scope:
    axes: tuple  # The variables of the statement.
    loops: tuple  # And those of the reductions around.
    arrays: tuple
    trips: float  # How many more times the work may be multiplied.


def halved(extent):
    return f"({extent} + 1) / 2"


def trimmed(extent):
    return f"max({extent} - 2, 0)"


def index(template, *children):
    return Node("index", template, children)


def cast(to, value):
    return value if value.kind == to else Node(to, f"{to}({{}})", (value,))


class Chooser:
    def __init__(self, random, sizes):
        self.random = random
        self.sizes = sizes
        self.count = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def weighted(self, *pairs):
        """Calls one of the functions in (weight, function) pairs."""
        return self.random.choices([make for _, make in pairs], [weight for weight, _ in pairs])[0]()

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def length(self, extent):
        return max(extent_value(extent, self.sizes), 1)

    def points(self, shape):
        return math.prod(self.length(extent) for extent in shape)


class Expressions(Chooser):
    has_reductions = True

    def __init__(self, random, sizes):
        super().__init__(random, sizes)
        self.dimensions = [name for name in sizes if name != "R"]
        self.unread = []
        self.is_tame = self.chance(0.5)  # Only the subscripts of real programs, which have paths of their own.
        self.maps = []  # Stages of one axis whose values are indices.

    def variable(self, scope, place=None):
        """Usually the one at the same `place` from the end, as in most real programs."""
        if place is not None and place < len(scope.axes) and self.chance(0.95 if self.is_tame else 0.85):
            return scope.axes[-1 - place]
        return self.pick(*scope.axes, *scope.loops, *scope.loops, Variable("1", None))

    def small_data(self, scope, depth):
        """An i32 that depends on data, and has a short range."""
        narrow = self.value(self.pick("u8", "i8"), scope, depth - 1)
        wide = self.value("i32", scope, depth - 1)
        return self.pick(
            index("(i32({}) >> 5)", narrow),
            index("(i32({}) / 50)", narrow),
            index("i32({} % 5)", narrow),
            index("({} & 7)", wide),
            index("({} % 3)", wide),
            index("clamp({}, -2, 3)", wide),
            index("max(min({}, R), -1)", wide),
            index("i32((u32({}) * 2654435761) >> 29)", wide),
            index("i32(clamp(f32({}) * 0.25, 0.0, 4.0))", narrow),
            index("i32({} > 9)", narrow),
        )

    def any_index(self, scope, place, depth):
        maps = self.maps if depth >= 0 else []

        def simple():
            return index(self.variable(scope, place).name)

        def inner():
            return self.any_index(scope, place, depth - 1) if depth > 0 and self.chance(0.4) else simple()

        def other():
            return index(self.pick(*scope.loops).name) if scope.loops else index(self.variable(scope).name)

        def usual():
            templates = (
                "(2 * {})",
                "(2 * {} + 1)",
                "({} / 2)",
                "(({} + 1) / 2)",
                "({0} / 2 - 1 + 2 * ({0} % 2))",
                "({} ^ 1)",
            )
            return index(self.pick(*templates), simple())

        def unary():
            size = self.pick(*self.dimensions)
            templates = (
                *("(2 * {})", "(2 * {} + 1)", "({} / 2)", "(({} + 1) / 2)", "({} / 3)", "({} >> 1)", "({} % 2)"),
                *("({} % 3)", "({} ^ 1)", "({} & ~1)", "({} | 1)", "(-{})", "abs({})", "({} + R)", "({} - R)"),
                *("min({}, 5)", "max({}, 2)", "ceil_div({}, 2)", "({} / -2)", "({} % -3)", "({0} - {0} % 4)"),
                *(f"({size} - 1 - {{}})", f"({{}} % {size})", f"clamp({{}}, 0, {size} - 1)", f"min({{}}, {size})"),
                *("({} / R)", "({} % R)", "({} * R / 3)", f"({{}} * 3 / {size})", "({} & 5)", "({} + TAPS[1])"),
            )
            return index(self.pick(*templates), inner())

        if self.is_tame:
            return self.weighted(
                (5, simple),
                (5, lambda: index(f"({{}} {self.pick('+', '-')} {self.pick(1, 1, 2, 3)})", simple())),
                (1, usual),
                (
                    8 * bool(scope.loops),
                    lambda: index(self.pick("({} + {})", "({} + {})", "(2 * {} + {})", "{1}"), simple(), other()),
                ),
            )
        return self.weighted(
            (5, simple),
            (6, lambda: index(f"({{}} {self.pick('+', '-')} {self.pick(1, 1, 1, 2, 3, 7)})", inner())),
            (5, unary),
            (8 if scope.loops else 0.5, lambda: index(self.pick("({} + {})", "({} - {})"), inner(), other())),
            (0.5, lambda: index(self.pick("min({}, {})", "max({}, {})"), inner(), other())),
            (0.5, lambda: index(str(self.pick(0, 1, -1, 4)))),
            (1.5 * (depth > 0), lambda: index("({} + {})", inner(), self.small_data(scope, depth))),
            (2 * bool(maps), lambda: index(self.pick(*maps) + "[{}]", inner())),
            (0.7 * (depth > 0), lambda: self.small_data(scope, depth)),
            (0.7 * (depth > 0), lambda: index("select({}, {}, {})", self.truth(scope, 0), inner(), inner())),
        )

    def index_within(self, extent, scope, place, depth):
        natural = []
        for variable in (*scope.axes, *scope.loops, *scope.loops):
            name = variable.name
            if variable.extent == extent:
                natural += [name] * 8 + [f"({extent} - 1 - {name})", f"({name} / 2)", f"max({name} - 1, 0)"]
            elif variable.extent == halved(extent):
                natural += [f"(2 * {name})"] * 4
            elif variable.extent == trimmed(extent):
                natural += [f"({name} + {offset})" for offset in range(3)]
            elif variable.extent and extent == halved(variable.extent):
                natural += [f"({name} / 2)"] * 4
        if natural and self.chance(0.97 if self.is_tame else 0.8):
            return index(self.pick(*natural))
        is_data = depth > 0 and self.chance(0.3)
        wild = self.value("i32", scope, depth - 1) if is_data else self.any_index(scope, place, depth)
        return self.pick(
            *[index(f"clamp({{}}, 0, {extent} - 1)", wild)] * 4,
            *[index(f"({{}} % ({extent}))", wild)] * 2,
            index(f"max(min({{}}, {extent} - 1), 0)", wild),
            index(f"i32(clamp(f32({{}}) * 0.5, 0.0, f32({extent} - 1)))", wild),
        )

    def subscript(self, array, axis, scope, depth):
        if axis in array.pinned:
            return Node("fixed", array.pinned[axis])
        place = len(array.shape) - 1 - axis
        if array.shape[axis] is not None:
            chosen = self.index_within(array.shape[axis], scope, place, depth)
        elif array.is_extended and depth > 0 and self.chance(0.06):
            return self.value(self.pick(*INTEGERS), scope, depth - 1)
        else:
            chosen = self.any_index(scope, place, depth)
        return index("i64({})", chosen) if self.chance(0.02) else chosen

    def element(self, array, subscripts):
        holes = ", ".join("{}" for _ in subscripts)
        return Node(array.type, f"{array.name}[{holes}]", tuple(subscripts))

    def read(self, scope, depth):
        waiting = [array for array in scope.arrays if array.name in self.unread]
        array = self.pick(*(waiting if waiting and self.chance(0.8) else (*scope.arrays, *scope.arrays[-2:] * 2)))
        if array.name in self.unread and self.chance(0.6):
            self.unread.remove(array.name)
        return self.element(array, [self.subscript(array, axis, scope, depth) for axis in range(len(array.shape))])

    def loop(self, scope, depth):
        """The text of one range, and the scope inside it."""
        size = self.pick(*self.dimensions)
        outer = self.variable(scope)
        count = self.pick(2, 3, 3, 5, 20, 40)
        options = [
            *[(index("-1..2"), None, 3), (index(f"0..{count}"), str(count), count)] * 3,
            *[(index(f"0..{size}"), size, self.length(size))] * 6,
            (index(f"1..{size} - 1"), size, self.length(size)),
            (index("-R..R + 1"), None, 7),
            (index("0..R"), None, 3),
            (index("2..2"), None, 1),
            (index(f"{outer.name} - 1..{outer.name} + 2"), None, 3),
            (index(f"0..{outer.name} % 4"), "3", 3),
            (index(f"0..{outer.name}"), outer.extent, max(self.sizes.values())),
            (index(f"{outer.name}..{size}"), None, max(self.sizes.values())),
        ]
        if depth > 0:
            options.append((index("0..{}", self.small_data(scope, depth)), None, 7))
            options.append((index("{}..{}", self.small_data(scope, depth), self.small_data(scope, depth)), None, 7))
        span, extent, trips = self.pick(*[option for option in options if option[2] <= max(scope.trips, 3)])
        variable = Variable(self.fresh("k"), extent)
        inside = replace(scope, loops=(*scope.loops, variable), trips=scope.trips / max(trips, 1))
        return variable, replace(span, kind="range"), inside

    def thinned(self, clause, scope):
        """Sometimes gives a range a step or a filter."""
        if self.chance(0.1) and "rev(" not in clause.template:
            clause = Node("clause", f"{{}} step {self.pick(2, 3, 'R')}", (clause,))
        return Node("clause", "{} if {}", (clause, self.truth(scope, 0))) if self.chance(0.12) else clause

    def ranked(self, kind, scope):
        """Of bytes, since a long range is passed over once for each bit."""
        return cast(kind, self.reduction("median", "i8", "i8", replace(scope, trips=scope.trips / 8), 1))

    def reduction(self, word, result, term, scope, depth):
        clauses = []
        for _ in range(1 if word.startswith("arg") else self.pick(1, 1, 1, 2)):
            variable, span, scope = self.loop(scope, depth - 1)
            clauses.append(self.thinned(Node("clause", f"{variable.name} in {{}}", (span,)), scope))
        holes = ", ".join("{}" for _ in clauses)
        return Node(result, f"{word}({{}} for {holes})", (self.value(term, scope, depth - 1), *clauses))

    def truth(self, scope, depth):
        def compare(a, b):
            return Node("bool", f"({{}} {self.pick('<', '<=', '==', '!=', '>', '>=')} {{}})", (a, b))

        def of_position():
            limit = self.pick("0", "1", "4", "R", *(f"{size} - 2" for size in self.dimensions))
            position = cast("i32", self.any_index(scope, self.pick(0, 1), 0))
            return compare(position, index(limit) if self.chance(0.8) else self.any_index(scope, None, 0))

        def of_data():
            kind = self.pick(*INTEGERS)
            return compare(self.value(kind, scope, depth - 1), self.value(kind, scope, depth - 1))

        def joined():
            sides = (self.truth(scope, depth - 1), self.truth(scope, depth - 1))
            return Node("bool", self.pick("({} && {})", "({} || !{})"), sides)

        def quantified():
            return self.reduction(self.pick("any", "all"), "bool", "bool", scope, depth)

        return self.weighted(
            (3, of_position),
            (3, of_data),
            (depth > 0, joined),
            (0.5 * (depth > 0 and self.has_reductions), quantified),
        )

    def leaf(self, kind, scope, depth):
        return self.weighted(
            (12, lambda: cast(kind, self.read(scope, depth))),
            (1, lambda: cast(kind, index(self.pick(self.variable(scope).name, "R", *self.dimensions)))),
            (0.5, lambda: Node(kind, f"{kind}({self.pick(0, 1, 3, 100)})")),
        )

    def on_bits(self, kind, scope, depth):
        """The integer operations that are rare in real programs."""
        own, other = self.value(kind, scope, depth), self.value(self.pick(*INTEGERS), scope, depth)
        twin = {"i": "u", "u": "i"}[kind[0]] + kind[1:]
        alike = ("({} & {})", "({} | {})", "({} % {})", "ceil_div({}, {})", "clamp({}, 3, {})", "(popcount({}) - {})")
        shifts = ("({} << {})", "({} >> {})", "({} << ({} & 15))", "({} >> ({} & 31))")
        return self.pick(
            *[Node(kind, self.pick(*alike), (own, cast(kind, other)))] * 3,
            *[Node(kind, self.pick(*shifts), (own, other))] * 2,
            Node(kind, f"saturate({{}}, {kind})", (other,)),
            Node(kind, f"bitcast({{}}, {kind})", (cast(twin, other),)),
            Node(kind, "(-{})", (own,)),
        )

    def through_floats(self, kind, scope, depth):
        """Each step is exact or is a conversion, so no float freedom can change the result."""
        real = self.pick(*["f32", "f16", "bf16"] * 3, "f64")
        if self.chance(0.3):
            return cast(kind, cast(real, self.value(self.pick(*INTEGERS), scope, depth)))
        a, b = (f"{real}({{{number}}} >> 4)" for number in range(2))
        rounding = self.pick("floor", "ceil", "trunc", "round", "abs", "")
        exact = self.pick(
            *(f"{a} * {b} * 0.25", f"{a} * 0.5 - {b}", f"min({a}, -{b}) * 1.5", f"lerp({a}, {b}, 0.25)"),
            *(f"select({a} < {b}, {a}, 0.5)", f"clamp({a} + {b}, -2.5, 3.5)"),
        )
        operands = (self.value("i8", scope, depth), self.value("i8", scope, depth))
        return Node(kind, f"{kind}({rounding}({exact}))", operands)

    def value(self, kind, scope, depth):
        if kind == "bool":
            return self.truth(scope, depth)
        if kind.startswith("f"):
            return cast(kind, self.value(self.pick("u8", "i8"), scope, depth))
        if depth <= 0:
            return self.leaf(kind, scope, 0)

        def part():
            return self.value(kind, scope, depth - 1)

        def binary():
            template = self.pick(*["({} + {})"] * 5, "({} - {})", "({} ^ {})", "({} * 3 + {})", "({} * {})")
            return Node(kind, self.pick(*[template] * 6, "min({}, {})", "max({}, {})", "({} / {})"), (part(), part()))

        def reduced():
            return self.weighted(
                (6, lambda: self.reduction(self.pick("sum", "sum", "sum", "min", "max"), kind, kind, scope, depth)),
                (0.4, lambda: self.ranked(kind, scope)),
                (0.3, lambda: self.reduction("product", kind, kind, scope, depth)),
                (1, lambda: cast(kind, self.reduction(self.pick("argmin", "argmax"), "i32", kind, scope, depth))),
                (1, lambda: cast(kind, self.reduction(self.pick("sum", "max"), "f32", "f32", scope, depth))),
            )

        return self.weighted(
            (3, lambda: self.leaf(kind, scope, depth)),
            (6, binary),
            (2.5 * (scope.trips >= 3 and self.has_reductions), reduced),
            (1, lambda: self.on_bits(kind, scope, depth - 1)),
            (0.7, lambda: self.through_floats(kind, scope, depth - 1)),
            (1, lambda: Node(kind, "select({}, {}, {})", (self.truth(scope, depth - 1), part(), part()))),
            (0.6, lambda: Node(kind, self.pick("({} >> 2)", "({} / 3)", "({} % 7)", "abs({})", "(~{})"), (part(),))),
            (0.4, lambda: cast(kind, self.value(self.pick(*INTEGERS), scope, depth - 1))),
            (0.3, lambda: Node(kind, f"ordered({{}}, {{}}).{self.pick(0, 1)}", (part(), part()))),
            (0.3, lambda: Node(kind, "[{}, {}, 3][{}]", (part(), part(), self.index_within("3", scope, 0, 0)))),
            (0.3, lambda: Node(kind, "{{ let n = {}; absdiff(n, {}) + sign(n) }}", (part(), part()))),
            (0.2, lambda: Node(kind, f"{kind}(steps(i32({{}})))", (part(),))),
            (0.3, lambda: Node(kind, f"{kind}(TAPS[{{}}])", (self.index_within("5", scope, 0, depth - 1),))),
        )
