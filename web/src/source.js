// Brings what a caller gives for an array to one form.
/** @import { BufferArray, ElementType, HostArray, Image, ImageOptions } from "../weft.js" */
/** @import { Context } from "./context.js" */
/** @import { Binding } from "./internal.js" */
/** @import { Runs } from "./strides.js" */
import { checkFields, invalidArgument, unsupported } from "./error.js";
import { checkSurface, checkTexture, imageArray, isImage, isTexture, writeImage } from "./image.js";
import { packed, runsOf } from "./strides.js";
import { MAX_RANK, TYPES, TYPE_NAMES, bytesIn, bytesOf, classOf, describe } from "./types.js";
import { ARRAY_USAGE, submit } from "./webgpu/gpu.js";

const LAYOUT_FIELDS = ["shape", "type", "strides", "offset"];

/**
 * An array that has been checked, but not yet copied. `place` makes a temporary unless it `isBorrowed`.
 * @typedef {object} Source
 * @property {ElementType} type
 * @property {readonly number[]} shape
 * @property {() => Binding} place
 * @property {boolean} [isBorrowed]
 * @property {(result: Binding) => void} [writeBack] Queues the copy of a result to where the caller wants it.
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
    const name = classOf(data).replace("Clamped", "");
    if (name === "Float16Array") return "f16";
    return [wanted, ...TYPE_NAMES.slice(1)].find((type) => type && TYPES[type].array.name === name);
}

/** @type {(what: string, offset: number, step: number) => void} */
function checkOffset(what, offset, step) {
    if (!Number.isInteger(offset) || offset % step !== 0)
        throw invalidArgument(`the offset of ${what}, ${offset}, is no multiple of ${step}`);
}

/** @type {(what: string, array: Parameters<typeof describe>[0], runs: Runs, available: number, unit?: string) => void} */
function checkSpan(what, array, { begin, end }, available, unit = "") {
    if (begin >= 0 && end <= available) return;
    throw invalidArgument(
        `${what} as ${describe(array)} spans bytes ${begin}..${end}, but its buffer has ${available}${unit}`,
    );
}

/** @type {(context: Context, what: string, array: HostArray, wanted?: ElementType) => Source} */
function hostSource(context, what, given, wanted) {
    checkFields(what, given, ["data", ...LAYOUT_FIELDS]);
    const { data, shape, type, strides, offset = 0 } = given;
    const array = checked(what, type ?? typeOfData(data, wanted), shape ?? []);
    const isPart = strides || given.offset !== undefined;
    if (!shape && isPart) throw invalidArgument(`${what} needs a shape beside its strides or offset`);
    if (!shape) array.shape = [Math.floor(data.byteLength / TYPES[array.type].bytes)];
    const bytes = bytesOf(array);
    if (!isPart && data.byteLength !== bytes) {
        throw invalidArgument(`${data.byteLength} bytes were given for ${what}, but ${describe(array)} has ${bytes}`);
    }
    checkOffset(what, offset, TYPES[array.type].bytes);
    const runs = runsOf(what, array, strides, offset);
    checkSpan(what, array, runs, data.byteLength);
    const place = () => {
        const binding = context.temporary(bytes);
        if (bytes) context.driver.write(binding.memory, packed(bytesIn(data), runs, bytes));
        return binding;
    };
    return { ...array, place };
}

/** @type {(context: Context, what: string, array: BufferArray, wanted: ElementType, isWritten?: boolean) => Source} */
function bufferSource(context, what, given, wanted, isWritten) {
    checkFields(what, given, ["gpuBuffer", ...LAYOUT_FIELDS]);
    const { gpuBuffer, shape, type, strides, offset = 0 } = given;
    const { gpuDevice } = context.driver;
    const array = checked(what, type ?? wanted, shape);
    const bytes = bytesOf(array);
    if (!gpuDevice) throw invalidArgument(`${what} is on another device (webgpu) than the program (wasm)`);
    if ((gpuBuffer.usage & ARRAY_USAGE) !== ARRAY_USAGE) {
        throw invalidArgument(`${what} must be in a GPUBuffer with STORAGE, COPY_SRC and COPY_DST usage`);
    }
    checkOffset(what, offset, Math.max(TYPES[array.type].bytes, 4));
    const runs = runsOf(what, array, strides, offset);
    checkSpan(what, array, runs, gpuBuffer.size - (gpuBuffer.size % 4), " in whole words");
    if (!runs.steps.length) return { ...array, place: () => ({ memory: gpuBuffer, offset, bytes }), isBorrowed: true };

    // A result is packed, and WebGPU copies only whole words.
    if (isWritten) throw unsupported(`${what} is written, so its strides in a GPUBuffer must be packed`);
    if ([runs.bytes, ...runs.steps].some((size) => size % 4))
        throw unsupported(`the strides of ${what} in a GPUBuffer must part it into runs of whole 4-byte words`);
    const place = () => {
        const binding = context.temporary(bytes);
        const copy = /** @type {GPUBuffer} */ (binding.memory);
        context.queue(() =>
            submit(gpuDevice, (encoder) =>
                runs.forEach((from, to) => encoder.copyBufferToBuffer(gpuBuffer, from, copy, to, runs.bytes)),
            ),
        );
        return binding;
    };
    return { ...array, place };
}

/** @type {(context: Context, what: string, image: Image, options: ImageOptions, isWritten?: boolean) => Source} */
function imageSource(context, what, image, options, isWritten) {
    const { driver } = context;
    const { form, shape } = imageArray(what, image, options);
    const array = { type: form.type, shape };
    const place = () => {
        const binding = context.temporary(bytesOf(array));
        const write = () => writeImage(driver, binding.memory, image, form);
        // An earlier run may have yet to write a texture.
        if (isTexture(image)) context.queue(write);
        else write();
        return binding;
    };
    if (!isTexture(image)) return { ...array, place };
    checkTexture(driver, what, image, form);
    if (!isWritten) return { ...array, place };
    checkSurface(driver, what, image, form);
    return { ...array, place, writeBack: (result) => driver.draw?.(result, form, image) };
}

/**
 * @param {Context} context
 * @param {string} what Names it in messages.
 * @param {unknown} given
 * @param {() => ImageOptions} imageOptions
 * @param {ElementType} [wanted]
 * @param {boolean} [isWritten]
 * @returns {Source}
 */
export function sourceOf(context, what, given, imageOptions, wanted, isWritten) {
    if (isImage(given)) return imageSource(context, what, given, imageOptions(), isWritten);
    const array = ArrayBuffer.isView(given) ? { data: given } : Object(given);
    if (ArrayBuffer.isView(array.data)) return hostSource(context, what, array, wanted);
    if (array.gpuBuffer && wanted) return bufferSource(context, what, array, wanted, isWritten);
    const others = wanted ? "{ gpuBuffer, shape }, an array of this device, " : "";
    throw invalidArgument(`${what} must be { data, shape } with a typed array, ${others}or an image`);
}
