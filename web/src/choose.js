// Picks the best variant that fits the device and the call, or says which need each one failed, as
// src/runtime/core/choose.cpp does.
/** @import { Driver, Entry, Kernel, Variant } from "./internal.js" */
/** @import { Call } from "./plan.js" */
import { WeftError, unsupported } from "./error.js";
import { REPEAT_WHILE, evaluate, firstFailure, isLoop, strideOf } from "./plan.js";
import { MAX_I32, bytesOf, product, roundUp } from "./types.js";

/** By bit. */
const FEATURES = [
    "f16",
    "f64",
    "i64",
    "narrow-storage",
    "float-atomic-add",
    "subgroups",
    "strict-float",
    "buffer-addresses",
    "cooperative-matrices",
    "large-groups",
    "full-subgroups",
];
const SHARED_ALIGNMENT = 64;

/** Why a variant does not fit. */
class Misfit extends WeftError {
    /** @param {string} reason */
    constructor(reason) {
        super("unsupported", reason);
    }
}

/** @type {(needed: number | bigint, limit: number, name: string, unit: string) => number} */
function within(needed, limit, name, unit) {
    if (needed > limit) throw new Misfit(`'${name}' needs ${needed} ${unit}, and the device's limit is ${limit}`);
    return Math.max(Number(needed), 0);
}

/** @param {Kernel} kernel */
export const nameOf = (kernel) => kernel.label || kernel.name;

/** @type {(driver: Driver, variant: Variant) => boolean} */
export const mayRun = (driver, variant) => variant.target === driver.kind && !(variant.features & ~driver.features);

/** @type {(driver: Driver, kernel: Kernel, bytes: number) => number} */
const sharedWithin = (driver, kernel, bytes) =>
    within(bytes, Math.min(driver.maxSharedBytes, MAX_I32), nameOf(kernel), "bytes of shared memory");

/** @type {(driver: Driver, variant: Variant) => void} */
function checkDevice(driver, { features, subgroupSize, functions, refusal }) {
    if (refusal) throw new Misfit(refusal);
    const missing = [...(features & ~driver.features).toString(2)]
        .reverse()
        .flatMap((digit, bit) => (+digit ? (FEATURES[bit] ?? "a feature of a later runtime") : []));
    if (missing.length) throw new Misfit(`the device lacks ${missing.join(", ")}`);
    if (subgroupSize && driver.subgroupSize && subgroupSize !== driver.subgroupSize) {
        throw new Misfit(`it needs subgroups of ${subgroupSize}, and the device's are of ${driver.subgroupSize}`);
    }
    for (const kernel of functions) {
        within(product(kernel.group), driver.maxGroupThreads, nameOf(kernel), "threads in a group");
        sharedWithin(driver, kernel, kernel.staticSharedBytes);
    }
}

/** @type {(driver: Driver, variant: Variant, call: Call) => void} */
function checkArrays(driver, variant, { entry, shapes }) {
    entry.parameters.forEach(({ name, type }, i) => {
        const shape = shapes[i];
        const bytes = bytesOf({ type, shape });
        const { denseAxes, alignment, strideMultiple } = variant.layouts[i];
        const isOffBeat = shape.some(
            (extent, axis) => extent > 1 && axis < shape.length - denseAxes && strideOf(shape, axis) % strideMultiple,
        );
        if (bytes && isOffBeat) {
            throw new Misfit(
                `'${name}' must be aligned to ${alignment} bytes, with strides that are multiples of ${strideMultiple}`,
            );
        }
        within(bytes, driver.maxBindingBytes, name, "bytes in one binding");
    });
}

/**
 * Ends a turn of a loop, which stops if `goesOn` is cleared. With a `gate`, it is time to ask whether the first word
 * of that scratch buffer is still set.
 * @typedef {{goesOn: boolean, gate?: number}} TurnEnd
 */

/**
 * Yields the dispatches that have any groups, with the plan's loops followed, and the end of each turn.
 * @param {Driver} driver
 * @param {Variant} variant
 * @param {Call} call
 * @param {Record<number, bigint>} turns Of the loops around.
 * @param {number} around The step of the innermost of those, or -1.
 * @returns {Generator<ReturnType<typeof fit> | TurnEnd>}
 */
function* sequence(driver, variant, call, turns = {}, around = -1) {
    const { steps, dispatches } = variant;
    const values = evaluate(steps, call, driver.computeUnits, turns);
    let done = steps[around]?.b ?? 0;
    const end = around < 0 ? dispatches.length : done + steps[around].c;
    /** @param {number} last */
    const upTo = (last) =>
        dispatches
            .slice(done, last)
            .filter(({ grid }) => grid.every((count) => values[count] > 0n))
            .map((dispatch) => fit(driver, variant, dispatch, values));
    for (const [i, { op, a, b, c, value }] of steps.entries()) {
        if (i <= around || !isLoop(op) || b < done || b >= end) continue;
        yield* upTo(b);
        done = b + c;
        for (let turn = 0n; turn < values[a]; ) {
            yield* sequence(driver, variant, call, { ...turns, [i]: turn++ }, i);
            const isDue = op === REPEAT_WHILE && (!(turn % 32n) || (turn > 3n && !(turn & (turn - 1n))));
            const turnEnd = { goesOn: true, gate: isDue ? Number(value) : undefined };
            yield turnEnd;
            if (!turnEnd.goesOn) break;
        }
    }
    yield* upTo(end);
}

/**
 * @param {Driver} driver
 * @param {Variant} variant
 * @param {Variant["dispatches"][0]} dispatch
 * @param {bigint[]} values
 */
function fit(driver, variant, dispatch, values) {
    const kernel = variant.functions[dispatch.function];
    const grid = dispatch.grid.map((count) => within(values[count], MAX_I32, nameOf(kernel), "groups on one axis"));
    const scalars = dispatch.scalars.map((scalar) => values[scalar]);
    const shared = kernel.dynamicShared.reduce(
        (bytes, { scalar, elementBytes }) =>
            bytes + roundUp(Math.max(Number(scalars[scalar]), 0) * elementBytes, SHARED_ALIGNMENT),
        roundUp(kernel.staticSharedBytes, SHARED_ALIGNMENT),
    );
    return { ...dispatch, grid, scalars, sharedBytes: sharedWithin(driver, kernel, shared) };
}

/**
 * The sizes of the scratch buffers, and the dispatches. Those of each loop's first turn are known to fit the device.
 * Later turns are made and checked as the run reaches them, since there may be billions.
 * @param {Driver} driver
 * @param {Variant} variant
 * @param {Call} call
 */
function planWork(driver, variant, call) {
    const values = evaluate(variant.steps, call, driver.computeUnits);
    const failure = firstFailure(variant.guards, values);
    if (failure !== undefined) throw new Misfit(failure);
    const scratch = variant.scratch.map((size) =>
        within(values[size], driver.maxBindingBytes, "scratch", "bytes in one binding"),
    );
    const firstTurns = [];
    let hasLoops = false;
    for (const item of sequence(driver, variant, call)) {
        if ("goesOn" in item) [hasLoops, item.goesOn] = [true, false];
        else firstTurns.push(item);
    }
    return { variant, scratch, items: hasLoops ? sequence(driver, variant, call) : firstTurns };
}

/** @type {(driver: Driver, entry: Entry) => void} */
function checkTarget(driver, { name, variants }) {
    const targets = [...new Set(variants.map(({ target }) => target))];
    if (targets.includes(driver.kind)) return;
    const others = targets.length ? `, only for ${targets.join(", ")}` : "";
    throw unsupported(`'${name}' was not built for the target ${driver.kind}${others}`);
}

/**
 * @param {Driver} driver
 * @param {Call} call Which `checkFamily` has completed.
 * @param {(variant: Variant) => boolean} needsNoCopy Variants that pass this are tried before the others.
 */
export function chooseVariant(driver, call, needsNoCopy) {
    const { name, variants } = call.entry;
    checkTarget(driver, call.entry);
    const own = variants.filter(({ target }) => target === driver.kind);
    /** @type {string[]} */
    const reasons = [];
    for (const variant of new Set([...own.filter(needsNoCopy), ...own])) {
        try {
            checkDevice(driver, variant);
            checkArrays(driver, variant, call);
            return planWork(driver, variant, call);
        } catch (misfit) {
            if (!(misfit instanceof Misfit)) throw misfit;
            const number = variants.indexOf(variant);
            reasons[number] = `\n  variant ${number} (${variant.profile}): ${misfit.message}`;
        }
    }
    throw unsupported(`no variant of '${name}' fits this call on ${driver.name}:${reasons.join("")}`);
}
