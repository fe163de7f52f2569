"""Random pipelines of loops, branches, tuples, filters, ranks and slices, in the `i32` that reference.py computes."""

from contextlib import contextmanager

from .case import Case, Node, Parameter
from .expressions import Array, Chooser, Variable
from .kernels import block
from .pipelines import statement

HELPERS = {
    "SQUARES": "const SQUARES: i32[2, 4] = [[i * i - j for i in 0..8 step 2] for j in 0..3 if j != 1];",
    "ordered": "fn ordered<T>(a: T, b: T) -> (T, T) { if a > b { return (b, a); } return (a, b); }",
    "turned": "fn turned(pair: (i32, i32)) -> (i32, i32) { var p = pair; p.0 += p.1; return (p.1, p.0); }",
    "pair_at": "fn pair_at<T>(row: T[_], i: i32) -> T { return row[i] - row[i + 1]; }",
    "before": "fn before(row: i32[_], i: i32) -> i32 { if i > 0 { return row[i - 1]; } return 7; }",
    "ends": "fn ends(row: i32[N]) -> i32 { if N == 0 { return -1; } return row[0] * 3 + row[N - 1]; }",
    "hashed": "fn hashed<T>(row: T[N]) -> T { var h: T = 1; for i in 0..N { h = h * 3 + row[i]; } return h; }",
    "first_odd": "fn first_odd(row: i32[N], from: i32) -> (i32, i32) { for i in max(from, 0)..N "
    "{ if row[i] % 2 == 1 { return (i, row[i]); } } return (-1, 0); }",
    "walked": "fn walked(row: i32[_], from: i32) -> i32 { var at = from & 7; var total = 0; "
    "while at > -9 { total += row[at]; at -= 1 + (total & 3); } return total; }",
    "corner": "fn last(row: i32[N]) -> i32 { if N == 0 { return 0; } return row[N - 1]; } "
    "fn corner(grid: i32[M, _], i: i32) -> i32 { if i < 0 || i >= M { return 5; } return last(grid[i, ..1]); }",
    "shifted": "pipeline shifted<T>(src: T[M, N], by: T) -> (dst: T[M, N]) "
    "{ let img = extend_wrap(src); dst[y, x] = img[y + 1, x - 1] + by; }",
    "relaxed": "pipeline relaxed(data: inout i32[M, N], turns: i32) { for t in 0..turns & 7 { "
    "let img = extend_reflect(data); data[y, x] = img[y, x - 1] - img[y + 1, x]; if t > 4 { break; } } }",
    "rolled": "pipeline rolled<T>(src: T[N], by: i32) -> (dst: T[N]) "
    "{ dst[x] = src[x]; for t in 0..by { let old = extend_wrap(dst); dst[x] = old[x + 1]; } }",
}
SHAPES = (*[("H", "W")] * 5, *[("W",)] * 3, ("H",), ("4",), ("3", "W"), ())
AXES = ("y", "x")
MOST_TERMS = 40_000  # In one statement, over all turns. The reference is slow.


def number(template, *children):
    return Node("i32", template, children)


def clause(template, *children):
    return Node("clause", template, children)


def listed(nodes):
    return clause(", ".join("{}" for _ in nodes), *nodes)


class StatementMaker(Chooser):
    def __init__(self, random):
        height, width = (random.choice((1, 1, 2, 3, 4, 5, 8, 9, 17)) for _ in range(2))
        height, width = random.choice(
            (*[(height, width)] * 8, (2, 70), (33, 3), (12, 35), random.choice(((0, width), (height, 0))))
        )
        super().__init__(random, {"H": height, "W": width, "R": random.choice((-1, 0, 1, 2, 3, 5, 6, 9))})
        self.parameters = []
        self.arrays = []
        self.changeable = []
        self.scalars = ["R", "H", "W"]
        self.counters = []  # The `var` scalars.
        self.variables = []  # Of the loops, the axes and the ranges around.
        self.own = None  # In an update: reads of the stages that it changes.
        self.work = 1
        self.nesting = 0
        self.is_in_loop = False

    @contextmanager
    def inside(self, variables=(), times=1, **changes):
        """What is declared inside is gone afterwards."""
        saved = {name: getattr(self, name) for name in ("own", "work", "nesting", "is_in_loop")}
        for name in ("arrays", "changeable", "scalars", "counters", "variables"):
            saved[name] = list(getattr(self, name))
        vars(self).update(changes)
        self.variables += variables
        self.work *= times
        yield
        vars(self).update(saved)

    def make(self):
        for number, role in enumerate(("input", self.pick("input", "inout"), "output", "output")):
            shape = self.pick(*SHAPES) if number else ("H", "W")
            self.parameters.append(Parameter(self.fresh("out" if role == "output" else "a"), "i32", shape, role))
        self.arrays = [Array(each.name, "i32", each.shape) for each in self.parameters[:2]]
        self.changeable = self.arrays[1:] * (self.parameters[1].role == "inout")
        statements = [self.definition(self.parameters[2])]
        self.changeable.append(self.arrays[-1])
        statements += self.statements(self.pick(2, 3, 4, 5))
        statements += [self.definition(self.parameters[3]), self.summary()]
        return Case(tuple(self.parameters), tuple(statements), HELPERS, self.sizes, has_reference=True)

    def summary(self):
        """An output that depends on everything that may have changed."""
        self.parameters.append(Parameter("total", "i32", (), "output"))
        terms = ["0", *self.scalars[3:]]
        for array in self.changeable:
            axes = AXES[2 - len(array.shape) :]
            ranges = ", ".join(f"{v} in 0..{extent or 2}" for v, extent in zip(axes, array.shape, strict=True))
            element = f"{array.name}[{', '.join(axes)}]"
            terms.append(f"sum({element} * (2 * x + 1) for {ranges})" if ranges else element)
        return statement(f"total[] = {' + '.join(terms)};")

    def small(self, depth=0):
        """An integer with a short range."""
        names = [variable.name for variable in self.variables] or ["R"]
        return self.weighted(
            (5, lambda: Node("index", self.pick(*names, *names[-2:]))),
            (3, lambda: Node("index", f"({self.pick(*names)} {self.pick('+ 1', '- 1', '- 2', '* 2', '/ 2', '+ R')})")),
            (1, lambda: Node("index", f"({self.pick(*names)} {self.pick('+', '-')} {self.pick(*names)})")),
            (1, lambda: Node("index", self.pick("0", "1", "R"))),
            (1.5 * (depth > 0), lambda: clause("({} & 3)", self.value(depth - 1))),
        )

    def subscript(self, extent, depth):
        if extent is None:
            return self.small(depth)
        fitting = [variable.name for variable in self.variables if variable.extent == extent]
        if fitting and self.chance(0.8):
            return clause(self.pick("{0}", "{0}", "{0}", f"{extent} - 1 - {{0}}").format(self.pick(*fitting)))
        place = self.value(depth - 1) if depth > 0 and self.chance(0.3) else self.small(depth)
        return clause(self.pick(f"{{}} % ({extent})", f"clamp({{}}, 0, {extent} - 1)"), place)

    def any_array(self):
        return self.pick(*self.arrays, *self.arrays[-2:], *[a for a in self.changeable if a in self.arrays])

    def read(self, depth):
        if self.own and self.chance(0.5):
            return self.own()
        array = self.any_array()
        return number(f"{array.name}[{{}}]", listed([self.subscript(extent, depth) for extent in array.shape]))

    def span(self, depth, may_reverse=False):
        """Returns a range's variable, its text, and about how many steps it has."""
        size = self.pick("H", "W")
        options = [
            *[(clause(f"0..{size}"), size, self.length(size))] * 4,
            *[(clause(f"0..{count}"), str(count), count) for count in (3, 4, 6)],
            (clause(f"1..{size}"), size, self.length(size)),
            (clause("-1..2"), None, 3),
            *[(clause("0..R"), None, self.length("R"))] * 2,
            (clause("2..2"), None, 1),
            (clause("{0} - 1..{0} + 2", self.small()), None, 3),
            (clause("0..{} % 5", self.small()), "4", 3),
            (clause(f"clamp({{}}, 0, {size})..{size}", self.small()), size, self.length(size)),
        ]
        if depth > 0:
            options.append((clause("{} % 3..{} % 7", self.value(depth - 1), self.value(depth - 1)), None, 4))
        span, extent, times = self.pick(*[option for option in options if option[2] <= max(MOST_TERMS / self.work, 3)])
        form = self.pick(*["{}"] * 5, "{} step 2", self.pick("{} step 3", "{} step R"), *["rev({})"] * may_reverse)
        variable = Variable(self.fresh("k"), extent)
        return variable, clause(f"{variable.name} in {form}", span), times

    def add_ranges(self, count, depth, may_reverse=False):
        """Their variables stay in scope."""
        clauses = []
        for _ in range(count):
            with self.inside(own=None):
                variable, span, times = self.span(depth, may_reverse)
            self.variables.append(variable)
            self.work *= times
            clauses.append(clause("{} if {}", span, self.truth(depth)) if self.chance(0.25) else span)
        return listed(clauses)

    def reduction(self, template, term, depth, count=None, cost=1):
        with self.inside(times=cost, own=self.own if cost == 1 else None):
            ranges = self.add_ranges(count or self.pick(1, 1, 2), depth - 1)
            return clause(template, term(depth - 1), ranges)

    def ranked(self, depth):
        kind = self.pick("u8", "i8", "i8", "i8", "i16", "f32", "i32")
        term = "f32(i8({}))" if kind == "f32" else f"{kind}({{}})"
        with self.inside(own=None):
            start = self.pick(clause("median("), clause("nth({}, ", self.small(depth - 1)))
        terms = self.reduction(term + " for {})", self.value, min(depth, 1), cost=8)
        return number("i32({}{})", start, terms)

    def search(self, depth, count):
        word, term = self.pick("argmin", "argmax"), self.pick("{}", "{} & 3", "f32({} % 3)", "max({}, 2147483646)")
        return self.reduction(f"{word}({term} for {{}})", self.value, depth, count, cost=count)

    def row(self, depth):
        """Returns an array of one axis, and its extent."""
        array = self.pick(*[array for array in self.arrays if array.shape and None not in array.shape])
        if len(array.shape) == 1:
            found, extent = clause(array.name), array.shape[0]
        else:
            axis = self.pick(0, 1)
            form = self.pick("[{}]", "[{}, ..]", "[.., ..][{}]") if axis == 0 else "[.., {}]"
            found, extent = clause(array.name + form, self.subscript(array.shape[axis], depth)), array.shape[1 - axis]
        if self.chance(0.3):
            return clause(f"{{}}[({extent}) / 2..]", found), f"({extent}) - ({extent}) / 2"
        return found, extent

    def of_row(self, depth):
        with self.inside(own=None):
            row, extent = self.row(depth - 1)
            names = [variable.name for variable in self.variables]
            # An extension is a stage, so its place has no index variable.
            is_fixed = not any(name in str(row) for name in names)
            border = f"extend_{self.pick('edge', 'mirror', 'reflect', 'wrap')}({{}})"
            grid = self.pick(*[array for array in self.arrays if len(array.shape) == 2 and None not in array.shape])
            return self.weighted(
                (1, lambda: number("before({}, {})", row, self.subscript(extent, 0))),
                (1, lambda: number("{}[{}]", row, self.subscript(extent, 0))),
                (1, lambda: number(self.pick("ends({})", "hashed({})"), row)),
                (1, lambda: number(f"first_odd({{}}, {{}}).{self.pick(0, 1)}", row, self.small())),
                (1, lambda: number(f"corner({grid.name}, {{}})", self.small())),
                (2 * is_fixed, lambda: number(f"{self.pick('pair_at', 'walked')}({border}, {{}})", row, self.small())),
            )

    def pair(self, depth):
        return self.weighted(
            (5, lambda: clause("({}, {})", self.value(depth), self.value(depth))),
            (1, lambda: clause("ordered({}, {})", self.value(depth), self.value(depth))),
            (depth > 0, lambda: clause("turned({})", self.pair(depth - 1))),
            (depth > 0, lambda: clause("select({}, {}, {})", self.truth(0), self.pair(0), self.pair(depth - 1))),
            (depth > 0, lambda: self.search(depth, 2)),
        )

    def truth(self, depth):
        comparison = f"({{}} {self.pick('<', '<=', '!=', '>', '==')} {{}})"
        return self.weighted(
            (3, lambda: Node("bool", comparison, (self.small(), self.small()))),
            (4, lambda: Node("bool", self.pick("({} % 3 != 0)", "({} & 2 == 0)", "({} > 0)"), (self.value(depth),))),
            (depth > 0, lambda: Node("bool", self.pick("({} && {})", "({} || !{})"), (self.truth(0), self.truth(0)))),
            (depth > 0, lambda: self.reduction(self.pick("any", "all") + "({} for {})", self.truth, depth)),
        )

    def named(self, depth):
        first, second, pair = self.fresh("n"), self.fresh("n"), self.pair(depth - 1)
        with self.inside():
            self.scalars += [first, second]
            return number(f"{{{{ let ({first}, {second}) = {{}}; {second} ^ {{}} }}}}", pair, self.value(depth - 1))

    def value(self, depth):
        if depth <= 0:
            return self.weighted(
                (7, lambda: self.read(0)),
                (2, lambda: number(self.pick(*self.scalars, *self.scalars[-2:]))),
                (1, lambda: number("i32({})", self.small())),
            )

        def of(*templates):
            template = self.pick(*templates)
            return number(template, *(self.value(depth - 1) for _ in range(template.count("{}"))))

        may_reduce = self.work * 3 < MOST_TERMS
        total = self.pick("sum", "sum", "sum", "min", "max", "product")
        return self.weighted(
            (3, lambda: self.read(depth)),
            (7, lambda: of("({} + {})", "({} - {})", "({} * 3 + {})", "({} ^ {})", "max({}, {})", "({} >> 3)")),
            (1, lambda: of("[{}, {}, 5][{} % 3]", "[[{}, 1], [2, {}]][{} & 1, R & 1]", "SQUARES[{} & 1, {} & 3]")),
            (0.3, lambda: of("absdiff({}, {})", "sign({})", "[{} + n for n in 0..4][{} & 3]")),
            (1, lambda: number("select({}, {}, {})", self.truth(depth - 1), self.value(0), self.value(depth - 1))),
            (2 * may_reduce, lambda: number("{}", self.reduction(total + "({} for {})", self.value, depth))),
            (0.6 * may_reduce, lambda: number("{}", self.search(depth, 1))),
            (0.1 * may_reduce, lambda: number(f"{{}}.{self.pick(0, 1, 2)}", self.search(1, 3))),
            (0.6 * may_reduce, lambda: self.ranked(depth)),
            (1.5 * may_reduce, lambda: self.of_row(depth)),
            (0.7, lambda: number(f"{{}}.{self.pick(0, 1)}", self.pair(depth - 1))),
            (0.7, lambda: self.named(depth)),
        )

    def depth(self):
        return self.pick(0, 1, 1, 1, 2)

    def over(self, shape, **changes):
        axes = [Variable(name, extent) for name, extent in zip(AXES[2 - len(shape) :], shape, strict=True)]
        return self.inside(axes, self.points([extent or "W" for extent in shape]), **changes)

    def definition(self, output=None):
        shape = output.shape if output else self.pick(*SHAPES)
        names = [output.name] if output else [self.fresh("s") for _ in range(self.pick(1, 1, 1, 2))]
        shape = shape if output or self.chance(0.6) else (None,) * len(shape)
        with self.over(shape):
            value = (self.value if len(names) == 1 else self.pair)(self.depth())
        self.arrays += [Array(name, "i32", shape) for name in names]
        if not output and None in shape:
            self.changeable += self.arrays[-len(names) :]
        targets = ", ".join(f"{name}[{', '.join(AXES[2 - len(shape) :])}]" for name in names)
        if output or None in shape or not shape:
            return statement(f"({targets}) = {{}};", value)
        # Only a cut has the shape that a `fn` or a call would take.
        self.arrays[-len(names) :] = [Array(name + "c", "i32", shape) for name in names]
        cuts = "".join(f" let {name}c = {name}[{', '.join('..' + extent for extent in shape)}];" for name in names)
        return statement(f"({targets}) = {{}};{cuts}", value)

    def update(self):
        first = self.pick(*self.changeable, self.changeable[-1])
        alike = [array for array in self.changeable if array.shape == first.shape]
        targets = [first, self.pick(*alike)] if self.chance(0.3) else [first]
        rank = len(first.shape)
        free = self.pick(*[range(rank)] * 3, (), range(rank)[:1], range(rank)[1:])
        names = AXES[2 - rank :]
        with self.inside([Variable(names[axis], first.shape[axis]) for axis in free], self.points(first.shape)):
            self.arrays = [array for array in self.arrays if array not in targets]

            def element(array):
                with self.inside(own=None):
                    places = [
                        clause(names[axis]) if axis in free else clause("0 + {}", self.subscript(extent, depth))
                        for axis, extent in enumerate(first.shape)
                    ]
                return number(f"{array.name}[{{}}]", listed(places))

            depth = self.pick(0, 0, 1)
            self.own = lambda: element(self.pick(*targets))
            count = self.pick(0, 0, 0, 1) if len(free) == rank else self.pick(0, 1, 1, 1, 2)
            ranges = self.add_ranges(count, self.pick(0, 0, 1), may_reverse=True)
            sites = listed([element(array) for array in targets])
            value = (self.value if len(targets) == 1 else self.pair)(self.depth())
        operator = self.pick("=", "=", "=", "+=", "+=", "^=", "-=", "*=")
        return statement(f"({{}}) {operator} {{}}{' for {}' * (count > 0)};", sites, value, ranges)

    def points(self, shape):
        return super().points([extent or "W" for extent in shape])

    def shaped(self, arrays, rank=None):
        return [array for array in arrays if None not in array.shape and rank in (None, len(array.shape))]

    def new_array(self):
        name, source = self.fresh("s"), self.pick(*self.shaped(self.arrays))
        shape = self.pick(source.shape, self.pick(*SHAPES))
        form = self.pick(f"var {name}: i32[{', '.join(shape)}];", f"var {name}: i32[{', '.join(shape)}] = {{}};")
        made = statement(f"var {name} = {source.name};" if shape is source.shape else form, self.value(0))
        self.arrays.append(Array(name, "i32", shape))
        self.changeable.append(self.arrays[-1])
        return made

    def new_scalar(self):
        word, name, is_pair = self.pick("var", "var", "let"), self.fresh("n"), self.chance(0.2)
        made = statement(f"{word} {name} = {{}};", (self.pair if is_pair else self.value)(self.depth()))
        names = [f"{name}.0", f"{name}.1"] if is_pair else [name]
        self.scalars += names
        self.counters += names * (word == "var")
        return made

    def count_on(self):
        if len(self.counters) > 1 and self.chance(0.3):
            return statement(f"({', '.join(self.random.sample(self.counters, 2))}) = {{}};", self.pair(1))
        return statement(f"{self.pick(*self.counters)} {self.pick('=', '+=', '^=')} {{}};", self.value(self.depth()))

    def new_name(self):
        name, source = self.fresh("e"), self.pick(*self.shaped([*self.arrays, *self.changeable * 2]))
        border = self.pick("edge", "mirror", "reflect", "wrap", "with")
        row, extent = self.row(1)
        made, shape = self.pick(
            *[(clause(f"extend_{border}({source.name}{', {}' * (border == 'with')})", self.value(0)), None)]
            * 3
            * bool(source.shape),
            (clause(source.name), source.shape),
            (row, (extent,)),
        )
        self.arrays.append(Array(name, "i32", (None,) * len(source.shape) if shape is None else shape))
        return statement(f"let {name} = {{}};", made)

    def whole(self):
        """Assigns whole arrays, or calls a pipeline."""
        target = self.pick(*self.shaped(self.changeable))
        source, other = (
            self.pick(*[a for a in each if a.shape == target.shape]) for each in (self.arrays, self.changeable)
        )
        forms = [f"{target.name} = {source.name};"]
        forms += [f"({target.name}, {other.name}) = ({other.name}, {target.name});"] * (other is not target) * 2
        if len(target.shape) == 2:
            forms += [f"{target.name} = shifted({source.name}, {{0}});", f"relaxed({target.name}, {{0}});"]
        if len(target.shape) == 1:
            forms += [f"{target.name} = rolled({source.name}, {{0}} & 3);"]
        return statement(self.pick(*forms), self.pick(self.value(0), number("i32({})", self.small())))

    def body(self, variables=(), times=1, **changes):
        with self.inside(variables, times, nesting=self.nesting + 1, **changes):
            self.changeable = self.shaped(self.changeable)
            return block(self.statements(self.pick(1, 1, 2, 2, 3, 4)))

    def for_loop(self):
        variable, span, times = self.span(1, may_reverse=True)
        return statement("for {} {{ {} }}", span, self.body([variable], times, is_in_loop=True))

    def stencil(self):
        """The kind of loop whose turns are taken several at once."""
        target = self.pick(*self.shaped(self.changeable))
        variable, span, times = self.span(0, may_reverse=True)
        name, axes = self.fresh("e"), AXES[2 - len(target.shape) :]
        near = [f"{name}[{', '.join(axis + self.pick('', ' - 1', ' + 1') for axis in axes)}]" for _ in range(2)]
        with self.inside([variable], times), self.over(target.shape):
            self.arrays.remove(target)
            term = self.value(0)
        border = self.pick("edge", "mirror", "reflect", "wrap")
        update = f"{target.name}[{', '.join(axes)}] = {near[0]} * 3 - {near[1]} + {{}};"
        return statement(f"for {{}} {{{{ let {name} = extend_{border}({target.name}); {update} }}}}", span, term)

    def while_loop(self):
        fuel, test = self.fresh("n"), self.truth(1)
        head = f"var {fuel} = 0; while {fuel} < {self.pick(2, 3, 5)} && ({fuel} == 1 || {{}})"
        self.scalars.append(fuel)
        return statement(f"{head} {{{{ {fuel} += 1; {{}} }}}}", test, self.body(times=4, is_in_loop=True))

    def branch(self):
        test = self.truth(self.depth())
        if self.chance(0.5):
            return statement("if {} {{ {} }}", test, self.body())
        return statement("if {} {{ {} }} else {{ {} }}", test, self.body(), self.body())

    def exit(self):
        last = self.count_on() if self.counters and self.chance(0.3) else clause("")
        word = self.pick("break", "break", "continue")
        made = statement(f"if {{}} {{{{ {{}} {word}; }}}}", self.truth(self.depth()), last)
        self.nesting += 1
        return made

    def statements(self, count):
        def may_nest():
            return self.nesting < 3 and self.work < 60

        return [
            self.weighted(
                (7, self.update),
                (2, self.definition),
                (2, self.new_array),
                (1.5, self.new_scalar),
                (2, self.new_name),
                (2 * bool(self.counters), self.count_on),
                (1.5, self.whole),
                (4 * may_nest(), self.for_loop),
                (1 * may_nest(), self.stencil),
                (1.2 * may_nest(), self.while_loop),
                (2.5 * may_nest(), self.branch),
                (3 * self.is_in_loop, self.exit),
            )
            for _ in range(count)
        ]


def random_statements(random):
    return StatementMaker(random).make()
