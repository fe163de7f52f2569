"""Kernels that between them use every operation on every type, with inputs that reach the corner cases."""

from dataclasses import dataclass

import numpy as np

INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
FLOATS = ("f16", "bf16", "f32", "f64")
TYPES = ("bool", *INTEGERS, *FLOATS)
COMPARISONS = ["x == y", "x != y", "x < y", "x <= y"]


@dataclass
class Program:
    source: str
    inputs: dict
    rows: dict  # For each output, what each of its rows holds.


def dtype_of(name):
    special = {"bool": "bool", "bf16": "float32"}
    return np.dtype(special.get(name) or f"{name[0]}{int(name[1:]) // 8}")


def awkward(name):
    """Small numbers, and the neighbours of each power of two at which some type ends or rounds."""
    whole = [
        sign * 2**power + step for power in (0, 2, 7, 8, 15, 16, 31, 32, 63) for sign in (1, -1) for step in (-1, 0, 1)
    ]
    whole += [7, 10, 31, 32, 33, 63, 64, 65, 2**24 + 2**16 + 1, 2**40 + 2**32 + 1, 1234567891234567891]
    if name == "bool":
        return np.array([False, True])
    if name in INTEGERS:
        return np.unique(np.array([value % 2**64 for value in whole], np.uint64).astype(dtype_of(name)))
    fractions = [
        -0.0,
        0.5,
        -0.5,
        1.5,
        2.5,
        0.1,
        1 + 2**-8 + 2**-40,
        1 + 2**-11 + 2**-40,
        1e-7,
        1e-40,
        65520,
        3.4e38,
        1e300,
    ]
    with np.errstate(over="ignore"):
        return np.array([*whole, *fractions, np.inf, -np.inf, np.nan], np.float64).astype(dtype_of(name))


def expressions_of(name):
    if name == "bool":
        return ["!x", "x && y", "x || y", "x == y", "x != y", "select(x, y, !y)"]
    shared = [
        "x + y",
        "x - y",
        "x * y",
        "x / y",
        "x % y",
        "-x",
        "abs(x)",
        "min(x, y)",
        "max(x, y)",
        "select(x < y, x, y)",
    ]
    if name in FLOATS:
        return [
            *shared,
            "x * y + x",
            "x / 3.0",
            *(f"{function}(x)" for function in ("floor", "ceil", "trunc", "round", "sqrt")),
        ]
    by_constants = [f"x {operator} {constant}" for operator in ("/", "%", "<<", ">>") for constant in (3, 4, 7, 100)]
    bitwise = ["~x", "x & y", "x | y", "x ^ y", "x << y", "x >> y", "popcount(x)"]
    return [*shared, *bitwise, *by_constants, "ceil_div(x, y)", "ceil_div(x, 8)", "(x & 127) / 9", "(x * y + x) >> 1"]


def arithmetic(name):
    """Every operation on every pair of values, and every cast."""
    rows = {f"to_{other}": [f"{other}(x)"] for other in TYPES}
    rows[f"to_{name}"] += expressions_of(name)
    if name != "bool":
        rows["to_bool"] += COMPARISONS + (["is_nan(x)", "is_inf(x)", "is_finite(x)"] if name in FLOATS else [])
        for other in TYPES[1:]:
            if other != name and other.lstrip("biuf") == name.lstrip("biuf"):
                rows[f"to_{other}"].append(f"bitcast(select(x == x, x, {name}(1)), {other})")
    outputs = ", ".join(f"{output}: {output[3:]}[{len(texts)}, N]" for output, texts in rows.items())
    stores = "\n".join(
        f"{output}[{row}, i] = {text};" for output, texts in rows.items() for row, text in enumerate(texts)
    )
    source = f"""kernel arithmetic(a: {name}[N], b: {name}[N]) -> ({outputs}) grid(ceil_div(N, 64)) group(64) {{
        let i = global_id.x;
        if i >= N {{ return; }}
        let x = a[i];
        let y = b[i];
        {stores}
    }}"""
    a, b = np.meshgrid(awkward(name), awkward(name))
    return Program(source, {"a": a.ravel(), "b": b.ravel()}, rows)


def wide_accesses(name):
    """Each thread reverses 2, 4, 8 and 16 neighbours, by way of shared memory, and a table and scalar join in."""
    widths = (2, 4, 8, 16)
    table = "[true, false, true]" if name == "bool" else "[3, 100, 7]"
    parts = "\n".join(
        f"""for k in 0..{width} {{ tile[{row}, t * {width} + k] = a[t * {width} + {width - 1} - k]; }}
        barrier();
        for k in 0..{width} {{ dst[{row}, t * {width} + k] = tile[{row}, (31 - t) * {width} + k]; }}"""
        for row, width in enumerate(widths)
    )
    source = f"""const TABLE: {name}[3] = {table};
    kernel wide(a: {name}[512], scalar: {name}, pick: i32) -> (dst: {name}[5, 512]) grid(1) group(32) {{
        shared tile: {name}[4, 512];
        let t = local_id.x;
        {parts}
        var own: {name}[4];
        own[t % 4] = scalar;
        own[(t + pick) % 3] = TABLE[t % 3];
        for k in 0..4 {{ dst[4, t * 4 + k] = select(t < 30, own[k], TABLE[pick]); }}
    }}"""
    scalar = "true" if name == "bool" else 200 if name[0] == "u" else -100
    inputs = {"a": np.resize(awkward(name), 512), "scalar": scalar, "pick": 1}
    return Program(source, inputs, {"dst": [*(f"{width} wide" for width in widths), "tables and private arrays"]})


def subgroups(name, group):
    """On whole numbers, so that the order of a sum does not show."""
    rows = [f"subgroup_{operation}(x)" for operation in ("sum", "min", "max", "prefix_sum")]
    rows += [
        "subgroup_shuffle(x, subgroup_lane / 2)",
        f"{name}(popcount(subgroup_ballot(x > 3)))",
        f"{name}(subgroup_lane)",
    ]
    threads = group[0] * group[1]
    stores = "\n".join(f"dst[{row}, i] = {text};" for row, text in enumerate(rows))
    source = f"""kernel subgroups(a: {name}[N]) -> (dst: {name}[{len(rows)}, N]) grid(2) group{group} {{
        let i = group_id.x * {threads} + local_id.y * {group[0]} + local_id.x;
        let x = a[i];
        {stores}
    }}"""
    values = np.random.default_rng(0).integers(-20, 20, 2 * threads).astype(dtype_of(name))
    return Program(source, {"a": values}, {"dst": rows})


def atomics(name):
    """Each thread has an element of its own for the old values, and all share one for the final ones."""
    operations = ["add", "min", "max"] + ([] if name == "f32" else ["and", "or", "xor"])
    steps = "\n".join(
        f"""own[t] = a[63 - t];
        dst[{row}, t] = atomic_{operation}(own[t], a[t]);
        dst[{row}, 64 + t] = own[t];
        atomic_{operation}(dst[{row}, 128 + select(t < 60, 0, t)], a[t]);"""
        for row, operation in enumerate(operations)
    )
    if name != "f32":
        row = len(operations)
        operations.append("exchange")
        steps += f"""dst[{row}, t] = atomic_exchange(own[t], a[t]);
        dst[{row}, t] += atomic_compare_exchange(own[t], a[t - t % 2], 5);
        dst[{row}, 64 + t] = own[t];"""
    source = f"""kernel atomics(a: {name}[N]) -> (dst: {name}[{len(operations)}, 192]) grid(1) group(64) {{
        shared own: {name}[N];
        let t = local_id.x;
        {steps}
    }}"""
    return Program(
        source, {"a": np.random.default_rng(0).integers(-99, 99, 64).astype(dtype_of(name))}, {"dst": operations}
    )


def loops():
    """Loops of every length up to 40, around loads, branches and atomics, which are unrolled and reordered."""
    source = """kernel loops(a: i32[N]) -> (dst: i32[3, 40]) grid(1) group(40) {
        let t = local_id.x;
        var previous = 1;
        var current = 2;
        for i in -2..t step 1 { let next = previous * 3 + a[max(i, 0)]; previous = current; current = next; }
        dst[0, t] = current;
        for i in t..N step 3 { if i % 5 != 0 { atomic_add(dst[1, a[i] & 31], i); } }
        for i in 0..64 { if i < N - t { dst[2, t] = dst[2, t] * 7 + a[i + t]; } }
    }"""
    values = np.random.default_rng(0).integers(-99, 99, 77).astype(np.int32)
    return Program(source, {"a": values}, {"dst": ["carried", "atomic", "guarded"]})


def dot_products(name):
    """Weighted sums of neighbours, with weights on both sides of what fits a byte."""
    weights = [
        (1, 2, 3, 4, 5),
        (1, 1, 1, 1, 1),
        (-128, 127, -1, 9, -7),
        (255, 200, -3, 128, 2),
        (3, 256, 5, -129, 7, 9),
    ]
    sums = [
        f"i64(({kind}(t) + "
        + " + ".join(f"{kind}(a[t * 8 + {k + first}]) * {kind}(i32({weight}))" for k, weight in enumerate(row))
        + f" - {kind}(a[t * 8 + 7])) >> 1)"
        for kind in ("u8", "u16", "i32")
        for first, row in enumerate(weights)
    ]
    stores = "\n".join(f"dst[{row}, t] = {text};" for row, text in enumerate(sums))
    source = f"""kernel dots(a: {name}[528]) -> (dst: i64[{len(sums)}, 64]) grid(1) group(64) {{
        let t = local_id.x;
        {stores}
    }}"""
    return Program(
        source, {"a": np.random.default_rng(0).integers(0, 1 << 16, 528).astype(dtype_of(name))}, {"dst": sums}
    )


PROGRAMS = {
    **{f"dots_{name}": dot_products(name) for name in ("i8", "u8", "i16", "u16")},
    "loops": loops(),
    **{f"arithmetic_{name}": arithmetic(name) for name in TYPES},
    **{f"wide_{name}": wide_accesses(name) for name in TYPES},
    **{
        f"subgroups_{name}_{group[0]}": subgroups(name, group)
        for name in ("i32", "u32", "i64", "f32", "f64")
        for group in ((32, 2), (7, 5), (3, 1))
    },
    **{f"atomics_{name}": atomics(name) for name in ("i32", "u32", "f32")},
}
