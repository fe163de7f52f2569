// The structs of weft_driver.h and src/runtime/emscripten/bridge.h, as they lie in a wasm32 program's memory.
/** @import { Binding, Code, Dispatch, Kernel } from "../src/internal.js" */
import { TYPE_NAMES } from "../src/types.js";

const DISPATCH_BYTES = 32;
const BINDING_BYTES = 24;
const RANGE_BYTES = 24;
const HANDLE_OFFSET = 16;

/** @type {<T>(count: number, make: (index: number) => T) => T[]} */
const list = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export class Heap {
    /**
     * @param {() => ArrayBuffer} memory It is replaced whenever the memory grows.
     * @param {(handle: number) => GPUBuffer} bufferOf
     */
    constructor(memory, bufferOf) {
        this.memory = memory;
        this.bufferOf = bufferOf;
    }

    /** @type {(at: number, count?: number) => Uint8Array<ArrayBuffer>} */
    bytes = (at, count) => new Uint8Array(this.memory(), at >>> 0, count);
    /** @type {(at: number, count: number) => Uint32Array} */
    words = (at, count) => new Uint32Array(this.memory(), at >>> 0, count);
    /** @type {(at: number, count: number) => BigInt64Array} */
    longs = (at, count) => new BigInt64Array(this.memory(), at >>> 0, count);

    /** @param {number} at */
    text(at) {
        const rest = this.bytes(at);
        return new TextDecoder().decode(rest.slice(0, rest.indexOf(0)));
    }

    /** @type {(at: number, capacity: number, text: string) => void} */
    setText = (at, capacity, text) => {
        const bytes = new Uint8Array(capacity);
        new TextEncoder().encodeInto(text, bytes.subarray(0, -1));
        this.bytes(at).set(bytes);
    };

    /** @param {number} at a `weft_memory` */
    allocation(at) {
        const handle = this.words(at + HANDLE_OFFSET, 1);
        return { bytes: Number(this.longs(at, 1)[0]), isWrapped: this.words(at, 3)[2] !== 0, handle };
    }

    /** @type {(at: number) => Binding<GPUBuffer>} */
    range = (at) => {
        const [handle, offset, bytes] = Array.from(this.longs(at, 3), Number);
        return { memory: this.bufferOf(handle), offset, bytes };
    };

    /** @param {number} at */
    copierRun(at) {
        const [code, uniform, uniformBytes, groups] = this.words(at + 2 * RANGE_BYTES, 4);
        const bindings = list(2, (i) => this.range(at + i * RANGE_BYTES));
        return { bindings, code: () => this.text(code), uniform: this.bytes(uniform, uniformBytes), groups };
    }

    /** @type {(at: number) => Code} */
    code = (at) => {
        const [, moduleCount, functionCount, , , , , , modules, functions] = this.words(at, 10);
        /** @type {(first: number, index: number) => number} Each record starts with its size. */
        const record = (first, index) => first + index * this.words(first, 1)[0];
        return {
            modules: list(moduleCount, (i) => {
                const [, format, bytes, count] = this.words(record(modules, i), 4);
                return { format, bytes: this.bytes(bytes, count).slice() };
            }),
            functions: list(functionCount, (i) => this.kernel(record(functions, i))),
        };
    };

    /** @type {(at: number) => Kernel} */
    kernel = (at) => {
        const [, module, name, label, codeOffset, x, y, z, bufferCount, scalarCount, ...rest] = this.words(at, 17);
        const [written, types, staticSharedBytes, arrayCount, arrays, data, dataBytes] = rest;
        return {
            name: this.text(name),
            label: this.text(label),
            module,
            codeOffset,
            group: [x, y, z],
            staticSharedBytes,
            written: Array.from(this.bytes(written, bufferCount), Boolean),
            scalarTypes: Array.from(this.bytes(types, scalarCount), (type) => TYPE_NAMES[type]),
            dynamicShared: list(arrayCount, (i) => {
                const [scalar, elementBytes] = this.words(arrays + 8 * i, 2);
                return { scalar, elementBytes };
            }),
            driverData: this.bytes(data, dataBytes).slice(),
        };
    };

    /**
     * @param {number} at a `weft_work`
     * @returns {{ loaded: number, dispatches: (kernels: Kernel[]) => Dispatch<GPUBuffer>[] }}
     */
    work(at) {
        const [, count, , , , loaded, first] = this.words(at, 7);
        return {
            loaded,
            dispatches: (kernels) => list(count, (i) => this.dispatch(first + i * DISPATCH_BYTES, kernels)),
        };
    }

    /** @type {(at: number, kernels: Kernel[]) => Dispatch<GPUBuffer>} */
    dispatch = (at, kernels) => {
        const [index, x, y, z, sharedBytes, bindings, , scalars] = this.words(at, 8);
        const { written, scalarTypes } = kernels[index];
        return {
            function: index,
            grid: [x, y, z],
            sharedBytes,
            bindings: list(written.length, (i) => this.binding(bindings + i * BINDING_BYTES)),
            scalars: [...this.longs(scalars, scalarTypes.length)],
        };
    };

    /** @type {(at: number) => Binding<GPUBuffer>} */
    binding = (at) => {
        const [offset, bytes] = Array.from(this.longs(at + 8, 2), Number);
        return { memory: this.bufferOf(this.allocation(this.words(at, 1)[0]).handle[0]), offset, bytes };
    };
}
