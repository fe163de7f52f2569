// What the module's files share: a bundle as `readBundle` gives it, and what the core asks of a driver.
import type { ElementType, Image, Role, Surface } from "../weft.js";

export interface Step {
    op: number;
    a: number;
    b: number;
    c: number;
    value: bigint;
}

/** `condition` and `values` index the plan, as do an extent's `value`, scratch sizes, grids and scalars. */
export interface Check {
    condition: number;
    message: string;
    values: number[];
}

export interface Parameter {
    name: string;
    role: Role;
    type: ElementType;
    extents: { value: number; text: string }[];
}

export interface Entry {
    name: string;
    version: number;
    parameters: Parameter[];
    dimensions: { name: string; parameter: number; axis: number }[];
    steps: Step[];
    checks: Check[];
    boundsChecks: Check[];
    variants: Variant[];
}

export interface Code {
    /** `format` has the values of weft.h. */
    modules: { format: number; bytes: Uint8Array<ArrayBuffer> }[];
    functions: Kernel[];
}

export interface Variant extends Code {
    target: string;
    profile: string;
    features: bigint;
    subgroupSize: number;
    layouts: { denseAxes: number; alignment: number; strideMultiple: number }[];
    steps: Step[];
    guards: Check[];
    scratch: number[];
    /** A buffer is a parameter's number or, counting on from those, a scratch buffer's; or a constant's bytes. */
    dispatches: {
        function: number;
        grid: number[];
        buffers: (number | Uint8Array<ArrayBuffer>)[];
        scalars: number[];
    }[];
    /** What the driver made of it, or why it could not. */
    loaded?: unknown;
    refusal?: string;
}

export interface Kernel {
    name: string;
    label: string;
    module: number;
    codeOffset: number;
    group: number[];
    staticSharedBytes: number;
    written: boolean[];
    scalarTypes: ElementType[];
    dynamicShared: { scalar: number; elementBytes: number }[];
    driverData: Uint8Array<ArrayBuffer>;
}

/** Some bytes of a driver's allocation. */
export interface Binding<Memory = unknown> {
    memory: Memory;
    offset: number;
    bytes: number;
}

export interface Dispatch<Memory = unknown> {
    function: number;
    /** No axis is 0. */
    grid: number[];
    sharedBytes: number;
    bindings: Binding<Memory>[];
    /** Signed, with each value in the low bytes. */
    scalars: bigint[];
}

/** How an array holds an image. Strides count elements. */
export interface ImageForm {
    type: ElementType;
    width: number;
    height: number;
    channels: number;
    pixelStride: number;
    channelStride: number;
}

/**
 * One kind of device. Each call takes effect, or is queued, before it returns, so work is done in the order of the
 * calls. The core has checked every argument and limit, and makes no call after `destroy`. Failures are `WeftError`s.
 */
export interface Driver<Memory = unknown, Loaded = unknown> {
    /** Also the target whose variants it runs. */
    kind: "webgpu" | "wasm";
    name: string;
    /** Bits of `weft_features`. */
    features: bigint;
    computeUnits: number;
    /** 0: the code's own choice. */
    subgroupSize: number;
    /** These four may be `Infinity`. */
    maxGroupThreads: number;
    maxSharedBytes: number;
    maxBindingBytes: number;
    maxBufferBytes: number;

    /** Zeros, aligned for any layout. `bytes` may be 0. */
    allocate(bytes: number): Memory;
    /** Work that is already queued may still use it. */
    free(memory: Memory): void;
    /** Fills the start of a new allocation. */
    write(memory: Memory, bytes: Uint8Array<ArrayBuffer>): void;
    /** A copy that the caller owns, of exactly those bytes as they are at the call. */
    read(source: Binding<Memory>): Promise<ArrayBuffer>;
    /** Between different allocations. Both have the same size. */
    copy(destination: Binding<Memory>, source: Binding<Memory>): void;
    /** Called while a bundle is loaded, for each variant of this kind whose features the driver has. */
    load(code: Code): Loaded | Promise<Loaded>;
    execute(loaded: Loaded, dispatches: Dispatch<Memory>[]): void;
    destroy(): void;
    /** Calls `work` at once, and settles when the device has accepted or refused what that asked of it. */
    watch<T>(work: () => T): Promise<Awaited<T>>;
    finish(): Promise<unknown>;

    /** On wasm: its workers, or 0 if it works on the calling thread. */
    threads?: number;
    // The rest is for WebGPU.
    gpuDevice?: GPUDevice;
    /** These give false where the core must go through host memory instead. */
    writeImage?(memory: Memory, image: Image, form: ImageForm): boolean;
    draw?(source: Binding<Memory>, form: ImageForm, surface: Surface): boolean;
}
