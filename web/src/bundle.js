// Turns a bundle's records into objects, refusing what src/bundle/reader.cpp refuses, in the same order and words.
/** @import { Check, Code, Entry, Kernel, Parameter, Step, Variant } from "./internal.js" */
import {
    COMPUTE_UNITS,
    DIMENSION,
    REPEAT_WHILE,
    SCALAR,
    SELECT,
    STRIDE,
    TO_FLOAT,
    TO_INTEGER,
    isLoop,
} from "./plan.js";
import * as Section from "./sections.js";
import { demand } from "./sections.js";
import { MAX_RANK, TYPE_NAMES, roundUp } from "./types.js";

const ROLES = /** @type {const} */ (["scalar", "input", "output", "inout"]);
const SCRATCH_BIT = 2 ** 31;
const CONSTANT_BIT = 2 ** 30;
const WEIGHT_ALIGNMENT = 64;
const DEEPEST_LOOPS = 16;

/** @typedef {{first: number, count: number}} Range */

/** @type {(record: Uint32Array, at: number) => Range} */
const rangeAt = (record, at) => ({ first: record[at], count: record[at + 1] });

/** @type {(low: number, high: number) => bigint} */
const wide = (low, high) => (BigInt(high) << 32n) | BigInt(low);

/** @param {number} code */
function type(code) {
    demand(code < TYPE_NAMES.length, "an element type is unknown");
    return TYPE_NAMES[code];
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes The whole of a buffer, which the result refers to.
 * @param {Uint8Array<ArrayBuffer>} [weights] Unless they follow the bundle.
 * @returns {Entry[]}
 */
export function readBundle(bytes, weights) {
    const words = new Uint32Array(bytes.buffer, 0, bytes.length >>> 2);
    const sections = Section.readSections(bytes, words);
    const [strings, blobs] = sections.slice(0, 2).map(({ offset, count }) => bytes.subarray(offset, offset + count));
    const decoder = new TextDecoder();
    // Lists that share their records could otherwise take quadratic time.
    const size = words[4];
    let budget = size;
    /** The length of the plan that is being read. */
    let values = 0;
    /** @type {Uint32Array[]} The entry's records, which its plan is held against before they are read. */
    let parameterRecords = [];
    let dimensionCount = 0;

    /** @type {(kind: number, range: Range) => void} */
    const inside = (kind, { first, count }) =>
        demand(first + count <= sections[kind].count, "a list lies outside its section");

    /** @type {(kind: number, range: Range) => Uint32Array[]} */
    const records = (kind, range) => {
        inside(kind, range);
        const { offset, stride } = sections[kind];
        return Array.from({ length: range.count }, (_, i) => words.subarray((offset + (range.first + i) * stride) / 4));
    };

    /** @param {number} count */
    const spend = (count) => demand((budget -= count) >= 0, "its lists overlap");

    /** @type {<T>(kind: number, range: Range, read: (record: Uint32Array, index: number) => T) => T[]} */
    const list = (kind, range, read) => {
        const found = records(kind, range);
        spend(range.count);
        return found.map(read);
    };

    /** @param {number} offset */
    const string = (offset) => {
        demand(offset < strings.length, "a string is missing");
        return decoder.decode(strings.subarray(offset, strings.indexOf(0, offset)));
    };

    /** @param {Range} range */
    const blob = (range) => {
        inside(Section.BLOBS, range);
        const end = range.first + range.count;
        demand(range.first % Section.ALIGNMENT === 0 && blobs[end] === 0, "a blob is misaligned or has no end");
        return blobs.subarray(range.first, end);
    };

    /** @param {number} index */
    const value = (index) => {
        demand(index < values, "a plan uses a value that it lacks");
        return index;
    };

    /** @param {Range} range */
    const valueList = (range) => list(Section.WORDS, range, ([index]) => value(index));

    /** @param {number} parameter */
    const roleOf = (parameter) => ROLES[parameterRecords[parameter]?.[1]];

    /** @type {(parameter: number, axis: number) => boolean} */
    const isAxis = (parameter, axis) => axis < parameterRecords[parameter]?.[4];

    /** @type {(range: Range, dispatchCount?: number, scratchCount?: number) => Step[]} */
    const plan = (range, dispatchCount, scratchCount = 0) => {
        const ofVariant = dispatchCount !== undefined;
        values = 0;
        let start = 0;
        const ends = [dispatchCount ?? 0];
        return list(Section.STEPS, range, ([op, a, b, c, low, high]) => {
            demand(op <= TO_INTEGER, "a plan has an unknown operation");
            const operands = op === SELECT ? 3 : isLoop(op) || op >= TO_FLOAT ? 1 : 2;
            if (op > COMPUTE_UNITS) [a, b, c].slice(0, operands).forEach(value);
            values++;
            if (isLoop(op)) {
                while (ends.length > 1 && b >= ends[0]) ends.shift();
                demand(
                    c && b >= start && b + c <= ends[0] && ends.length <= DEEPEST_LOOPS,
                    "a plan repeats dispatches that are missing or out of order",
                );
                start = b;
                ends.unshift(b + c);
            }
            const exists = {
                [DIMENSION]: a < dimensionCount,
                [SCALAR]: roleOf(a) === "scalar",
                [STRIDE]: ofVariant && isAxis(a, b),
                [COMPUTE_UNITS]: ofVariant,
                [REPEAT_WHILE]: !high && low < scratchCount,
            }[op];
            demand(exists ?? true, "a plan reads an argument that it cannot have");
            return { op, a, b, c, value: BigInt.asIntN(64, wide(low, high)) };
        });
    };

    /** @type {(range: Range) => Check[]} */
    const checks = (range) =>
        list(Section.CHECKS, range, (record) => ({
            condition: value(record[0]),
            message: string(record[1]),
            values: valueList(rangeAt(record, 2)),
        }));

    /** @type {(record: Uint32Array) => Parameter} */
    const parameter = (record) => {
        const head = { name: string(record[0]), type: type(record[2]), role: ROLES[record[1]] };
        const axes = rangeAt(record, 3);
        demand(head.role, "a parameter's role is unknown");
        demand(axes.count <= (head.role === "scalar" ? 0 : MAX_RANK), "a parameter has too many axes");
        const extents = list(Section.EXTENTS, axes, ([index, text]) => ({ value: value(index), text: string(text) }));
        return { ...head, extents };
    };

    /** @type {(record: Uint32Array) => Entry["dimensions"][0]} */
    const dimension = ([offset, parameter, axis]) => {
        const name = string(offset);
        demand(isAxis(parameter, axis) && roleOf(parameter) !== "output", "a dimension is not an axis of an input");
        return { name, parameter, axis };
    };

    /** @type {(record: Uint32Array) => Variant["layouts"][0]} */
    const layout = ([denseAxes, alignment, strideMultiple]) => {
        demand(alignment && !(alignment & (alignment - 1)) && strideMultiple, "a layout is impossible");
        return { denseAxes, alignment, strideMultiple };
    };

    /** @type {(record: Uint32Array, modules: Code["modules"]) => Kernel} */
    const kernel = (record, modules) => {
        const [name, label] = [string(record[0]), string(record[1])];
        const [, , module, codeOffset, x, y, z, staticSharedBytes] = record;
        demand(module < modules.length, "a function's module is missing");
        demand(codeOffset <= modules[module].bytes.length, "a function starts outside its module");
        demand(x && y && z, "a group is empty");
        const written = Array.from(blob(rangeAt(record, 8)), Boolean);
        const driverData = blob(rangeAt(record, 14));
        const codes = blob(rangeAt(record, 10));
        spend(codes.length);
        const scalarTypes = Array.from(codes, type);
        const pairs = list(Section.WORDS, rangeAt(record, 12), ([word]) => word);
        const dynamicShared = pairs.flatMap((scalar, i) => (i % 2 ? [] : { scalar, elementBytes: pairs[i + 1] }));
        const isCounted = pairs.length % 2 === 0 && dynamicShared.every(({ scalar }) => scalar < codes.length);
        demand(isCounted, "a shared array's length is missing");
        const group = [x, y, z];
        return {
            name,
            label,
            module,
            codeOffset,
            group,
            staticSharedBytes,
            written,
            scalarTypes,
            dynamicShared,
            driverData,
        };
    };

    /** @type {(record: Uint32Array, functions: Kernel[], scratchCount: number) => Variant["dispatches"][0]} */
    const dispatch = (record, functions, scratchCount) => {
        const called = functions[record[0]];
        const [buffers, scalars] = [rangeAt(record, 4), rangeAt(record, 6)];
        demand(called, "a dispatch's function is missing");
        demand(
            buffers.count === called.written.length && scalars.count === called.scalarTypes.length,
            "a dispatch does not give its function what it takes",
        );
        return {
            function: record[0],
            grid: Array.from(record.subarray(1, 4), value),
            scalars: valueList(scalars),
            buffers: list(Section.WORDS, buffers, ([word], i) => {
                if (word >= SCRATCH_BIT) {
                    demand(word - SCRATCH_BIT < scratchCount, "a scratch buffer is missing");
                    return parameterRecords.length + word - SCRATCH_BIT;
                }
                if (word >= CONSTANT_BIT) {
                    demand(
                        constants[word - CONSTANT_BIT] && !called.written[i],
                        "a constant is missing, or is written",
                    );
                    return constants[word - CONSTANT_BIT];
                }
                demand(roleOf(word) && roleOf(word) !== "scalar", "a dispatch's array is missing");
                demand(!called.written[i] || roleOf(word) !== "input", "a dispatch writes an input");
                return word;
            }),
        };
    };

    /** @type {(record: Uint32Array) => Variant} */
    const variant = (record) => {
        const [target, profile] = [string(record[3]), string(record[4])];
        const steps = plan(rangeAt(record, 12), rangeAt(record, 18).count, rangeAt(record, 16).count);
        demand(rangeAt(record, 10).count === parameterRecords.length, "a variant lacks a layout for each parameter");
        const layouts = list(Section.LAYOUTS, rangeAt(record, 10), layout);
        const modules = list(Section.MODULES, rangeAt(record, 6), (item) => ({
            format: item[0],
            bytes: blob(rangeAt(item, 1)),
        }));
        const functions = list(Section.FUNCTIONS, rangeAt(record, 8), (item) => kernel(item, modules));
        const guards = checks(rangeAt(record, 14));
        const scratch = valueList(rangeAt(record, 16));
        const dispatches = list(Section.DISPATCHES, rangeAt(record, 18), (item) =>
            dispatch(item, functions, scratch.length),
        );
        const needs = { features: wide(record[0], record[1]), subgroupSize: record[2] };
        return { ...needs, target, profile, steps, layouts, modules, functions, guards, scratch, dispatches };
    };

    /** @type {(record: Uint32Array) => Entry} */
    const entry = (record) => {
        const name = string(record[0]);
        parameterRecords = records(Section.PARAMETERS, rangeAt(record, 2));
        dimensionCount = rangeAt(record, 4).count;
        return {
            name,
            version: record[1],
            steps: plan(rangeAt(record, 6)),
            parameters: list(Section.PARAMETERS, rangeAt(record, 2), parameter),
            dimensions: list(Section.DIMENSIONS, rangeAt(record, 4), dimension),
            checks: checks(rangeAt(record, 8)),
            boundsChecks: checks(rangeAt(record, 10)),
            variants: list(Section.VARIANTS, rangeAt(record, 12), variant),
        };
    };

    demand(!strings.at(-1), "its last string has no end");
    /** @type {<T>(kind: number, read: (record: Uint32Array) => T) => T[]} */
    const all = (kind, read) => list(kind, { first: 0, count: sections[kind].count }, read);
    const [wanted] = all(Section.WEIGHTS, (record) => {
        const [file, length] = [string(record[2]), Number(wide(record[0], record[1]))];
        demand(length >= WEIGHT_ALIGNMENT, "its weights are too short");
        return { file, length, start: new Uint8Array(bytes.buffer, record.byteOffset + 16, WEIGHT_ALIGNMENT) };
    });
    if (bytes.length > size) weights = bytes.subarray(roundUp(size, WEIGHT_ALIGNMENT));
    const constants = all(Section.CONSTANTS, (record) => {
        const [offset, length] = [0, 2].map((at) => Number(wide(record[at], record[at + 1])));
        const isInside = offset % WEIGHT_ALIGNMENT === 0 && offset < wanted?.length && length <= wanted.length - offset;
        demand(isInside, "a constant lies outside the weights");
        return /** @type {Uint8Array<ArrayBuffer>} */ (weights?.subarray(offset, offset + length) ?? bytes);
    });
    const entries = all(Section.ENTRIES, entry);
    demand(wanted || bytes.length === size, "it is longer than its header says");
    if (!wanted) return entries;
    const given = weights;
    demand(given, `it needs its weights, '${wanted.file}'`, wanted.file);
    const isOwn = given.length === wanted.length && wanted.start.every((byte, i) => given[i] === byte);
    demand(isOwn, "its weights are cut short, or are not its own");
    return entries;
}
