// Where the elements of a strided array lie.
/** @import { ElementType } from "../weft.js" */
import { invalidArgument } from "./error.js";
import { TYPES, bytesOf, product } from "./types.js";

/**
 * An array as contiguous runs of equal length, in the order of its elements. All numbers count bytes.
 * @typedef {object} Runs
 * @property {number} begin The lowest byte of any run.
 * @property {number} end
 * @property {number} bytes Of each run.
 * @property {number[]} steps Between runs, along each axis that parts them. With none the array is packed.
 * @property {(visit: (from: number, to: number) => void) => void} forEach Gives each run's start, and its packed one.
 */

/**
 * @param {string} what Names it in messages.
 * @param {{type: ElementType, shape: number[]}} array
 * @param {readonly number[] | undefined} strides In elements. By default, packed.
 * @param {number} offset Of the first element, in bytes.
 * @returns {Runs}
 */
export function runsOf(what, array, strides, offset) {
    const { type, shape } = array;
    strides ??= shape.map((_, axis) => product(shape.slice(axis + 1)));
    if (!Array.isArray(strides) || strides.length !== shape.length || !strides.every(Number.isSafeInteger))
        throw invalidArgument(`the strides of ${what} must be a whole number for each of its ${shape.length} axes`);
    let bytes = bytesOf(array) && TYPES[type].bytes;
    const axes = shape
        .map((extent, axis) => ({ extent, step: strides[axis] * bytes }))
        .filter(({ extent }) => bytes && extent > 1);
    while (axes.at(-1)?.step === bytes) bytes *= axes.pop()?.extent ?? 1;

    /** @param {typeof Math.min} side */
    const reach = (side) => axes.reduce((at, { extent, step }) => at + side((extent - 1) * step, 0), offset);
    return {
        begin: reach(Math.min),
        end: reach(Math.max) + bytes,
        bytes,
        steps: axes.map(({ step }) => step),
        forEach(visit) {
            let count = 0;
            /** @type {(axis: number, from: number) => void} */
            const walk = (axis, from) => {
                if (axis === axes.length) return visit(from, bytes * count++);
                for (let i = 0; i < axes[axis].extent; i++) walk(axis + 1, from + i * axes[axis].step);
            };
            walk(0, offset);
        },
    };
}

/** @type {(source: Uint8Array<ArrayBuffer>, runs: Runs, bytes: number) => Uint8Array<ArrayBuffer>} */
export function packed(source, runs, bytes) {
    if (!runs.steps.length) return source.subarray(runs.begin, runs.end);
    const copy = new Uint8Array(bytes);
    // A view of each run costs more than the bytes of a short one.
    runs.forEach((from, to) => {
        if (runs.bytes > 64) copy.set(source.subarray(from, from + runs.bytes), to);
        else for (let i = 0; i < runs.bytes; i++) copy[to + i] = source[from + i];
    });
    return copy;
}
