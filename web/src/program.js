// Takes a run from the caller's arguments to the driver's dispatches.
/** @import { Context } from "./context.js" */
/** @import { Binding, Dispatch, Entry, Parameter, Variant } from "./internal.js" */
/** @import { Call } from "./plan.js" */
/** @import { Source } from "./source.js" */
import { DeviceArray } from "./array.js";
import { chooseVariant } from "./choose.js";
import { WeftError, invalidArgument } from "./error.js";
import { imageOptionsOf, isImage } from "./image.js";
import { checkFamily } from "./plan.js";
import { scalarBits } from "./scalar.js";
import { sourceOf } from "./source.js";
import { bytesOf, describe } from "./types.js";

/** @type {<T extends {name: string}>(items: T[], name: string, complaint: string) => T} */
function findNamed(items, name, complaint) {
    const found = items.find((item) => item.name === name);
    if (found) return found;
    throw new WeftError("not found", `${complaint} ${items.map((item) => `'${item.name}'`).join(", ") || "none"}`);
}

/** @param {Parameter} parameter */
const isWritten = ({ role }) => role === "output" || role === "inout";

/** @param {unknown} value */
const isScalar = (value) => typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";

/** @type {(context: Context, entry: Entry, parameter: Parameter, given: unknown) => Source} */
function arrayArgument(context, entry, parameter, given) {
    const { name, role, type, extents } = parameter;
    const what = `'${name}'`;
    if (isScalar(given)) throw invalidArgument(`${what} must be an array, but a scalar was given`);
    if (role === "scalar" && typeof given !== "object") {
        throw invalidArgument(`${what} must be ${type}, but a ${typeof given} was given`);
    }
    const source =
        given instanceof DeviceArray
            ? DeviceArray.asSource(given, context, what)
            : sourceOf(context, what, given, () => imageOptionsOf(entry, parameter), type, isWritten(parameter));
    // Grey has two axes unless the parameter asks for three.
    if (isImage(given) && source.shape.length < extents.length) source.shape = [...source.shape, 1];
    if (role !== "scalar" && source.type === type && source.shape.length === extents.length) return source;
    const wanted = role === "scalar" ? type : describe({ type, shape: extents.map(({ text }) => text) });
    throw invalidArgument(`${what} must be ${wanted}, but ${describe(source)} was given`);
}

/**
 * Checks each argument, and then all of them together. Nothing is allocated yet.
 * @param {Context} context
 * @param {Entry} entry
 * @param {Map<string, unknown>} args
 */
function checkArguments(context, entry, args) {
    for (const name of args.keys()) {
        findNamed(entry.parameters, name, `'${entry.name}' has no parameter '${name}'; it has`);
    }
    /** @type {Call} */
    const call = { entry, scalars: [], shapes: [] };
    /** @type {Source[]} With holes for the scalars. */
    const sources = [];
    entry.parameters.forEach((parameter, i) => {
        const given = args.get(parameter.name);
        if (given === undefined || given === null) {
            if (parameter.role !== "output") throw invalidArgument(`'${parameter.name}' has not been given`);
        } else if (parameter.role === "scalar" && isScalar(given)) {
            call.scalars[i] = scalarBits(given, parameter);
        } else {
            sources[i] = arrayArgument(context, entry, parameter, given);
            call.shapes[i] = sources[i].shape;
        }
    });
    checkFamily(call);
    entry.parameters.forEach(({ role, type }, i) => {
        const array = { type, shape: call.shapes[i] };
        if (role === "output") sources[i] ??= { ...array, place: () => context.temporary(bytesOf(array)) };
    });
    return { call, sources };
}

/**
 * Of two arguments in one buffer, an input goes through a copy; of two written ones, the later, so that it is
 * written last.
 * @type {(parameters: Parameter[], bindings: Binding[]) => boolean[]}
 */
function findOverlaps(parameters, bindings) {
    const overlaps = parameters.map(() => false);
    bindings.forEach((second, later) =>
        bindings.forEach((first, earlier) => {
            if (earlier >= later || first.memory !== second.memory) return;
            if (isWritten(parameters[earlier])) overlaps[later] = true;
            else if (isWritten(parameters[later])) overlaps[earlier] = true;
        }),
    );
    return overlaps;
}

/** How long a loop may keep the page from its other work. */
const LONGEST_SILENCE_MS = 20;

/**
 * Gives each array argument's memory, and queues the work. Where a loop must wait for data, that is left to `finish`.
 * @type {(context: Context, call: Call, sources: Source[]) =>
 *     {originals: Binding[], finish?: (signal?: AbortSignal) => Promise<void>}}
 */
function execute(context, call, sources) {
    const { driver } = context;
    const { parameters } = call.entry;
    const offsets = sources.map((source) => (source.isBorrowed ? source.place().offset : 0));
    /** @type {(variant: Variant, parameter: number) => boolean} */
    const isAligned = (variant, i) => offsets[i] % variant.layouts[i].alignment === 0;
    const work = chooseVariant(driver, call, (variant) => offsets.every((_, i) => isAligned(variant, i)));

    const originals = sources.map((source) => source.place());
    const overlaps = findOverlaps(parameters, originals);
    const bindings = originals.map((original, i) => {
        if (!overlaps[i] && isAligned(work.variant, i)) return original;
        const staged = context.temporary(original.bytes);
        driver.copy(staged, original);
        return staged;
    });
    // Other runs may come between the turns of one that waits.
    work.scratch.forEach(
        (bytes, i) =>
            (bindings[parameters.length + i] = work.waits ? context.temporary(bytes) : context.scratch(i, bytes)),
    );
    /** @param {(Omit<Dispatch, "bindings"> & Pick<Variant["dispatches"][0], "buffers">)[]} dispatches */
    const submit = (dispatches) =>
        driver.execute(
            work.variant.loaded,
            dispatches.map((dispatch) => ({
                ...dispatch,
                bindings: dispatch.buffers.map((i) => (typeof i === "number" ? bindings[i] : context.constant(i))),
            })),
        );
    const copyBack = () =>
        originals.forEach((original, i) => {
            if (bindings[i] !== original && isWritten(parameters[i])) driver.copy(original, bindings[i]);
        });
    if (!work.waits) {
        for (const { dispatches } of work.batches) submit(dispatches);
        copyBack();
        return { originals };
    }
    /** @param {AbortSignal} [signal] */
    const finish = async (signal) => {
        let lastPause = performance.now();
        for (const { dispatches, question } of work.batches) {
            signal?.throwIfAborted();
            await context.call(() => submit(dispatches));
            if (!question) continue;
            const flag = { ...bindings[parameters.length + question.scratch], bytes: 4 };
            question.goesOn = new Int32Array(await context.call(() => driver.read(flag)))[0] !== 0;
            if (performance.now() - lastPause < LONGEST_SILENCE_MS) continue;
            await new Promise((resume) => setTimeout(resume));
            lastPause = performance.now();
        }
        await context.call(copyBack);
    };
    return { originals, finish };
}

/**
 * A generic's name stands for the instance that takes the arguments. An image fits several, and gets the most axes.
 * @type {(context: Context, entries: Entry[], name: string, args: Map<string, unknown>) => ReturnType<typeof checkArguments>}
 */
function checkCall(context, entries, name, args) {
    const axes = (/** @type {Entry} */ entry) => entry.parameters.flatMap(({ extents }) => extents).length;
    const instances = entries.filter((entry) => entry.name.startsWith(`${name}<`) && entry.name.endsWith(">"));
    const refusals = [];
    for (const entry of instances.sort((a, b) => axes(b) - axes(a))) {
        try {
            return checkArguments(context, entry, args);
        } catch (error) {
            refusals.push(`${entry.name}: ${Object(error).message}`);
        }
    }
    if (refusals.length) throw invalidArgument(refusals.join("; "));
    return checkArguments(context, findNamed(entries, name, `there is no entry '${name}'; the bundle has`), args);
}

export class Program {
    #context;
    #entries;

    /**
     * @param {Context} context
     * @param {Entry[]} entries
     */
    constructor(context, entries) {
        this.#context = context;
        this.#entries = entries;
        this.entries = entries.map(({ name, version, parameters }) => ({
            name,
            version,
            parameters: parameters.map((one) => ({ ...one, extents: one.extents.map(({ text }) => text) })),
        }));
    }

    /**
     * @param {string} name
     * @param {Readonly<Record<string, unknown>>} [args]
     * @param {{signal?: AbortSignal}} [options]
     * @returns {Promise<Record<string, DeviceArray>>}
     */
    run(name, args, options) {
        const context = this.#context;
        return context
            .call(() => {
                const given = new Map(Object.entries(args ?? {}));
                const { call, sources } = checkCall(context, this.#entries, name, given);
                const { entry } = call;
                const { originals: bindings, finish } = execute(context, call, sources);
                const results = entry.parameters.flatMap((parameter, i) => {
                    if (!isWritten(parameter)) return [];
                    const own = given.get(parameter.name);
                    const { planar } = imageOptionsOf(entry, parameter);
                    const array =
                        own instanceof DeviceArray ? own : new DeviceArray(context, sources[i], bindings[i], planar);
                    return [[parameter.name, array]];
                });
                const arrays = Object.fromEntries(results);
                if (!finish) return arrays;
                const release = context.holdTemporaries();
                return finish(options?.signal)
                    .finally(release)
                    .then(() => arrays);
            })
            .catch((error) => {
                options?.signal?.throwIfAborted(); // A driver would pass it on as a failure of its own.
                throw error;
            });
    }
}
