// The wasm device: one linear memory, which every module imports. docs/bundle.md has the calling convention.
import { WeftError } from "./error.js";
import { TYPE_NAMES, roundUp } from "./types.js";

const PAGE_BYTES = 65536;
const ALIGNMENT = 64;
/** The stack takes the bottom of the memory, and grows down. */
const STACK_BYTES = 16 * PAGE_BYTES;
const MOST_BYTES = 2 ** 32 - 2 * STACK_BYTES;
const LAUNCH_BYTES = 32;

/** @typedef {{ start: number, end: number }} Block */
/** @typedef {(launch: number, x: number, y: number, z: number, shared: number) => void} Group */

/**
 * As the native runtime spells it: the fewest digits that read back as the same value.
 * @param {number} value
 * @param {(value: number) => number} round to the value's type
 */
function spellFloat(value, round) {
    const size = Math.abs(value);
    if (!isFinite(size)) return size ? (value < 0 ? "-inf" : "inf") : "nan";
    let digits = 1;
    while (round(+size.toPrecision(digits)) !== size) ++digits;
    const shortest = Number.isInteger(size) && size < 1e16 ? size : +size.toPrecision(digits);
    const isPlain = !size || (shortest >= 1e-4 && shortest < 10 ** Math.max(digits, 16));
    return (1 / value < 0 ? "-" : "") + (isPlain ? shortest : shortest.toExponential().replace(/([+-])(.)$/, "$10$2"));
}

/**
 * @param {DataView} view
 * @param {number} at a 64-bit slot, in which an integer is extended as its type says
 * @param {string} type
 */
function spell(view, at, type) {
    const bits = view.getUint32(at, true);
    if (type === "bool") return String(bits !== 0);
    if (type[0] === "i") return String(view.getBigInt64(at, true));
    if (type[0] === "u") return String(view.getBigUint64(at, true));
    if (type === "f64") return spellFloat(view.getFloat64(at, true), Number);
    const isFinite = (bits & 0x7c00) !== 0x7c00;
    if (type === "bf16") view.setUint32(at, bits << 16, true);
    if (type === "f16")
        view.setUint32(at, ((bits >> 15) << 31) | ((bits & 0x7fff) << 13) | (isFinite ? 0 : 255 << 23), true);
    return spellFloat(view.getFloat32(at, true) * (type === "f16" ? 2 ** 112 : 1), Math.fround);
}

/**
 * @param {{ print: (line: string) => void }} options
 * @returns {import("./internal.js").Driver<Block, Group[]>}
 */
export function openWasm({ print }) {
    let memory = new WebAssembly.Memory({ initial: STACK_BYTES / PAGE_BYTES });
    const stack = new WebAssembly.Global({ value: "i32", mutable: true });
    /** What is free, in order. The last one reaches past the memory's end. */
    const gaps = [{ start: STACK_BYTES, end: Infinity }];
    const heap = () => new Uint8Array(memory.buffer);

    /** @param {number} bytes */
    function reserve(bytes) {
        const size = roundUp(bytes + 1, ALIGNMENT);
        const gap = /** @type {Block} */ (gaps.find(({ start, end }) => end - start >= size));
        const block = { start: gap.start, end: gap.start + size };
        const lacking = block.end - memory.buffer.byteLength;
        try {
            if (lacking > 0) memory.grow(Math.ceil(lacking / PAGE_BYTES));
        } catch {
            throw new WeftError("out of memory", `out of memory: cannot allocate ${bytes} bytes`);
        }
        gap.start = block.end;
        return block;
    }

    /** @param {Block} block */
    function free({ start, end }) {
        const next = gaps.findIndex((gap) => gap.start >= end);
        if (gaps[next].start === end) end = gaps.splice(next, 1)[0].end;
        if (gaps[next - 1]?.end === start) gaps[next - 1].end = end;
        else gaps.splice(next, 0, { start, end });
    }

    const constants = new FinalizationRegistry(free);

    /** @type {(context: number, format: number, count: number, types: number, values: number) => void} */
    function printLine(_context, format, _count, types, values) {
        const bytes = heap();
        const text = new TextDecoder().decode(bytes.subarray(format >>> 0, bytes.indexOf(0, format >>> 0)));
        const view = new DataView(memory.buffer);
        let i = 0;
        print(text.replaceAll("{}", () => spell(view, values + 8 * i, TYPE_NAMES[bytes[(types >>> 0) + i++]])));
    }

    /**
     * @param {Group} group
     * @param {import("./internal.js").Dispatch<Block>} dispatch
     */
    function run(group, { grid, bindings, scalars, sharedBytes }) {
        // The launch, its two tables, and the group's memory with a readable line on either side.
        const tableBytes = roundUp(LAUNCH_BYTES + 8 * scalars.length + 4 * bindings.length, ALIGNMENT);
        const block = reserve(tableBytes + sharedBytes + ALIGNMENT);
        const launch = block.start;
        const scalarTable = launch + LAUNCH_BYTES;
        const bufferTable = scalarTable + 8 * scalars.length;
        new Uint32Array(memory.buffer, launch).set([bufferTable, scalarTable, 0, 0, ...grid]);
        new BigInt64Array(memory.buffer, scalarTable).set(scalars);
        new Uint32Array(memory.buffer, bufferTable).set(bindings.map(addressOf));
        stack.value = STACK_BYTES;
        try {
            for (let z = 0; z < grid[2]; ++z) {
                for (let y = 0; y < grid[1]; ++y) {
                    for (let x = 0; x < grid[0]; ++x) group(launch, x, y, z, launch + tableBytes);
                }
            }
        } catch (error) {
            throw error instanceof WebAssembly.RuntimeError ? new WeftError("device error", error.message) : error;
        } finally {
            free(block);
        }
    }

    /** @param {import("./internal.js").Binding<Block>} binding */
    const addressOf = (binding) => binding.memory.start + binding.offset;
    /** @param {import("./internal.js").Binding<Block>} binding */
    const bytesOf = (binding) => new Uint8Array(memory.buffer, addressOf(binding), binding.bytes);

    return {
        kind: "wasm",
        name: "WebAssembly",
        features: 0n,
        computeUnits: 1,
        subgroupSize: 0,
        maxGroupThreads: Infinity,
        maxSharedBytes: Infinity,
        maxBindingBytes: Infinity,
        maxBufferBytes: MOST_BYTES,
        allocate(bytes) {
            const fresh = memory.buffer.byteLength; // New pages are zeros already.
            const block = reserve(bytes);
            heap().fill(0, block.start, Math.min(block.end, fresh));
            return block;
        },
        free,
        write: (block, bytes) => heap().set(bytes, block.start),
        read: (source) => bytesOf(source).slice().buffer,
        copy: (destination, source) => bytesOf(destination).set(bytesOf(source)),
        async load({ modules, functions }) {
            if (modules.length === 0) return [];
            const { bytes } = modules[0];
            const block = reserve(bytes.length);
            const env = { memory, __memory_base: block.start, __stack_pointer: stack, print: printLine };
            const { instance } = await WebAssembly.instantiate(bytes, { env }).catch((error) => {
                free(block);
                throw new WeftError("unsupported", error.message);
            });
            const groups = functions.map(({ name }) => /** @type {Group} */ (instance.exports[name]));
            constants.register(groups, block);
            return groups;
        },
        execute(groups, dispatches) {
            for (const dispatch of dispatches) run(groups[dispatch.function], dispatch);
        },
        destroy() {
            memory = new WebAssembly.Memory({ initial: 0 });
        },
    };
}
