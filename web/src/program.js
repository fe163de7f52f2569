// Takes a run from the caller's arguments to its results.
/** @import { Context } from "./context.js" */
/** @import { Entry, Parameter } from "./internal.js" */
/** @import { Call } from "./plan.js" */
/** @import { Source } from "./source.js" */
import { DeviceArray } from "./array.js";
import { WeftError, invalidArgument } from "./error.js";
import { isWritten, prepareRun } from "./execute.js";
import { imageOptionsOf, isBlob, isImage, withDecoded } from "./image.js";
import { checkFamily } from "./plan.js";
import { scalarBits } from "./scalar.js";
import { sourceOf } from "./source.js";
import { DISPOSE, Resource, bytesOf, describe } from "./types.js";

/** @type {<T extends {name: string}>(items: T[], name: string, complaint: string) => T} */
function findNamed(items, name, complaint) {
    const found = items.find((item) => item.name === name);
    if (found) return found;
    throw new WeftError("not found", `${complaint} ${items.map((item) => `'${item.name}'`).join(", ") || "none"}`);
}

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

export class Program extends Resource {
    #context;
    /** @type {Entry[] | undefined} */
    #entries;

    /**
     * @param {Context} context
     * @param {Entry[]} entries
     */
    constructor(context, entries) {
        super();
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
    async run(name, args, options) {
        const context = this.#context;
        const given = new Map(Object.entries(args ?? {}));
        for (const [key, value] of given) {
            if (!isBlob(value)) continue;
            const others = Object.fromEntries(given);
            return withDecoded(`'${key}'`, value, (image) => this.run(name, { ...others, [key]: image }, options));
        }
        /** @type {[string, DeviceArray][]} */
        const results = [];
        const destroyNew = () => results.forEach(([key, array]) => array === given.get(key) || array.destroy());
        /** @type {Generator<Promise<unknown>, void>} */
        let steps;
        /** @type {(() => void) | undefined} */
        let release;
        const step = async () => {
            options?.signal?.throwIfAborted();
            const { done, value } = steps.next();
            if (!done) release ??= context.hold();
            await value;
            return done;
        };
        try {
            let isDone = await context.call(() => {
                if (!this.#entries) throw new WeftError("destroyed", "the program has been destroyed");
                const { call, sources } = checkCall(context, this.#entries, name, given);
                const prepared = prepareRun(context, call, sources);
                call.entry.parameters.forEach((parameter, i) => {
                    if (!isWritten(parameter)) return;
                    const own = given.get(parameter.name);
                    const { planar } = imageOptionsOf(call.entry, parameter);
                    results.push([
                        parameter.name,
                        own instanceof DeviceArray
                            ? own
                            : new DeviceArray(context, sources[i], prepared.originals[i], planar),
                    ]);
                });
                steps = prepared.steps;
                return context.inTurn(step);
            });
            while (!isDone) isDone = await context.call(step);
            return Object.defineProperty(Object.fromEntries(results), DISPOSE, { value: destroyNew });
        } catch (error) {
            destroyNew();
            options?.signal?.throwIfAborted(); // A driver would pass it on as a failure of its own.
            throw error;
        } finally {
            release?.();
        }
    }

    destroy() {
        const dispatches = this.#entries?.flatMap(({ variants }) => variants.flatMap((one) => one.dispatches)) ?? [];
        this.#entries = undefined;
        this.#context.queue(() => {
            for (const buffer of dispatches.flatMap(({ buffers }) => buffers))
                if (typeof buffer !== "number") this.#context.releaseConstant(buffer);
        });
    }
}
