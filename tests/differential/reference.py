"""Runs a pipeline straight from its text, statement by statement.

Weft's interpreter shares the checker with the compiler, so it cannot show a fault in what the checker spells out:
loops, exits, updates of tuples, ranks, searches, filters and slices. This shares nothing with either.
"""

import math

import numpy as np

from .reference_syntax import parse
from .reference_values import (
    FUNCTIONS,
    OPERATORS,
    PREFIXES,
    Array,
    convert,
    from_numpy,
    is_cut,
    reduce,
    to_numpy,
    wrapped,
)


class Leave(Exception):
    """A `break`, a `continue` or a `return`, and its value."""


def items_of(node):
    return node[1] if node[0] == "list" else [node]


def steps(ranges, names):
    """Yields the names at each point of the ranges that their filters pass."""
    if not ranges:
        yield names
        return
    first = ranges[0]
    step = value(first.step, names) if first.step else 1
    places = range(value(first.begin, names), value(first.end, names), step) if step > 0 else ()
    for place in reversed(places) if first.is_reversed else places:
        inside = names | {first.variable: place}
        if not first.filter or value(first.filter, inside):
            yield from steps(ranges[1:], inside)


def value(node, names):
    match node:
        case ("name", name):
            return names[name]
        case ("constant", constant):
            return constant
        case ("binary", "&&", left, right):
            return value(left, names) and value(right, names)
        case ("binary", "||", left, right):
            return value(left, names) or value(right, names)
        case ("binary", operator, left, right):
            return wrapped(OPERATORS[operator](value(left, names), value(right, names)))
        case ("unary", operator, operand):
            return wrapped(PREFIXES[operator](value(operand, names)))
        case ("index", owner, subscripts):
            return element(value(owner, names), tuple(value(subscript, names) for subscript in subscripts))
        case ("slice", begin, end):
            return slice(begin and value(begin, names), end and value(end, names))
        case ("list", items, ranges):
            return tuple(value(item, inside) for inside in steps(ranges, names) for item in items)
        case ("block", statements, result):
            inside = dict(names)
            run_block(statements, inside)
            return value(result, inside)
        case ("call", "select", (condition, then, otherwise), _):
            return value(then if value(condition, names) else otherwise, names)
        case ("call", name, arguments, []):
            given = [value(argument, names) for argument in arguments]
            return call(names[name], given, names)[0] if name in names else wrapped(FUNCTIONS[name](*given))
    _, name, arguments, ranges = node
    terms = [(tuple(at[each.variable] for each in ranges), value(arguments[-1], at)) for at in steps(ranges, names)]
    return reduce(name, terms, len(ranges), value(arguments[0], names) if name == "nth" else None)


def element(owner, subscripts):
    if isinstance(owner, tuple):
        return element(owner[subscripts[0]], subscripts[1:]) if len(subscripts) > 1 else owner[subscripts[0]]
    is_slice = len(subscripts) < len(owner.shape) or any(map(is_cut, subscripts))
    return owner.sliced(subscripts) if is_slice else owner.at(subscripts)


def declared(kind, names, contents):
    shape = tuple(value(extent, names) for extent in kind.shape)
    elements = np.reshape(contents, shape) if isinstance(contents, tuple) else np.full(shape, contents)
    return from_numpy(elements, kind.element)


def call(routine, arguments, caller):
    """Returns the result, and the routine's names at its end."""
    names = caller["file"] | {"file": caller["file"]}
    for (name, kind), argument in zip(routine.inputs, arguments, strict=True):
        names[name] = argument if kind.shape is not None else convert(kind.element, argument)
        for extent, size in zip(kind.shape, argument.shape, strict=True) if kind.shape else ():
            if extent[0] == "name":
                names.setdefault(extent[1], size)
    if routine.kind == "pipeline":
        names |= {name: declared(kind, names, 0) for name, kind in routine.outputs}
    try:
        run_block(routine.body, names)
    except Leave as leave:
        return leave.args[1], names
    results = tuple(names[name] for name, _ in routine.outputs)
    return results[0] if len(results) == 1 else results, names


def bind(target, given, names):
    targets = items_of(target)
    for each, item in zip(targets, given if len(targets) > 1 else [given], strict=True):
        if each[0] == "name":
            names[each[1]] = item
        else:
            (_, (_, name), [(_, place)]) = each
            names[name] = (*names[name][:place], item, *names[name][place + 1 :])


def run_block(statements, names):
    for statement in statements:
        run_statement(statement, names)


def run_statement(statement, names):
    match statement:
        case ("routine", name, routine):
            names[name] = routine
        case ("if", test, body, otherwise):
            run_block(body if value(test, names) else otherwise, names)
        case ("while", test, body):
            while value(test, names) and run_turn(body, names, {}):
                pass
        case ("for", span, body):
            for inside in list(steps([span], names)):
                if not run_turn(body, names, {span.variable: inside[span.variable]}):
                    break
        case ("leave", word, result):
            raise Leave(word, result and value(result, names))
        case ("call", (_, name, arguments, _)):
            _, after = call(names[name], [value(argument, names) for argument in arguments], names)
            for (parameter, kind), argument in zip(names[name].inputs, arguments, strict=True):
                if kind.is_inout:
                    names[argument[1]] = after[parameter]
        case ("assign", target, operator, source, ranges):
            assign(target, operator, source, ranges, names)
        case (_, target, kind, source):
            given = value(source, names) if source else 0
            bind(target, declared(kind, names, given) if kind and kind.shape is not None else given, names)


def run_turn(body, names, variable):
    """Returns whether the loop goes on. What the turn has named ends with it."""
    before = set(names)
    names |= variable
    try:
        run_block(body, names)
    except Leave as leave:
        if leave.args[0] == "return":
            raise
        return leave.args[0] == "continue"
    finally:
        for name in set(names) - before:
            del names[name]
    return True


def assign(target, operator, source, ranges, names):
    targets = items_of(target)
    if targets[0][0] == "name" or isinstance(names.get(targets[0][1][1]), tuple):
        return bind(target, value(("binary", operator, target, source), names), names)
    if targets[0][1][1] in names:
        return update(targets, operator, source, ranges, names)
    frozen = dict(names)
    for number, (_, (_, name), axes) in enumerate(targets):

        def at(point, number=number, axes=axes):
            result = value(source, frozen | {axis[1]: place for axis, place in zip(axes, point, strict=True)})
            return result[number] if len(targets) > 1 else result

        names[name] = Array(at, (None,) * len(axes)).stored()
    return None


def update(targets, operator, source, ranges, names):
    """The steps run for each value of the free variables when an element with those is first read."""
    frozen = dict(names)
    taken = {each.variable for each in ranges} | {name for name in names if not isinstance(names[name], Array)}
    free = [place for place in targets[0][2] if place[0] == "name" and place[1] not in taken]
    written = {name: {} for _, (_, name), _ in targets}
    started = set()

    def so_far(name):
        old, new = frozen[name], written[name]
        return Array(lambda point: new[point] if point in new else old.at(point), old.shape, old.type)

    current = {name: so_far(name) for name in written}

    def run(places):
        start = frozen | current | {variable: place for (_, variable), place in zip(free, places, strict=True)}
        for inside in steps(ranges, start):
            if not all(value(each.filter, inside) for each in ranges if each.filter):
                continue  # An earlier step of a later range has changed it.
            results = value(source, inside) if len(targets) > 1 else [value(source, inside)]
            changes = []
            for (_, (_, name), site), result in zip(targets, results, strict=True):
                point = tuple(value(subscript, inside) for subscript in site)
                changed = wrapped(OPERATORS[operator](current[name].at(point), result))
                changes.append((name, point, convert(current[name].type, changed)))
            for name, point, changed in changes:
                written[name][point] = changed

    for _, (_, name), site in targets:

        def at(point, name=name, site=site):
            if (places := tuple(point[site.index(variable)] for variable in free)) not in started:
                started.add(places)
                run(places)
            return current[name].at(point)

        names[name] = Array(at, frozen[name].shape, frozen[name].type).stored()


def run_main(source, inputs, outputs):
    names = {"true": True, "false": False, "PI": math.pi, "inf": math.inf}
    names["file"] = names
    run_block(parse(source), names)
    main = names["main"]
    given = [inputs[n] if kind.shape is None else from_numpy(inputs[n], kind.element) for n, kind in main.inputs]
    _, after = call(main, given, names)
    types = dict(main.inputs + main.outputs)
    return {name: to_numpy(after[name], types[name].element) for name in outputs}
