// Brings what a caller gives for an array to one form.
/** @import { BufferArray, ElementType, HostArray, Image, ImageOptions } from "../weft.js" */
/** @import { Context } from "./context.js" */
/** @import { Binding } from "./internal.js" */
import { invalidArgument } from "./error.js";
import { imageArray, isImage, writeImage } from "./image.js";
import { MAX_RANK, TYPES, TYPE_NAMES, bytesIn, bytesOf, describe } from "./types.js";
import { ARRAY_USAGE } from "./webgpu/gpu.js";

/**
 * An array that has been checked, but not yet copied. `place` makes a temporary unless it `isBorrowed`.
 * @typedef {object} Source
 * @property {ElementType} type
 * @property {readonly number[]} shape
 * @property {() => Binding} place
 * @property {boolean} [isBorrowed]
 */

/** @type {(what: string, type: unknown, shape: unknown) => {type: ElementType, shape: number[]}} */
function checked(what, type, shape) {
    const known = TYPE_NAMES.find((name) => name === type);
    if (!known) throw invalidArgument(`the type of ${what} must be one of ${TYPE_NAMES.join(", ")}`);
    if (!Array.isArray(shape) || shape.length > MAX_RANK || !shape.every((n) => Number.isSafeInteger(n) && n >= 0)) {
        throw invalidArgument(`the shape of ${what} must be up to ${MAX_RANK} whole numbers, none negative`);
    }
    return { type: known, shape: [...shape] };
}

/**
 * Goes by the name of its class, which a typed array from another realm has too.
 * @param {ArrayBufferView} data
 * @param {ElementType} [wanted] Preferred if `read` would give it in the same class.
 */
function typeOfData(data, wanted) {
    const name = Reflect.get(data, Symbol.toStringTag).replace("Clamped", "");
    if (name === "Float16Array") return "f16";
    return [wanted, ...TYPE_NAMES.slice(1)].find((type) => type && TYPES[type].array.name === name);
}

/** @type {(context: Context, what: string, array: HostArray, wanted?: ElementType) => Source} */
function hostSource(context, what, { data, shape, type }, wanted) {
    const array = checked(what, type ?? typeOfData(data, wanted), shape ?? []);
    if (!shape) array.shape = [Math.floor(data.byteLength / TYPES[array.type].bytes)];
    const bytes = bytesOf(array);
    if (data.byteLength !== bytes) {
        throw invalidArgument(`${data.byteLength} bytes were given for ${what}, but ${describe(array)} has ${bytes}`);
    }
    const place = () => {
        const binding = context.temporary(bytes);
        if (bytes) context.driver.write(binding.memory, bytesIn(data));
        return binding;
    };
    return { ...array, place };
}

/** @type {(context: Context, what: string, array: BufferArray, wanted?: ElementType) => Source} */
function bufferSource({ driver }, what, { gpuBuffer, shape, type, offset = 0 }, wanted) {
    const array = checked(what, type ?? wanted, shape);
    const bytes = bytesOf(array);
    if (!driver.gpuDevice) throw invalidArgument(`${what} is on another device (webgpu) than the program (wasm)`);
    if ((gpuBuffer.usage & ARRAY_USAGE) !== ARRAY_USAGE) {
        throw invalidArgument(`${what} must be in a GPUBuffer with STORAGE, COPY_SRC and COPY_DST usage`);
    }
    const step = Math.max(TYPES[array.type].bytes, 4);
    if (offset % step !== 0) throw invalidArgument(`the offset of ${what}, ${offset}, is no multiple of ${step}`);
    const usable = gpuBuffer.size - (gpuBuffer.size % 4);
    if (offset < 0 || offset + bytes > usable) {
        const span = `${describe(array)} spans bytes ${offset}..${offset + bytes}`;
        throw invalidArgument(`${what} as ${span}, but its buffer has ${usable} in whole words`);
    }
    return { ...array, place: () => ({ memory: gpuBuffer, offset, bytes }), isBorrowed: true };
}

/** @type {(context: Context, what: string, image: Image, options: ImageOptions) => Source} */
function imageSource(context, what, image, options) {
    const { form, shape } = imageArray(what, image, options);
    const array = { type: form.type, shape };
    const place = () => {
        const binding = context.temporary(bytesOf(array));
        writeImage(context.driver, binding.memory, image, form);
        return binding;
    };
    return { ...array, place };
}

/**
 * @param {Context} context
 * @param {string} what Names it in messages.
 * @param {unknown} given
 * @param {() => ImageOptions} imageOptions
 * @param {ElementType} [wanted]
 * @returns {Source}
 */
export function sourceOf(context, what, given, imageOptions, wanted) {
    if (isImage(given)) return imageSource(context, what, given, imageOptions());
    const array = ArrayBuffer.isView(given) ? { data: given } : Object(given);
    if (ArrayBuffer.isView(array.data)) return hostSource(context, what, array, wanted);
    if (array.gpuBuffer && wanted) return bufferSource(context, what, array, wanted);
    const others = wanted ? "{ gpuBuffer, shape }, an array of this device, " : "";
    throw invalidArgument(`${what} must be { data, shape } with a typed array, ${others}or an image`);
}
