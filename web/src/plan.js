// Interprets plans, and holds a call to its entry's shape family, as src/runtime/core/plan.cpp does.
/** @import { Check, Entry, Step } from "./internal.js" */
import { invalidArgument } from "./error.js";
import { MAX_I32, product } from "./types.js";

export const CONSTANT = 0;
export const DIMENSION = 1;
export const SCALAR = 2;
export const STRIDE = 3;
export const COMPUTE_UNITS = 4;
export const SELECT = 20;
const REPEAT = 21;
export const REPEAT_WHILE = 22;
export const TO_FLOAT = 26;
export const TO_INTEGER = 27;

/** @param {number} op */
export const isLoop = (op) => op === REPEAT || op === REPEAT_WHILE;

/**
 * The arguments of a run, without their data. Both lists go by parameter.
 * @typedef {{entry: Entry, scalars: bigint[], shapes: (readonly number[])[]}} Call
 */

const MOST = 2n ** 63n - 1n;
const LEAST = -(2n ** 63n);

/** @param {bigint} value */
const saturate = (value) => (value > MOST ? MOST : value < LEAST ? LEAST : value);

/** @param {bigint} count */
const isShift = (count) => count >= 0n && count < 64n;

/** @type {(a: bigint, b: bigint) => bigint} */
const remainder = (a, b) => b && ((a % b) + b) % b;

/** @type {((a: bigint, b: bigint) => bigint)[]} Those between `COMPUTE_UNITS` and `SELECT`. */
const BINARY = [
    (a, b) => saturate(a + b),
    (a, b) => saturate(a - b),
    (a, b) => saturate(a * b),
    (a, b) => b && saturate((a - remainder(a, b)) / b),
    remainder,
    (a, b) => (isShift(b) ? saturate(a << b) : 0n),
    (a, b) => a >> (isShift(b) ? b : 63n),
    (a, b) => a & b,
    (a, b) => a | b,
    (a, b) => a ^ b,
    (a, b) => (a < b ? a : b),
    (a, b) => (a > b ? a : b),
    (a, b) => BigInt(a === b),
    (a, b) => BigInt(a < b),
    (a, b) => BigInt(a <= b),
];

const WORD = new Uint32Array(1);
const FLOAT = new Float32Array(WORD.buffer);
/** @param {bigint} bits */
const asFloat = (bits) => ((WORD[0] = Number(bits & 0xffffffffn)), FLOAT[0]);
/** @param {number} value */
const bitsOf = (value) => ((FLOAT[0] = value), BigInt(WORD[0]));

/** @type {((a: bigint, b: bigint) => bigint)[]} Those after `REPEAT_WHILE`. */
const ON_FLOATS = [
    (a, b) => bitsOf(asFloat(a) + asFloat(b)),
    (a, b) => bitsOf(asFloat(a) * asFloat(b)),
    (a, b) => bitsOf(asFloat(a) / asFloat(b)),
    (a) => bitsOf(Number(BigInt.asIntN(32, a))),
    (a) => BigInt(Math.min(Math.max(Math.trunc(asFloat(a)) || 0, -MAX_I32 - 1), MAX_I32)),
];

/** @type {(shape: readonly number[], axis: number) => number} */
export const strideOf = (shape, axis) => product(shape.slice(axis + 1));

/**
 * `turns` has, by their steps, the turns of the loops that are under way.
 * @type {(steps: Step[], call: Call, computeUnits: number, turns?: Record<number, bigint>) => bigint[]}
 */
export function evaluate(steps, { entry, scalars, shapes }, computeUnits, turns = {}) {
    /** @type {bigint[]} */
    const values = [];
    /** @param {Step} step */
    const valueOf = ({ op, a, b, c, value }) => {
        switch (op) {
            case CONSTANT:
                return value;
            case DIMENSION:
                return BigInt(shapes[entry.dimensions[a].parameter][entry.dimensions[a].axis]);
            case SCALAR:
                return scalars[a];
            case STRIDE:
                return saturate(BigInt(strideOf(shapes[a], b)));
            case COMPUTE_UNITS:
                return BigInt(computeUnits);
            case REPEAT:
            case REPEAT_WHILE:
                return turns[values.length] ?? 0n;
            case SELECT:
                return values[values[a] ? b : c];
            default:
                return (op < SELECT ? BINARY[op - COMPUTE_UNITS - 1] : ON_FLOATS[op - REPEAT_WHILE - 1])(
                    values[a],
                    values[b],
                );
        }
    };
    for (const step of steps) values.push(valueOf(step));
    return values;
}

/** @type {(checks: Check[], values: bigint[]) => string | undefined} The message of the first that fails. */
export function firstFailure(checks, values) {
    const failed = checks.find(({ condition }) => !values[condition]);
    return failed?.message.replace(/\{\{|\{(\d+)\}/g, (text, index) =>
        index ? `${values[failed.values[+index]] ?? text}` : "{",
    );
}

/** @param {number | bigint} value */
const isExtent = (value) => value >= 0 && value <= MAX_I32;
const OUTSIDE = `outside 0 to ${MAX_I32}`;

/** @type {(call: Call, parameter: number, values: bigint[]) => number[]} */
function settleShape({ entry, shapes }, parameter, values) {
    const { name, extents } = entry.parameters[parameter];
    return extents.map(({ value, text }, axis) => {
        const wanted = values[value];
        const place = `axis ${axis} of '${name}'`;
        if (!isExtent(wanted)) throw invalidArgument(`${place} would have extent ${text} = ${wanted}, ${OUTSIDE}`);
        const given = shapes[parameter]?.[axis] ?? Number(wanted);
        if (given === Number(wanted)) return given;

        let message = `${place} has extent ${given}, but must be ${text}`;
        const { op, a } = entry.steps[value];
        if (op !== CONSTANT || !/^\d/.test(text)) message += ` = ${wanted}`;
        if (op === DIMENSION) {
            const source = entry.dimensions[a];
            message += `, as axis ${source.axis} of '${entry.parameters[source.parameter].name}' is`;
        }
        throw invalidArgument(message);
    });
}

/**
 * Refuses a call that is not in the family, and fills in the shapes of the outputs that it lacks.
 * @param {Call} call
 */
export function checkFamily(call) {
    const { entry, shapes } = call;
    for (const { name, parameter, axis } of entry.dimensions) {
        const extent = shapes[parameter][axis];
        if (isExtent(extent)) continue;
        throw invalidArgument(
            `${name} (axis ${axis} of '${entry.parameters[parameter].name}') is ${extent}, ${OUTSIDE}`,
        );
    }
    const values = evaluate(entry.steps, call, 1);
    /** @param {Check[]} checks */
    const apply = (checks) => {
        const message = firstFailure(checks, values);
        if (message !== undefined) throw invalidArgument(message);
    };
    apply(entry.checks);
    entry.parameters.forEach((_, i) => (shapes[i] = settleShape(call, i, values)));
    apply(entry.boundsChecks);
}
