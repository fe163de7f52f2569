// The lines of a kernel's `print`.
import { TYPE_NAMES } from "../types.js";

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

/** @type {(format: Uint8Array, types: Uint8Array, values: Uint8Array) => string} */
export function lineOf(format, types, values) {
    const view = new DataView(values.buffer);
    let i = 0;
    return new TextDecoder().decode(format).replaceAll("{}", () => spell(view, 8 * i, TYPE_NAMES[types[i++]]));
}
