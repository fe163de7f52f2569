// Images to arrays and back, by way of a 2D canvas where the driver has no better way.
/** @import { Canvas, ElementType, Image, ImageOptions, Surface } from "../weft.js" */
/** @import { Driver, Entry, ImageForm, Parameter } from "./internal.js" */
import { invalidArgument, unsupported } from "./error.js";
import { CONSTANT } from "./plan.js";
import { TYPES, bytesIn, classOf, describe } from "./types.js";

/** @type {Partial<Record<ElementType, number>>} */
export const WHITE = { u8: 255, u16: 65535, f32: 1 };
const FORMS = "an image is u8, u16 or f32, and [H, W], or [H, W, C] or [C, H, W] with 1 to 4 channels";

/** @param {number | undefined} extent */
const isChannelCount = (extent) => [1, 2, 3, 4].some((count) => count === extent);

/** @type {(value: unknown) => value is Image} */
export const isImage = (value) =>
    /^(ImageData|ImageBitmap|VideoFrame|OffscreenCanvas|GPUTexture|HTML(Image|Video|Canvas)Element)$/.test(
        classOf(value),
    );

/** @type {(value: unknown) => value is GPUTexture} */
export const isTexture = (value) => classOf(value) === "GPUTexture";

/** @type {(value: unknown) => value is Blob} */
export const isBlob = (value) => /^(Blob|File)$/.test(classOf(value));

/** @type {<T>(what: string, file: Blob, use: (image: ImageBitmap) => Promise<T>) => Promise<T>} */
export async function withDecoded(what, file, use) {
    let image;
    try {
        image = await createImageBitmap(file, { premultiplyAlpha: "none" });
    } catch (error) {
        throw invalidArgument(`cannot decode ${what} as an image: ${Object(error).message}`);
    }
    return use(image).finally(() => image.close());
}

/** @type {(driver: Driver, what: string, texture: GPUTexture, form: ImageForm, isDrawnOn?: boolean) => void} */
export function checkTexture(driver, what, texture, { type, width, height, channels }, isDrawnOn) {
    const [bit, usage] = isDrawnOn ? [0x10, "RENDER_ATTACHMENT"] : [0x4, "TEXTURE_BINDING"];
    if (!driver.gpuDevice) throw invalidArgument(`${what} is on another device (webgpu) than the program (wasm)`);
    if (
        !/^(r|rgba|bgra)(8unorm|16float|32float)$/.test(texture.format) ||
        !(texture.usage & bit) ||
        `${[texture.dimension, texture.width, texture.height, texture.depthOrArrayLayers, texture.sampleCount]}` !==
            `2d,${width},${height},1,1`
    ) {
        throw invalidArgument(
            `${what} must be a plain 2D texture of ${width} x ${height} with ${usage} usage, in r, rgba or bgra and 8unorm, 16float or 32float`,
        );
    }
    if (width * height * channels * TYPES[type].bytes > driver.maxBindingBytes)
        throw unsupported(`${what} is too large for one binding`);
}

/** @type {(driver: Driver, what: string, surface: Surface, form: ImageForm) => void} */
export function checkSurface(driver, what, surface, form) {
    if (isTexture(surface)) checkTexture(driver, what, surface, form, true);
    else if (!isImage(surface) || !surface.getContext) throw invalidArgument("draw needs a canvas or a GPUTexture");
}

/** @type {(type: ElementType, height: number, width: number, channels: number, planar?: boolean) => ImageForm} */
const formOf = (type, height, width, channels, planar) => ({
    type,
    width,
    height,
    channels,
    pixelStride: planar ? 1 : channels,
    channelStride: planar ? width * height : 1,
});

/**
 * How a parameter would hold an image. A constant extent of 1 to 4 marks the channels; without one they are RGBA.
 * @type {(entry: Entry, parameter: Parameter) => ImageOptions}
 */
export function imageOptionsOf({ steps }, { type, extents }) {
    const [first, , last] = extents.map(({ value }) =>
        steps[value].op === CONSTANT ? Number(steps[value].value) : undefined,
    );
    const planar = extents.length === 3 && isChannelCount(first) && !isChannelCount(last);
    const channels = extents.length === 2 ? 1 : planar ? first : last;
    return /** @type {ImageOptions} */ ({ type, channels, planar });
}

/**
 * The array that an image becomes.
 * @param {string} what
 * @param {Image} image
 * @param {ImageOptions} options
 */
export function imageArray(what, image, { type = "u8", channels = 4, planar }) {
    if (!WHITE[type] || !isChannelCount(channels)) throw invalidArgument(`${what} cannot be an image: ${FORMS}`);
    const sizes = Object(image);
    const width = sizes.videoWidth ?? sizes.displayWidth ?? sizes.naturalWidth ?? sizes.width;
    const height = sizes.videoHeight ?? sizes.displayHeight ?? sizes.naturalHeight ?? sizes.height;
    if (!width || !height) throw invalidArgument(`${what} has no pixels: it has not loaded yet, or has been closed`);
    const shape = planar ? [channels, height, width] : channels === 1 ? [height, width] : [height, width, channels];
    return { form: formOf(type, height, width, channels, planar), shape };
}

/** @type {(array: {type: ElementType, shape: readonly number[]}, prefersPlanar?: boolean) => ImageForm} */
export function formToDraw(array, prefersPlanar) {
    const [first, middle, last = 1] = array.shape;
    const planar = isChannelCount(first) && (prefersPlanar || !isChannelCount(last));
    const form = planar ? formOf(array.type, middle, last, first, true) : formOf(array.type, first, middle, last);
    if (WHITE[array.type] && array.shape.length < 4 && isChannelCount(form.channels) && form.width && form.height) {
        return form;
    }
    throw invalidArgument(`cannot draw ${describe(array)}: ${FORMS}`);
}

/** @type {OffscreenCanvasRenderingContext2D | undefined} Kept, since a video brings many frames. */
let decoder;

/** @type {(image: Image, form: ImageForm) => Uint8ClampedArray} */
function pixelsOf(image, { width, height }) {
    if ("data" in image) {
        // Firefox has no `colorSpace`.
        if (image.data.BYTES_PER_ELEMENT === 1 && (image.colorSpace ?? "srgb") === "srgb") return image.data;
        const canvas = new OffscreenCanvas(width, height);
        canvas.getContext("2d")?.putImageData(image, 0, 0);
        image = canvas;
    }
    decoder ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true }) ?? undefined;
    if (!decoder) throw unsupported("there is no 2D canvas here");
    // This also clears it.
    Object.assign(decoder.canvas, { width, height });
    decoder.drawImage(/** @type {CanvasImageSource} */ (image), 0, 0, width, height);
    return decoder.getImageData(0, 0, width, height).data;
}

/** @param {ImageForm} form */
const isRgbaBytes = ({ type, pixelStride }) => type === "u8" && pixelStride === 4;

/** @type {(rgba: Uint8ClampedArray, form: ImageForm) => ArrayBufferView} */
function fromRgba(rgba, form) {
    if (isRgbaBytes(form)) return rgba;
    const { type, channels, pixelStride, channelStride } = form;
    const samples = /** @type {Float32Array} */ (new TYPES[type].array((rgba.length / 4) * channels));
    const white = WHITE[type] ?? 0;
    for (let channel = 0; channel < channels; channel++) {
        const isGrey = channels < 3 && channel === 0;
        const within = channels === 2 ? 3 : channel;
        for (let from = 0, to = channel * channelStride; from < rgba.length; from += 4, to += pixelStride) {
            const byte = isGrey
                ? Math.floor((299 * rgba[from] + 587 * rgba[from + 1] + 114 * rgba[from + 2] + 500) / 1000)
                : rgba[from + within];
            samples[to] = (byte * white) / 255;
        }
    }
    return samples;
}

/** @type {(bytes: ArrayBuffer, form: ImageForm) => Uint8ClampedArray<ArrayBuffer>} */
function toRgba(bytes, form) {
    if (isRgbaBytes(form)) return new Uint8ClampedArray(bytes);
    const { type, width, height, channels, pixelStride, channelStride } = form;
    const samples = /** @type {Float32Array} */ (new TYPES[type].array(bytes));
    const rgba = new Uint8ClampedArray(width * height * 4).fill(255);
    const scale = 255 / (WHITE[type] ?? 0);
    for (let within = 0; within < (channels % 2 ? 3 : 4); within++) {
        const channel = within === 3 ? channels - 1 : channels < 3 ? 0 : within;
        for (let to = within, from = channel * channelStride; to < rgba.length; to += 4, from += pixelStride) {
            rgba[to] = samples[from] * scale;
        }
    }
    return rgba;
}

/** @type {(driver: Driver, memory: unknown, image: Image, form: ImageForm) => void} */
export function writeImage(driver, memory, image, form) {
    try {
        if (!driver.writeImage?.(memory, image, form))
            driver.write(memory, bytesIn(fromRgba(pixelsOf(image, form), form)));
    } catch (error) {
        // Such as for an image from another origin.
        throw error instanceof DOMException ? invalidArgument(`cannot read the image: ${error.message}`) : error;
    }
}

/** @type {(canvas: Canvas, form: ImageForm) => void} Setting a size clears a canvas, even to the size that it has. */
export function resize(canvas, { width, height }) {
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

/** @type {(driver: Driver, source: import("./internal.js").Binding, form: ImageForm, canvas: Surface) => Promise<void>} */
export async function drawImage(driver, source, form, canvas) {
    if (driver.draw?.(source, form, canvas)) return;
    const context = /** @type {OffscreenCanvas} */ (canvas).getContext("2d");
    if (!context) throw invalidArgument("the canvas already has a context of another kind");
    const pixels = toRgba(await driver.read(source), form);
    resize(context.canvas, form);
    context.putImageData(new ImageData(pixels, form.width), 0, 0);
}
