/** Runs Weft bundles on WebGPU, or on WebAssembly where there is no GPU. */
/// <reference lib="dom" />

declare global {
    // Empty, so that they merge with WebGPU's own declarations where a project has them.
    interface GPUDevice {}
    interface GPUBuffer {}
}

/** What `read` gives for each element type. `bool` is 0 or 1, and `f16` and `bf16` are their bits. */
export interface TypedArrays {
    bool: Uint8Array<ArrayBuffer>;
    i8: Int8Array<ArrayBuffer>;
    i16: Int16Array<ArrayBuffer>;
    i32: Int32Array<ArrayBuffer>;
    i64: BigInt64Array<ArrayBuffer>;
    u8: Uint8Array<ArrayBuffer>;
    u16: Uint16Array<ArrayBuffer>;
    u32: Uint32Array<ArrayBuffer>;
    u64: BigUint64Array<ArrayBuffer>;
    f16: Uint16Array<ArrayBuffer>;
    bf16: Uint16Array<ArrayBuffer>;
    f32: Float32Array<ArrayBuffer>;
    f64: Float64Array<ArrayBuffer>;
}

export type ElementType = keyof TypedArrays;
export type Role = "scalar" | "input" | "output" | "inout";
export type Surface = HTMLCanvasElement | OffscreenCanvas;
export type Image = ImageData | ImageBitmap | VideoFrame | HTMLImageElement | HTMLVideoElement | Surface;

/** An array in host memory. It is copied during the call, and never written. */
export interface HostArray {
    /** Any typed array. */
    data: ArrayBufferView;
    /** By default, one axis. */
    shape?: readonly number[];
    /** By default, the typed array's. Any type of the same size reads the same bits. */
    type?: ElementType;
    /** In elements, of any sign, for each axis of `shape`. By default, packed with the last axis fastest. */
    strides?: readonly number[];
    /** From the start of `data` to the first element, in bytes: a multiple of the element's size. */
    offset?: number;
}

/** An array in a buffer of your own, used in place if it is packed. It needs STORAGE, COPY_SRC and COPY_DST usage. */
export interface BufferArray {
    gpuBuffer: GPUBuffer;
    shape: readonly number[];
    /** By default, the parameter's. */
    type?: ElementType;
    /**
     * In elements, of any sign. By default, packed with the last axis fastest. Only an input may have others, and they
     * must part it into runs of whole 4-byte words, which are copied.
     */
    strides?: readonly number[];
    /** Of the first element, in bytes: a multiple of 4, and of the element's size. */
    offset?: number;
}

export type Argument = number | bigint | boolean | DeviceArray | HostArray | ArrayBufferView | BufferArray | Image;

/** The array that an image becomes. By default, `u8[H, W, 4]`. */
export interface ImageOptions {
    type?: "u8" | "u16" | "f32";
    /** Grey, grey and alpha, RGB or RGBA. Grey has the shape `[H, W]`. */
    channels?: 1 | 2 | 3 | 4;
    /** `[C, H, W]` */
    planar?: boolean;
}

/** An array that stays on its device. */
export interface DeviceArray<Type extends ElementType = ElementType> {
    readonly type: Type;
    readonly shape: readonly number[];
    /** On WebGPU, the buffer that holds it, from `offset` on. */
    readonly gpuBuffer: GPUBuffer | undefined;
    readonly offset: number;
    /** A copy of what it holds once the work so far is done. */
    read(): Promise<TypedArrays[Type]>;
    /** Shows an image of `u8`, `u16` or `f32` on a canvas, which takes the image's size. */
    draw(canvas: Surface): Promise<void>;
    /** Frees its memory now, rather than when it is collected. A buffer of your own is left alone. */
    destroy(): void;
}

export interface ParameterInfo {
    readonly name: string;
    readonly role: Role;
    readonly type: ElementType;
    /** As the signature spells them. */
    readonly extents: readonly string[];
}

export interface EntryInfo {
    readonly name: string;
    readonly version: number;
    readonly parameters: readonly ParameterInfo[];
}

export interface RunOptions {
    /** Stops a loop that data ends, between two of its turns. The outputs are then undefined. */
    signal?: AbortSignal;
}

/** A bundle on a device. */
export interface Program {
    readonly entries: readonly EntryInfo[];
    /**
     * Queues one run, and gives its outputs and inouts by name once the device has accepted it.
     * An output that is not among the arguments gets a new array of zeros.
     */
    run(
        entry: string,
        args?: Readonly<Record<string, Argument | undefined>>,
        options?: RunOptions,
    ): Promise<Record<string, DeviceArray>>;
}

export interface Device {
    readonly kind: "webgpu" | "wasm";
    /** The model, as far as the browser tells. */
    readonly name: string;
    readonly gpuDevice: GPUDevice | undefined;
    /** Validates the bytes of a `.wfb` file, and keeps a copy. `weights` are those of a file of their own. */
    load(bytes: ArrayBuffer | ArrayBufferView, options?: { weights?: ArrayBuffer | ArrayBufferView }): Promise<Program>;
    /** Copies an array or an image to the device, to be used by many runs. */
    upload(source: HostArray | ArrayBufferView, options?: Pick<ImageOptions, "planar">): Promise<DeviceArray>;
    upload(source: Image, options?: ImageOptions): Promise<DeviceArray>;
    /** Waits for all work so far. */
    finish(): Promise<void>;
    /** Frees the device and its arrays. A `GPUDevice` of your own stays open. */
    destroy(): void;
}

export interface DeviceOptions {
    /** By default, WebGPU where it has a real GPU, and otherwise wasm. */
    kind?: "webgpu" | "wasm";
    /** A device of your own, from any WebGPU binding. */
    gpuDevice?: GPUDevice;
    /** Takes each line of a kernel's `print`, on wasm. By default, `console.log`. */
    print?: (line: string) => void;
}

export function openDevice(options?: DeviceOptions): Promise<Device>;

/** The names that `weft_status_name` gives. */
export type Status =
    | "invalid argument"
    | "invalid bundle"
    | "not found"
    | "unsupported"
    | "out of memory"
    | "destroyed"
    | "device error";

/** What every failure rejects with. */
export class WeftError extends Error {
    constructor(status: Status, message: string);
    readonly status: Status;
}
