"""Random kernels with no race, whose results depend neither on the order of threads nor on the subgroup's size."""

from dataclasses import replace

from .case import Case, Node, Parameter
from .expressions import HELPERS, INTEGERS, Array, Expressions, Scope, Variable, cast, index
from .pipelines import TYPES, statement

GROUPS = ((1, 1), (3, 1), (8, 1), (5, 3), (16, 4), (32, 1), (33, 2), (64, 1), (16, 16), (100, 1))
COMMUTATIVE = ("add", "min", "max", "and", "or", "xor")


def block(statements):
    return Node("block", " ".join("{}" for _ in statements), tuple(statements))


class KernelMaker(Expressions):
    """Threads past the edge repeat the work of the last one inside, reach every barrier, and store nothing."""

    has_reductions = False

    def __init__(self, random):
        sizes = {"H": random.choice((0, 1, 2, 3, 5, 9, 17)), "W": random.choice((1, 2, 7, 16, 31, 33, 64, 130))}
        super().__init__(random, sizes | {"R": random.choice((-1, 0, 1, 2, 3))})
        self.group = self.pick(*GROUPS)
        self.threads = self.group[0] * self.group[1]
        self.parameters = []
        self.variables = [(self.fresh("v"), self.pick(*INTEGERS)) for _ in range(self.pick(1, 2, 4))]
        self.own = Array(self.fresh("p"), self.pick(*INTEGERS), (self.pick("2", "4", "9"),))
        self.shared = Array(
            self.fresh("t"), self.pick(*INTEGERS), (self.pick("{}", "{} + R + 1").format(self.threads),)
        )
        self.is_started = False

    def parameter(self, prefix, kind, shape, role):
        self.parameters.append(Parameter(self.fresh(prefix), kind, shape, role))
        return Array(self.parameters[-1].name, kind, shape)

    def make(self):
        shapes = [
            ("H", "W"),
            *[self.pick(("W",), ("H",), ("W", "H"), ("H", "W", "3")) for _ in range(self.pick(0, 1, 2))],
        ]
        inputs = [self.parameter("a", self.pick(*TYPES), shape, "input") for shape in shapes]
        kinds = ("i32", "u32", "f32")
        self.bins = [self.parameter("bins", self.pick(*kinds), (self.pick("1", "8"),), "inout") for _ in range(2)]
        self.atomics = {bins.name: self.pick(*COMMUTATIVE[: 3 if bins.type == "f32" else 6]) for bins in self.bins}
        self.outputs = [self.parameter("out", self.pick(*TYPES), ("H", "W"), "output") for _ in range(self.pick(1, 2))]
        scope = Scope((Variable("y", "H"), Variable("x", "W")), (), tuple(inputs), 300)

        statements = [
            statement(f"shared {self.shared.name}: {self.shared.type}[{self.shared.shape[0]}];"),
            statement("let x = min(global_id.x, W - 1); let y = min(global_id.y, H - 1);"),
            statement("let inside = global_id.x < W && global_id.y < H;"),
            statement("let me = local_id.y * group_size.x + local_id.x;"),
            statement(f"var {self.own.name}: {self.own.type}[{self.own.shape[0]}];"),
            *(statement(f"var {name} = {{}};", self.value(kind, scope, 1)) for name, kind in self.variables),
        ]
        self.is_started = True
        scope = replace(scope, arrays=(*scope.arrays, self.own))
        statements += [self.together(scope, 2) for _ in range(self.pick(1, 2, 3, 5))]
        if self.chance(0.3):
            statements += [statement("if {} {{ return; }}", self.truth(scope, 1)), self.apart(scope, 2, False)]
        statements += [self.store(scope, output) for output in self.outputs]
        launch = "grid(ceil_div(W, {0}), ceil_div(H, {1})) group({0}, {1})".format(*self.group)
        return Case(tuple(self.parameters), tuple(statements), HELPERS, self.sizes, launch=launch)

    def leaf(self, kind, scope, depth):
        if self.is_started and self.chance(0.5):
            name, own = self.pick(*self.variables, *self.variables, ("me", "i32"))
            return cast(kind, Node(own, name))
        return super().leaf(kind, scope, depth)

    def store(self, scope, output):
        return statement(f"if inside {{{{ {output.name}[y, x] = {{}}; }}}}", self.value(output.type, scope, 2))

    def assign(self, scope):
        name, kind = self.pick(*self.variables)
        operator = self.pick("=", "+=", "+=", "-=", "^=", "*=", "|=")
        if self.chance(0.25):
            place = Node("site", f"{self.own.name}[{{}}]", (self.subscript(self.own, 0, scope, 1),))
            return statement(f"{{}} {operator} {{}};", place, self.value(self.own.type, scope, 1))
        return statement(f"{name} {operator} {{}};", self.value(kind, scope, self.pick(1, 2)))

    def atomic(self, scope):
        bins = self.pick(*self.bins)
        place, term = self.subscript(bins, 0, scope, 1), self.value(bins.type, scope, 1)
        if bins.type == "f32":  # Its sums must stay exact.
            term = Node("f32", "f32({} & 3)", (self.value("i32", scope, 1),))
        return statement(f"atomic_{self.atomics[bins.name]}({bins.name}[{{}}], {{}});", place, term)

    def apart(self, scope, depth, in_loop):
        """A statement that each thread may or may not reach."""

        def body(inner=scope, is_loop=in_loop):
            return block([self.apart(inner, depth - 1, is_loop) for _ in range(self.pick(1, 2, 3))])

        def branch():
            if self.chance(0.5):
                return statement("if {} {{ {} }}", self.truth(scope, 1), body())
            return statement("if {} {{ {} }} else {{ {} }}", self.truth(scope, 1), body(), body())

        def counted():
            variable, span, inner = self.loop(scope, 1)
            form = self.pick("{}", "{}", "{}", "rev({})", "{} step 2", "{} step (x & 3)")
            return statement(f"for {variable.name} in {form} {{{{ {{}} }}}}", span, body(inner, True))

        def open_ended():
            turns, inner = self.fresh("n"), replace(scope, trips=scope.trips / 5)
            template = f"var {turns} = 0; while {turns} < 5 && {{}} {{{{ {turns} += 1; {{}} }}}}"
            return statement(template, self.truth(scope, 1), body(inner, True))

        return self.weighted(
            (6, lambda: self.assign(scope)),
            (1, lambda: self.atomic(scope)),
            (0.5, lambda: self.store(scope, self.pick(*self.outputs))),
            (
                2 * in_loop,
                lambda: statement(f"if {{}} {{{{ {self.pick('break', 'continue')}; }}}}", self.truth(scope, 1)),
            ),
            (3 * (depth > 0), branch),
            (3 * (depth > 0), counted),
            (depth > 0, open_ended),
        )

    def together(self, scope, depth):
        """A statement that the whole group reaches."""

        def exchange():
            written = replace(self.shared, shape=(str(self.threads),))
            slot = self.pick("me", f"{self.threads - 1} - me")
            name, kind = self.pick(*self.variables)
            neighbour = index(f"(me + {self.pick(1, 2, 31)}) % {self.threads}")
            place = neighbour if self.chance(0.5) else self.subscript(written, 0, scope, 1)
            return statement(
                f"{written.name}[{slot}] = {{}}; barrier(); {name} += {{}}; {{}} barrier();",
                self.value(written.type, scope, 1),
                cast(kind, self.element(written, [place])),
                self.apart(replace(scope, arrays=(*scope.arrays, written)), 1, False),
            )

        def across_subgroup():
            bins = self.pick(*self.bins)
            word, name = self.atomics[bins.name], self.fresh("g")
            if bins.type == "f32" or word not in COMMUTATIVE[:3]:
                target, kind = self.pick(*self.variables)
                return statement(f"{target} += {kind}(subgroup_prefix_sum(3) - 3 * subgroup_lane);")
            return statement(
                f"let {name} = subgroup_{word.replace('add', 'sum')}({{}}); "
                f"if subgroup_lane == 0 {{{{ atomic_{word}({bins.name}[0], {name}); }}}}",
                self.value(bins.type, scope, 1),
            )

        def nested():
            inner = replace(scope, trips=scope.trips / 4)
            head = self.pick("if R > 0", "if group_id.x % 2 == 0", "for {} in 0..R", "for {} in 0..group_id.y % 3 + 1")
            body = block([self.together(inner, depth - 1) for _ in range(self.pick(1, 2))])
            return statement(head.format(self.fresh("turn")) + " {{ {} }}", body)

        return self.weighted(
            (4, lambda: self.apart(scope, 2, False)), (2, exchange), (1, across_subgroup), (1.5 * (depth > 0), nested)
        )


def random_kernel(random):
    return KernelMaker(random).make()
