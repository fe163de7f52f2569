// Turns a JavaScript value into the bits that a plan holds.
/** @import { Parameter } from "./internal.js" */
import { invalidArgument } from "./error.js";
import { TYPES } from "./types.js";

/** @type {Record<string, [exponentBits: number, fractionBits: number]>} */
const NARROW_FLOATS = { f16: [5, 10], bf16: [8, 7], f32: [8, 23] };

/** @param {number} value */
const bitsOfDouble = (value) => new BigInt64Array(Float64Array.of(value).buffer)[0];

/** @type {(value: number, exponentBits: number, fractionBits: number) => number} The nearest, with ties to even. */
function narrow(value, exponentBits, fractionBits) {
    const unit = 2 ** fractionBits;
    const infinity = (2 ** exponentBits - 1) * unit;
    if (Number.isNaN(value)) return infinity + unit / 2;
    const least = 2 - 2 ** (exponentBits - 1);
    const exponent = Math.max(Number(bitsOfDouble(Math.abs(value)) >> 52n) - 1023, least);
    // The sum has no room for a fraction. The leading digit then carries into the exponent field.
    const digits = Math.abs(value) / 2 ** (exponent - fractionBits) + 2 ** 52 - 2 ** 52;
    const sign = bitsOfDouble(value) < 0n ? infinity + unit : 0;
    return sign + Math.min((exponent - least) * unit + digits, infinity);
}

/** @type {(value: number | bigint | boolean, parameter: Parameter) => bigint} */
export function scalarBits(value, { name, type }) {
    if (type === "f64") return bitsOfDouble(Number(value));
    if (type in NARROW_FLOATS) return BigInt(narrow(Number(value), ...NARROW_FLOATS[type]));
    if (typeof value === "number" && !Number.isInteger(value)) {
        throw invalidArgument(`'${name}' must be ${type}, but f64 was given`);
    }
    const integer = BigInt(value);
    const bits = type === "bool" ? 1 : 8 * TYPES[type].bytes;
    if (integer !== (type[0] === "i" ? BigInt.asIntN : BigInt.asUintN)(bits, integer)) {
        throw invalidArgument(`'${name}' must be ${type}, which cannot hold ${integer}`);
    }
    return BigInt.asIntN(64, integer);
}
