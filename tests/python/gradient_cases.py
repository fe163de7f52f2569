"""Programs in f64, whose gradients are held to finite differences."""

import numpy as np

LINE = "a: f64[N], b: f64[N]) -> (dst: f64[N]"
IMAGE = "a: f64[H, W], b: f64[H, W]) -> (dst: f64[H, W]"
SQUARE = "a: f64[N, N], b: f64[N, N]) -> (dst: f64[N, N]"
ROWS = "a: f64[H, W], b: f64[H, W]) -> (dst: f64[H]"
SIZES = {"N": 7, "H": 5, "W": 9, "K": 3, "C": 4}
COPY = "dst[y, x] = a[y, x];"
QUOTIENT = "dst[y, x] = e[y, x] / sum(e[y, j] for j in 0..W);"

UNARY = "abs sqrt rsqrt cbrt exp exp2 expm1 log log2 log1p erf sin cos tan asin acos atan tanh fract floor sign"
BINARY = "min max pow hypot atan2 absdiff"
BORDERS = ("edge(a)", "mirror(a)", "reflect(a)", "wrap(a)", "with(a, 0.5)", "with(a, b[0, 0])")

CASES = {
    "unary": (LINE, "dst[i] = " + " + ".join(f"{k}.0 * {f}(a[i])" for k, f in enumerate(UNARY.split(), 1)) + ";"),
    "binary": (
        LINE,
        "dst[i] = " + " + ".join(f"{k}.0 * {f}(a[i], b[i])" for k, f in enumerate(BINARY.split(), 1)) + ";",
    ),
    "arithmetic": (LINE, "dst[i] = -a[i] * b[i] / (a[i] - 2.0) + (a[i] * 5.0) % b[i] + lerp(a[i], 2.0, b[i]);"),
    "arms_not_taken": (LINE, "dst[i] = select(a[i] > 0.5, sqrt(a[i] - 0.5), b[i]) + clamp(b[i], 0.3, 0.6);"),
    "scalars": ("a: f64[N], g: f64, n: i32) -> (dst: f64[N], top: f64[]", "dst[i] = a[i] * g * f64(n); top[] = g * g;"),
    "tuples_and_lists": (LINE, "(p[i], q[i]) = (a[i] * b[i], [a[i], b[i], 2.0][i % 3]); dst[i] = p[i] * q[i];"),
    "table": (LINE, "const T: f64[3] = [1, -2, 0.5]; dst[i] = sum(T[k] * a[min(i + k, N - 1)] for k in 0..3);"),
    **{
        f"border_{border}": (
            IMAGE,
            f"let e = extend_{border}; dst[y, x] = e[y - 7, x + 1] * e[y + 1, x - 2] + e[y, 3];",
        )
        for border in BORDERS
    },
    **{
        f"warp_{border}": (IMAGE, f"let e = extend_{border}; dst[y, x] = e[y, i32(b[y, x] * 30.0) - 10] * b[y, x];")
        for border in BORDERS[::2]
    },
    "separable": (
        IMAGE,
        """let e = extend_mirror(a);
        rows[y, x] = sum(e[y, x + k] * b[0, k + 2] for k in -2..3);
        dst[y, x] = sqrt(sum(rows[y + k, x] * rows[y, x] for k in -1..2));""",
    ),
    "cut_and_extended": (
        IMAGE,
        "t[y, x] = a[y, x] * b[y, x]; let e = extend_edge(t, H, W); dst[y, x] = e[y + 1, x] / e[y, x - 1];",
    ),
    "guarded": (LINE, "dst[i] = select(i == 0, 0.0, a[i] * a[i - 1]) + select(i + 2 < N, b[i + 2], a[i - 3]);"),
    "strided": (
        "a: f64[H, W], w: f64[K]) -> (dst: f64[H, (W - K) / 2 + 1]",
        "dst[y, x] = sum(a[y, 2 * x + k] * w[k] for k in 0..K);",
    ),
    "every_third_backwards": ("a: f64[W]) -> (dst: f64[W / 3]", "dst[x] = exp(a[W - 1 - 3 * x]);"),
    "upsampled": (
        "a: f64[H, W]) -> (dst: f64[2 * H - 1, 3 * W]",
        "dst[y, x] = a[(y + 1) / 2, x / 3] * a[y / 2, x % W];",
    ),
    "reshaped": (
        "a: f64[H, 4], b: f64[4 * H]) -> (dst: f64[4 * H], back: f64[4, H]",
        "dst[i] = a[i / 4, i % 4] * b[i]; back[c, y] = b[4 * y + c] * b[c * H + y];",
    ),
    "diagonal": (SQUARE, "dst[i, j] = a[i, i] * b[j, i];"),
    "product": (SQUARE, "dst[i, j] = tanh(sum(a[i, k] * b[k, j] for k in 0..N));"),
    "triangle": (SQUARE, "dst[i, j] = sum(a[i, k] * b[i - k, j] for k in 0..i + 1);"),
    "steps_and_filters": (ROWS, "dst[y] = sum(a[y, x] * b[y, x - 2] for x in 1..W step 2 if x >= 2 && a[y, x] > 0.3);"),
    "softmax": (
        IMAGE,
        "m[y] = max(a[y, x] for x in 0..W); e[y, x] = exp(a[y, x] - m[y]); dst[y, x] = e[y, x] / sum(e[y, j] for j in 0..W);",
    ),
    **{
        f"shift_{name}": (IMAGE, f"m[y] = max(a[y, x] for x in 0..W); {body}")
        for name, body in {
            "in_a_logarithm": "dst[y, x] = b[y, x] * (a[y, x] - m[y] - log(sum(exp(a[y, j] - m[y]) for j in 0..W)));",
            "that_is_scaled": f"e[y, x] = exp2((a[y, x] - m[y]) * b[y, 0]); {QUOTIENT}",
            "scaled_by_each": f"e[y, x] = exp((a[y, x] - m[y]) * b[y, x]); {QUOTIENT}",
            "of_another_row": f"e[y, x] = exp(a[y, x] - m[x % H]); {QUOTIENT}",
            "beside_a_constant": f"e[y, x] = select(x > y, 0.5, exp(a[y, x] - m[y])); {QUOTIENT}",
            "left_in": "e[y, x] = exp(a[y, x] - m[y]); dst[y, x] = e[y, x] / (1.0 + sum(e[y, j] for j in 0..W));",
            "in_an_update": f"e[y, x] = exp(a[y, x] - m[y]); {QUOTIENT} dst[y, 0] += e[y, 1];",
        }.items()
    },
    "softmax_and_its_logarithm": (
        IMAGE + ", whole: f64[H]",
        """m[y] = max(a[y, x] for x in 0..W); e[y, x] = exp(a[y, x] * b[y, x] - m[y]);
        total[y] = sum(e[y, j] for j in 0..W); dst[y, x] = e[y, x] / total[y]; whole[y] = sin(m[y] + log(total[y]));""",
    ),
    "softmax_and_its_mean": (
        IMAGE + ", mean: f64[H]",
        """e[y, x] = exp(a[y, x] - max(a[y, j] for j in 0..W)); total[y] = sum(e[y, j] for j in 0..W);
        dst[y, x] = e[y, x] / total[y]; mean[y] = sum(e[y, j] * b[y, j] for j in 0..W) / total[y];""",
    ),
    "rotations": (
        IMAGE,
        "let e = extend_wrap(a); dst[y, x] = e[y - 7, x + 1] * e[y + 1, x] + b[y, (x + y) % W] * e[y, W - 1 - x];",
    ),
    "taps": (
        IMAGE,
        """let e = extend_with(a, 0.5);
        dst[y, x] = { let (i, j) = (i32(b[y, x] * 9.0) - 2, x + i32(b[y, 0] * 5.0) - 2);
            e[i, j] * e[i, j + 1] + e[i + 1, j] * b[y, x] - e[i + 1, j + 1] + sin(e[i - 1, j]) };""",
    ),
    "extrema": (
        ROWS,
        "dst[y] = max(a[y, x] * b[y, x] + 1.0 for x in 0..W) * min(b[i, x] for i in 0..y + 1, x in 0..W);",
    ),
    "nested": (ROWS, "dst[y] = sum(log(sum(a[y, k] * b[j, k] for k in 0..W)) for j in 0..H);"),
    "product_of_terms": (ROWS, "dst[y] = product(a[y, x] + 0.5 for x in 0..W);"),
    "search": (ROWS, "dst[y] = b[y, clamp(argmax(a[y, x] for x in 0..W), 0, W - 1)];"),
    "ranks": (ROWS, "dst[y] = median(a[y, x] for x in 0..5) * nth(2, b[y, x] * a[y, x] for x in 0..W);"),
    "lookup": (LINE, "dst[i] = b[clamp(i32(a[i] * f64(N)), 0, N - 1)] * a[i];"),
    "ranges_from_data": (LINE, "dst[i] = sum(b[k] * a[i] for k in clamp(i32(a[i] * 5.0), 0, N)..N);"),
    "whole_updates": (IMAGE, COPY + "dst[y, x] *= b[y, x]; dst[y, x] = sin(dst[y, x]); dst[0, x] = b[1, x];"),
    "scatter": (LINE, "dst[i] = a[i]; dst[clamp(i32(a[k] * 5.0), 0, N - 1)] -= a[k] * b[k] for k in 0..N if k != 2;"),
    "last_writer": (
        LINE,
        "dst[i] = a[i]; dst[clamp(i32(a[k] * 5.0), 0, N - 1)] = a[k] * b[k] for k in rev(0..N) if k != 2;",
    ),
    "largest_writer": (LINE, "dst[i] = a[i]; dst[k / 3] = max(dst[k / 3], b[k] * 1.1) for k in 0..N;"),
    "running_sum": (
        IMAGE,
        COPY + "dst[y, x] += dst[y, x - 1] for x in 1..W; dst[y, x] += dst[y + 1, x] for y in rev(0..H - 1);",
    ),
    "recurrence": (
        LINE,
        "dst[i] = a[i]; dst[i] = tanh(dst[i - 1] * b[i] + dst[i - 2]) + dst[i] * dst[i + 1] for i in 2..N - 1;",
    ),
    "wavefront": (
        IMAGE,
        COPY + "dst[y, x] += min(dst[y - 1, x], dst[y, x - 1]) * dst[y - 1, x - 1] for y in 1..H, x in 1..W;",
    ),
    "clamped_row_above": (IMAGE, COPY + "dst[y, x] += dst[y - 1, max(x - 1, 0)] * b[y, x] for y in 1..H, x in 0..W;"),
    "solve": (
        SQUARE,
        "dst[i, j] = b[i, j]; dst[i, j] = (dst[i, j] - sum(a[i, k] * dst[k, j] for k in 0..i)) / (a[i, i] + 2.0) for i in 0..N;",
    ),
    "cholesky": (
        SQUARE,
        """dst[i, j] = a[i, j] + select(i == j, 9.0, 0.0);
        dst[i, j] = { let rest = dst[i, j] - sum(dst[i, k] * dst[j, k] for k in 0..j);
            select(i == j, sqrt(rest), rest / dst[j, j]) } for i in 0..N, j in 0..i + 1;""",
    ),
    "overwritten_in_turns": (ROWS, "dst[y] = a[y, 0]; dst[y] = sin(dst[y]) * a[y, t] + b[y, t] for t in rev(0..W);"),
    "relaxation": (
        LINE,
        "dst[i] = a[i]; dst[i] = dst[i - 1] * dst[i + 1] + b[i] * dst[i] for t in 0..3, i in 1..N - 1;",
    ),
    "two_planes_in_turn": (
        LINE,
        """u[t, i] = a[clamp(i, 0, N - 1)];
        u[(t + 1) % 2, i] = sin(u[t % 2, i - 1]) * u[t % 2, i + 1] + b[i] for t in 0..5, i in 0..N;
        dst[i] = u[1, i];""",
    ),
    "elimination": (
        SQUARE,
        COPY + "dst[i, j] -= dst[i, k] * dst[k, j] * b[i, j] for k in 0..N, i in k + 1..N, j in rev(k + 1..N);",
    ),
    "coupled_with_an_index": (
        LINE,
        """(top[i], at[i]) = (a[i], i);
        (top[i], at[i]) = (max(top[i - 1], top[i]), select(top[i] > top[i - 1], i, at[i - 1])) for i in 1..N;
        dst[i] = top[i] * b[clamp(at[i], 0, N - 1)];""",
    ),
    "coupled": (
        LINE,
        "(p[i], q[i]) = (a[i], b[i]); (p[i], q[i]) = (p[i - 1] * q[i - 1], p[i - 1] + q[i]) for i in 1..N; dst[i] = p[i] - q[i];",
    ),
    "in_place": ("a: inout f64[N], b: f64[N]) -> (dst: f64[N]", "dst[i] = a[i] * b[i]; a[i] *= dst[i];"),
    "loop": (
        IMAGE,
        COPY
        + "for t in 0..W + 14 { let old = extend_edge(dst); dst[y, x] = sin(old[y, x - 1] + old[y + 1, x] * b[y, x]); }",
    ),
    "loop_over_rows": (
        "a: f64[H, W], w: f64[W, W], g: f64) -> (dst: f64[H, W]",
        """var h: f64[W];
        scaled[i, j] = w[i, j] * g;
        for t in rev(0..H) {
            next[j] = tanh(a[t, j] + sum(h[k] * scaled[k, j] for k in 0..W) / 9.0);
            h[j] = next[j];
            dst[t, j] = next[j];
        }""",
    ),
    "nested_loops": (
        LINE,
        "dst[i] = a[i]; for s in 0..N { for t in 0..s { dst[i] = sin(dst[i] + b[t]); } dst[s] *= a[s]; }",
    ),
    "loop_that_breaks": (
        LINE,
        "dst[i] = a[i]; var total = f64(0); for t in 0..99 { total += dst[0]; if total > 9.0 { break; } dst[i] = cos(dst[i] * b[i]) * total / 5.0; }",
    ),
    "long_while": (LINE, "dst[i] = a[i]; var n = 0; while n < 1100 { dst[i] += 0.001 * sin(dst[i] * b[i]); n += 1; }"),
    "branches": (
        LINE,
        "dst[i] = a[i]; if N > 3 { dst[i] *= b[i]; } else { dst[i] = 0; } if sum(a[i] for i in 0..N) > 99.0 { dst[i] = b[i]; } else { dst[i] *= dst[i]; }",
    ),
}


def source_of(name):
    signature, body = CASES[name]
    return f"pipeline main({signature}) {{ {body} }}"


def arguments_for(entry, random, sizes=SIZES):
    """Floats from 0.1 to 0.9, where every function is defined."""
    values = []
    for parameter in entry.parameters:
        if parameter.role == "scalar":
            values.append(float(random.uniform(0.1, 0.9)) if parameter.is_float else 3)
        elif parameter.role != "output":
            values.append(random.uniform(0.1, 0.9, [eval(extent, dict(sizes)) for extent in parameter.shape]))
    return values


def listed(results):
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def check_gradients(entry, values, random, device="cpu", step=1e-7, tolerance=1e-6):
    """Holds the gradient of a random projection of the results, along a random direction of each input, to its slope."""
    given = [parameter for parameter in entry.parameters if parameter.role != "output"]

    def results(arguments):
        copies = [np.copy(one) if p.role == "inout" else one for p, one in zip(given, arguments, strict=True)]
        outputs = listed(entry(*copies, device="interp"))
        changed = [one for p, one in zip(given, copies, strict=True) if p.role == "inout"] + outputs
        return [one for one in changed if one.dtype.kind == "f"], outputs

    changed, outputs = results(values)
    weights = [random.normal(size=one.shape).astype(one.dtype) for one in changed]
    gradients = listed(entry.backward()(*values, *outputs, *weights, device=device))
    floats = [number for number, parameter in enumerate(given) if parameter.is_float]
    for number, gradient in zip(floats, gradients, strict=True):
        direction = random.normal(size=gradient.shape)
        ends = []
        for sign in (1, -1):
            moved = (values[number] + sign * step * direction).astype(gradient.dtype)
            arguments = [*values[:number], moved if moved.ndim else float(moved), *values[number + 1 :]]
            ends.append(sum(np.vdot(np.float64(a), b) for a, b in zip(results(arguments)[0], weights, strict=True)))
        scale = max(abs(ends[0]), np.abs(gradient * direction).sum(), 1)
        slope = (ends[0] - ends[1]) / (2 * step)
        np.testing.assert_allclose(
            np.vdot(gradient, direction), slope, rtol=0, atol=tolerance * scale, err_msg=given[number].name
        )


def random_source(random):
    """Stages and updates of every form, each on what came before. Every stage can be read at any index."""
    stages = ["ea", "eb"]

    def index(name, extent, terms):
        others = [f"{name} + {term}" for term in terms] + [f"2 * {name} - {term}" for term in terms] + list(terms)
        plain = (name, name, f"{name} + 1", f"{name} - 2", f"{name} / 2", f"{extent} - 1 - {name}", f"{name} % 3", "1")
        return random.choice((*plain, *others, *others, "i32(eb[y, x] * 4.0)"))

    def value(depth, terms=()):
        if depth == 0:
            return f"{random.choice(stages)}[{index('y', 'H', terms)}, {index('x', 'W', terms)}]"
        a, b, term = value(depth - 1, terms), value(depth - 1, terms), f"k{depth}"
        span = random.choice(("-1..2", "0..W", "0..y + 1", "x..W step 2", f"0..4 if {term} != x"))
        inner = value(depth - 1, (*terms, term))
        forms = [f"({a} {sign} {b})" for sign in "+-**"]
        forms += [f"sin({a})", f"({a} / (2.0 + sin({b})))", f"max({a}, {b} * 1.01)", f"({a} * g)"]
        forms += [f"select(x > y, {a}, {b})", f"select({a} > 0.47, {b}, 0.1)"]
        forms += [f"sum({inner} * 0.4 for {term} in {span})"] * 3 + [f"min({inner} for {term} in 0..3)"]
        return random.choice(forms)

    lines = [f"let e{name} = extend_{random.choice(('edge', 'mirror', 'wrap', 'reflect'))}({name});" for name in "ab"]
    for number in range(random.choice((1, 2, 3))):
        s = f"s{number}"
        lines.append(f"var {s}: f64[H, W]; {s}[y, x] = {value(2)};")
        updates = (
            "",
            f"{s}[y, x] += sin({s}[y - 1, x]) * {value(0)} for y in 1..H;",
            f"{s}[y, x] = cos({s}[y, x + 1] - {s}[y - 1, x]) + {value(0)} for y in 1..H, x in rev(0..W - 1);",
            f"{s}[(x + y) % H, x / 2] {random.choice(('+=', '='))} {value(1)} for y in 0..H, x in 0..W;",
            f"{s}[y, x] = {s}[y, x] * {value(0, 't')} + 0.3 for t in 0..3;",
            f"for t in 0..H {{ let old = extend_edge({s}); {s}[y, x] = sin(old[y + 1, x] + {value(1, 't')}); }}",
            f"if g > {random.choice((0.0, 1.0))} {{ {s}[1, x] *= sin({s}[0, x]); }}",
        )
        border = random.choice((f"edge({s})", f"with({s}, 0.25)", f"wrap({s})"))
        lines += [random.choice(updates), f"let e{number} = extend_{border};"]
        stages += [f"e{number}"] * 2
    lines.append(f"dst[y, x] = {stages[-1]}[y, x] * {value(1)};")
    return "pipeline main(a: f64[H, W], b: f64[H, W], g: f64) -> (dst: f64[H, W]) {\n" + "\n".join(lines) + "\n}"
