// Element types, and the arithmetic of sizes.
/** @import { ElementType } from "../weft.js" */

/**
 * @template {{BYTES_PER_ELEMENT: number}} Constructor
 * @param {Constructor} array
 */
const heldIn = (array) => ({ array, bytes: array.BYTES_PER_ELEMENT });

/** In the order of their numbers in a bundle. */
export const TYPES = {
    bool: heldIn(Uint8Array),
    i8: heldIn(Int8Array),
    i16: heldIn(Int16Array),
    i32: heldIn(Int32Array),
    i64: heldIn(BigInt64Array),
    u8: heldIn(Uint8Array),
    u16: heldIn(Uint16Array),
    u32: heldIn(Uint32Array),
    u64: heldIn(BigUint64Array),
    f16: heldIn(Uint16Array),
    bf16: heldIn(Uint16Array),
    f32: heldIn(Float32Array),
    f64: heldIn(Float64Array),
};

export const TYPE_NAMES = /** @type {ElementType[]} */ (Object.keys(TYPES));

export const MAX_RANK = 8;
export const MAX_I32 = 2 ** 31 - 1;

/** @type {(value: number, step: number) => number} */
export const roundUp = (value, step) => Math.ceil(value / step) * step;

/** @param {readonly number[]} factors */
export const product = (factors) => factors.reduce((all, factor) => all * factor, 1);

/** @param {{type: ElementType, shape: readonly number[]}} array */
export const bytesOf = ({ type, shape }) => product(shape) * TYPES[type].bytes;

/** @type {(array: {type: string, shape: readonly (number | string)[]}) => string} */
export const describe = ({ type, shape }) => `${type}[${shape.join(", ")}]`;

/** @param {ArrayBufferView} view */
export const bytesIn = (view) =>
    new Uint8Array(/** @type {ArrayBuffer} */ (view.buffer), view.byteOffset, view.byteLength);

/** @type {(value: unknown) => string} A name, since a worker lacks some classes and another realm has its own. */
export const classOf = (value) => Object(value)[Symbol.toStringTag];

// The types take it that every engine has the symbol. Compilers that translate `using` fall back on the same one.
/** @type {typeof Symbol.dispose} */
export const DISPOSE = Symbol.dispose ?? Symbol.for("Symbol.dispose");

/** What `using` can destroy. */
export class Resource {
    destroy() {}

    [DISPOSE]() {
        this.destroy();
    }
}
