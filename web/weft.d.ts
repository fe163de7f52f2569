/** Runs Weft bundles on WebGPU, or on WebAssembly where there is no GPU. */
/// <reference lib="dom" />
/// <reference lib="esnext.disposable" />

declare global {
    // These merge with WebGPU's own declarations where a project has them.
    interface GPUDevice {}
    interface GPUBuffer {}
    interface GPUTexture {
        readonly depthOrArrayLayers: number;
    }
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
export type Canvas = HTMLCanvasElement | OffscreenCanvas;
export type Surface = Canvas | GPUTexture;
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

export type Argument =
    | number
    | bigint
    | boolean
    | DeviceArray
    | HostArray
    | ArrayBufferView
    | BufferArray
    | Image
    | Blob;

/** The array that an image becomes. By default, `u8[H, W, 4]`. */
export interface ImageOptions {
    type?: "u8" | "u16" | "f32";
    /** Grey, grey and alpha, RGB or RGBA. Grey has the shape `[H, W]`. */
    channels?: 1 | 2 | 3 | 4;
    /** `[C, H, W]` */
    planar?: boolean;
}

/** An array that stays on its device. */
export interface DeviceArray<Type extends ElementType = ElementType> extends Disposable {
    readonly type: Type;
    readonly shape: readonly number[];
    /** On WebGPU, the buffer that holds it, from `offset` on. */
    readonly gpuBuffer: GPUBuffer | undefined;
    readonly offset: number;
    /** A copy of what it holds once the work so far is done. */
    read(): Promise<TypedArrays[Type]>;
    /** Shows an image of `u8`, `u16` or `f32` on a canvas, which takes the image's size, or on a texture of it. */
    draw(surface: Surface): Promise<void>;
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
    /** Stops a loop between two of its turns. The outputs are then undefined. */
    signal?: AbortSignal;
}

/** The parameters of each entry, as `weft build --header x.d.ts` declares them. */
export type Signatures = Record<string, Signature>;
export type Signature = Record<string, { role: Role; type: ElementType }>;

type Bits<Type extends ElementType> =
    | TypedArrays[Type][typeof Symbol.toStringTag]
    | (Type extends "u8" | "bool" ? "Uint8ClampedArray" : Type extends "f16" ? "Float16Array" : never);
type Data<Type extends ElementType> = ArrayBufferView & { readonly [Symbol.toStringTag]: Bits<Type> };

/** The element type that a typed array has by default. */
type Plain = Exclude<ElementType, "bool" | "f16" | "bf16">;
type TypeOf<Source> = Source extends { [Symbol.toStringTag]: "Float16Array" }
    ? "f16"
    : Source extends { [Symbol.toStringTag]: Bits<Plain> }
      ? { [Type in Plain]: Source extends Data<Type> ? Type : never }[Plain]
      : ElementType;

/** What an array parameter of one type takes. */
export type ArrayArgument<Type extends ElementType> =
    | DeviceArray<Type>
    | Data<Type>
    | (HostArray & ({ data: Data<Type>; type?: undefined } | { type: Type }))
    | (BufferArray & { type?: Type })
    | (Type extends "u8" | "u16" | "f32" ? Image | Blob : never);

type ArgumentFor<P extends Signature[string]> = P["role"] extends "scalar"
    ? number | bigint | (P["type"] extends "bool" ? boolean : never)
    : ArrayArgument<P["type"]>;

/** The arguments of one entry, or of any instance of a generic. */
export type Arguments<S extends Signature> = string extends keyof S
    ? Readonly<Record<string, Argument | undefined>>
    : S extends unknown
      ? { [Name in keyof S as S[Name]["role"] extends "output" ? never : Name]: ArgumentFor<S[Name]> } & {
            [Name in keyof S as S[Name]["role"] extends "output" ? Name : never]?: ArgumentFor<S[Name]> | undefined;
        }
      : never;

/** Its outputs and inouts. */
export type Results<S extends Signature> = string extends keyof S
    ? Record<string, DeviceArray>
    : { [Name in keyof S as S[Name]["role"] extends "output" | "inout" ? Name : never]: DeviceArray<S[Name]["type"]> };

/** A bundle on a device. */
export interface Program<Entries extends Signatures = Signatures> extends Disposable {
    readonly entries: readonly EntryInfo[];
    /**
     * Queues one run, and gives its outputs and inouts by name once the device has accepted it.
     * An output that is not among the arguments gets a new array of zeros. Disposing of the result destroys the new ones.
     */
    run<Name extends keyof Entries & string>(
        entry: Name,
        ...rest: {} extends Arguments<Entries[Name]>
            ? [args?: Arguments<Entries[Name]>, options?: RunOptions]
            : [args: Arguments<Entries[Name]>, options?: RunOptions]
    ): Promise<Results<Entries[Name]> & Disposable>;
    /** Frees its weights now, rather than when it is collected. */
    destroy(): void;
}

/** A file: its address, the answer to a `fetch` of it, or its bytes. */
export type FileSource = string | URL | Request | Response | Blob | ArrayBuffer | ArrayBufferView;

export interface Device extends Disposable {
    readonly kind: "webgpu" | "wasm";
    /** The model, as far as the browser tells. */
    readonly name: string;
    /** On wasm, how many workers share a run. With 0, runs block the calling thread. */
    readonly threads: number | undefined;
    readonly gpuDevice: GPUDevice | undefined;
    /**
     * Validates a `.wfb` file, and keeps a copy. `weights` are those of a file of their own, which by default is fetched
     * from beside the bundle.
     */
    load<Entries extends Signatures = Signatures>(
        bundle: FileSource | Promise<FileSource>,
        options?: { weights?: FileSource },
    ): Promise<Program<Entries>>;
    /** Copies an array or an image to the device, to be used by many runs. */
    upload<Type extends ElementType>(
        source: HostArray & { type: Type },
        options?: Pick<ImageOptions, "planar">,
    ): Promise<DeviceArray<Type>>;
    upload<Source extends ArrayBufferView>(
        source: Source | (HostArray & { data: Source; type?: undefined }),
        options?: Pick<ImageOptions, "planar">,
    ): Promise<DeviceArray<TypeOf<Source>>>;
    upload(source: HostArray | ArrayBufferView, options?: Pick<ImageOptions, "planar">): Promise<DeviceArray>;
    upload<Type extends "u8" | "u16" | "f32" = "u8">(
        source: Image | Blob,
        options?: ImageOptions & { type?: Type },
    ): Promise<DeviceArray<Type>>;
    /** Waits for all work so far. */
    finish(): Promise<void>;
    /** Frees the device and its arrays. A `GPUDevice` of your own stays open. */
    destroy(): void;
}

export interface DeviceOptions {
    /** The default, `best`, is WebGPU where it has a real GPU, and otherwise wasm. */
    kind?: "best" | "webgpu" | "wasm";
    /** The most workers on wasm. By default, one for each core. With 0, runs block the calling thread. */
    threads?: number;
    /** A device of your own, from any WebGPU binding. */
    gpuDevice?: GPUDevice;
    /** Takes each line of a kernel's `print`, on wasm. By default, `console.log`. */
    print?: (line: string) => void;
}

export function openDevice(options?: DeviceOptions | DeviceOptions["kind"]): Promise<Device>;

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
