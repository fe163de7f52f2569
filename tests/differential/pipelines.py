"""Random pipelines: stages, borders, updates and calls, over the expressions of expressions.py."""

from dataclasses import replace

from .case import Case, Node, Parameter
from .expressions import HELPERS, INTEGERS, Array, Expressions, Scope, Variable, cast, halved, index, trimmed

MOST_TERMS = 100_000  # In one statement. It keeps a run in the interpreter short.
TYPES = (*INTEGERS, *INTEGERS, "f32", "f32", "f16", "bool")
AXES = ("x", "y", "z", "w")
TAPS = Array("TAPS", "i32", ("5",))


def random_sizes(random):
    def small():
        return random.choice((0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17))

    height, width = random.choice(
        (
            (small(), small()),
            (small(), random.randint(17, 300)),
            (random.randint(17, 300), small()),
            (random.randint(10, 40), random.randint(30, 140)),
            (random.randint(10, 40), random.choice((16, 32, 64, 128))),
            (random.choice((1, 2)), random.choice((2100, 5000, 70_000)) if random.random() < 0.5 else 513),
        )
    )
    return {"H": height, "W": width, "R": random.choice((-1, 0, 1, 1, 2, 2, 3))}


def statement(template, *children):
    return Node("statement", template, children)


class PipelineMaker(Expressions):
    def __init__(self, random):
        super().__init__(random, random_sizes(random))
        self.helpers = dict(HELPERS)
        self.parameters = []
        self.statements = []
        self.arrays = []
        self.changeable = []
        self.usual = self.pick(*[("H", "W")] * 6, ("H", "W", "3"), ("3", "H", "W"), ("W",), ("2", "H", "W", "4"))
        self.usual_type = self.pick(*INTEGERS)

    def make(self):
        self.add_input(("H", "W"))
        for _ in range(self.pick(0, 1, 1, 2)):
            self.add_input(self.shape())
        for _ in range(self.pick(0, 1, 2, 3, 4, 6)):
            self.add_statement()
        self.add_output()
        while self.chance(0.25):
            self.add_update()
        return Case(tuple(self.parameters), tuple(self.statements), self.helpers, self.sizes)

    def add_statement(self):
        self.weighted(
            (8, self.add_stage),
            (3, self.add_border),
            (3, self.add_update),
            (0.7, self.add_call),
            (1, self.add_map),
            (1, self.add_product),
            (0.5, self.add_output),
        )

    def type(self):
        return self.usual_type if self.chance(0.6) else self.pick(*TYPES)

    def shape(self):
        return self.weighted(
            (12, lambda: self.usual),
            (2, lambda: tuple(self.pick(halved, trimmed, str)(e) if e.isalpha() else e for e in self.usual)),
            (
                3,
                lambda: self.pick(
                    ("W",), ("H",), (), ("W", "H"), ("8",), ("H", "8"), ("2 * H", "2 * W"), ("W + R + 1",)
                ),
            ),
        )

    def declare(self, array):
        self.arrays.append(array)
        self.unread.append(array.name)
        return array

    def scope(self, variables, points):
        return Scope(tuple(variables), (), tuple(self.arrays), MOST_TERMS / points)

    def add_input(self, shape):
        role = "inout" if self.chance(0.12) else "input"
        array = self.declare(Array(self.fresh("a"), self.type(), shape))
        self.parameters.append(Parameter(array.name, array.type, shape, role))
        if role == "inout":
            self.changeable.append(array)
        if shape and self.chance(0.7):
            self.extend(array, "")

    def extend(self, array, cut):
        border = self.pick("edge", "edge", "mirror", "reflect", "wrap", "with")
        outside = ("", f", {array.type}({self.pick(0, 1, 'R & 3')})")[border == "with"]
        if array.name in self.unread:
            self.unread.remove(array.name)
        name = self.declare(Array(self.fresh("e"), array.type, (None,) * len(array.shape), is_extended=True)).name
        self.statements.append(statement(f"let {name} = extend_{border}({array.name}{cut}{outside});"))

    def cut_of(self, array):
        spare = self.usual if len(self.usual) == len(array.shape) else [self.pick("H", "W", "3") for _ in array.shape]
        return tuple(extent or other for extent, other in zip(array.shape, spare, strict=True))

    def add_border(self):
        array = self.pick(*self.arrays[-2:])
        if array.shape:
            self.extend(array, "".join(f", {extent}" for extent in self.cut_of(array)))

    def define(self, name, kind, shape, points):
        variables = [Variable(AXES[len(shape) - 1 - axis], extent) for axis, extent in enumerate(shape)]
        value = self.value(kind, self.scope(variables, points), self.pick(1, 1, 2, 2, 3))
        self.statements.append(statement(f"{name}[{', '.join(v.name for v in variables)}] = {{}};", value))
        self.changeable.append(self.declare(Array(name, kind, shape)))

    def add_stage(self):
        """A stage that is given a shape is only read inside it, so it can read inputs with no border."""
        shape = self.shape()
        self.define(
            self.fresh("s"), self.type(), shape if self.chance(0.3) else (None,) * len(shape), self.points(shape)
        )

    def add_product(self):
        """Of two matrices, either of which may be turned over, as a stage."""
        matrices = [array for array in self.arrays if len(array.shape) == 2]
        inner = self.pick("H", "W", "20")
        kind = self.pick("i32", "f32")
        scope = Scope((), (), (), 1)

        def factor(outer):
            array = self.pick(*matrices)
            places = self.pick((outer, Variable("k", inner)), (Variable("k", inner), outer))
            subscripts = [
                self.subscript(array, axis, replace(scope, axes=(place,)), 0)
                if array.shape[axis]
                else index(place.name)
                for axis, place in enumerate(places)
            ]
            return cast(kind, cast("i8", self.element(array, subscripts)))

        if self.points(("H", "W", inner)) <= 2 * MOST_TERMS and self.length(inner) <= 1000:
            factors = (factor(Variable("y", "H")), factor(Variable("x", "W")))
            name = self.declare(Array(self.fresh("s"), kind, ("H", "W"))).name
            self.statements.append(statement(f"{name}[y, x] = sum({{}} * {{}} for k in 0..{inner});", *factors))

    def add_map(self):
        position = self.any_index(self.scope([Variable("x", None)], MOST_TERMS), 0, 1)
        self.maps.append(self.fresh("s"))
        self.statements.append(statement(f"{self.maps[-1]}[x] = {{}};", position))

    def add_output(self):
        parameter = Parameter(self.fresh("out"), self.type(), self.shape(), "output")
        self.parameters.append(parameter)
        self.define(parameter.name, parameter.type, parameter.shape, self.points(parameter.shape))

    def add_update(self):
        if not self.changeable:
            return
        array = self.pick(*self.changeable, *self.changeable[-1:] * 3)
        if array.type.startswith("f"):
            self.changeable.remove(array)  # A second sum might not be exact.
        rank = len(array.shape)
        bound = self.pick(set(), set(range(rank)), *[{axis} for axis in range(rank)], {rank - 1} & set(range(rank)))
        own = replace(array, pinned={axis: AXES[rank - 1 - axis] for axis in range(rank) if axis not in bound})
        cut = self.cut_of(array)
        free = [Variable(name, array.shape[axis]) for axis, name in own.pinned.items()]
        scope = self.scope(free, self.points([cut[axis] for axis in own.pinned]))
        scope = replace(scope, arrays=tuple(other for other in self.arrays if other is not array) or (TAPS,))
        (self.add_scan if len(bound) == 1 and self.chance(0.6) else self.add_scatter)(own, scope)
        self.unread.append(array.name)

    def assignment(self, array, site, term, clauses):
        forms = ["{0} += {1}"] * 5 + ["{0} = {1}", "{0} = max({0}, {1})", "{0} = min({0}, {1})", "{0} -= {1}"]
        if array.type in INTEGERS:
            forms += ["{0} = {0} * 3 + {1}", "{0} ^= {1}", "{0} *= {1} | 1"]
        form = self.pick(*{"bool": ["{0} |= {1}", "{0} = {1}"], "f16": ["{0} = max({0}, {1})"]}.get(array.type, forms))
        clauses = list(clauses)
        for axis, name in array.pinned.items() if self.chance(0.35) else ():
            extent = self.cut_of(array)[axis]
            span = self.pick(*[f"0..{extent}"] * 2, f"1..{extent} - 1", f"rev(0..{extent})", f"2..min({extent}, R + 5)")
            if self.chance(0.8):  # A loop in place of the free variable. The other ranges may use it.
                clauses.insert(0, Node("clause", f"{name} in {span}"))
        loops = ", ".join(f"{{{2 + number}}}" for number in range(len(clauses)))
        place = replace(self.element(array, site), kind="site")
        self.statements.append(statement(form + (f" for {loops};" if loops else ";"), place, term, *clauses))

    def add_scan(self, array, scope):
        axis = next(axis for axis in range(len(array.shape)) if axis not in array.pinned)
        extent = self.cut_of(array)[axis]
        reach = self.pick(1, 1, 1, 2)
        span, step = self.pick(
            *[(f"{reach}..{extent}", f"i - {reach}")] * 4,
            (f"rev(0..{extent} - {reach})", f"i + {reach}"),
            (f"rev({reach}..{extent})", f"i - {reach}"),
            (f"3..{extent} - 2", "i - 1"),
        )

        def at(position):
            return [Node("fixed", array.pinned.get(each, position)) for each in range(len(array.shape))]

        term = self.element(array, at(step))
        if array.type in INTEGERS and self.chance(0.4):
            inside = replace(scope, loops=(Variable("i", extent),), trips=scope.trips / self.length(extent))
            term = Node(array.type, "({} + {})", (term, self.value(array.type, inside, 1)))
        self.assignment(array, at("i"), term, [Node("clause", f"i in {span}")])

    def add_scatter(self, array, scope):
        clauses = []
        for _ in range(self.pick(0, 1, 1, 2, 2)):
            variable, span, scope = self.loop(scope, 1)
            direction = "rev({})" if self.chance(0.15) else "{}"
            clauses.append(self.thinned(Node("clause", f"{variable.name} in {direction}", (span,)), scope))
        if array.type in INTEGERS and self.chance(0.25):
            scope = replace(scope, arrays=(*scope.arrays, array))
        site = [self.subscript(array, axis, scope, 2) for axis in range(len(array.shape))]
        # A free variable that stood alone on a second axis would have to stand there in every read too.
        site = [
            index("({} + 0 * R)", place) if place.kind == "index" and str(place) in AXES else place for place in site
        ]
        self.assignment(array, site, self.value(array.type, scope, self.pick(0, 1, 2)), clauses)

    def add_call(self):
        candidates = [array for array in self.arrays if len(array.shape) == 2 and array.type in INTEGERS]
        if not candidates:
            return
        array = self.pick(*candidates[-2:])
        kind, shape, callee = array.type, self.cut_of(array), self.fresh("callee")
        argument = f"{array.name}[..{shape[0]}, ..{shape[1]}]"
        launch = "grid(ceil_div(N, 8), M) group(8) { let x = global_id.x; let y = global_id.y; if x < N"
        signature = f"{callee}(src: {kind}[M, N]) -> (dst: {kind}[M, N])"
        if array.name[0] in "sv" and array in self.changeable and self.chance(0.4):
            self.helpers[callee] = (
                f"kernel {callee}(data: inout {kind}[M, N]) {launch} {{ data[y, x] += {kind}(x); }} }}"
            )
            self.statements.append(statement(f"{callee}({argument});"))
            array.shape = shape
            return
        self.helpers[callee] = self.pick(
            f"kernel {signature} {launch} && y != 1 {{ dst[y, x] = src[M - 1 - y, x]; }} }}",
            f"pipeline {signature} {{ let img = extend_edge(src); dst[y, x] = img[y - 1, x] + img[y, x + 1]; }}",
        )
        self.statements.append(
            statement(f"let {self.declare(Array(self.fresh('r'), kind, shape)).name} = {callee}({argument});")
        )


def random_pipeline(random):
    return PipelineMaker(random).make()
