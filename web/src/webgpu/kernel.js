// A WGSL function and its pipelines. src/bundle/wgsl_launch.h is the convention.
/** @import { Code, Kernel } from "../internal.js" */
import { nameOf } from "../choose.js";
import { WeftError, unsupported } from "../error.js";
import { PIECE_BYTES, createBuffer } from "./gpu.js";

const FORMAT_WGSL = 5;
const COMPUTE_STAGE = 0x4;
const HEAD_WORDS = 3;

/** The built-in function is an extension of WGSL. A module's own function may take its name. */
const PACKED_DOT = `
fn dot4I8Packed(a: u32, b: u32) -> i32 {
  let up = vec4u(24, 16, 8, 0);
  return dot(bitcast<vec4i>(vec4(a) << up) >> vec4(24u), bitcast<vec4i>(vec4(b) << up) >> vec4(24u));
}`;

/** @param {Uint8Array} bytes */
function textOf(bytes) {
    const text = new TextDecoder().decode(bytes);
    const hasPackedDot = globalThis.navigator?.gpu?.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product");
    return hasPackedDot || !text.includes("dot4I8Packed") || /fn\s+dot4I8Packed/.test(text) ? text : text + PACKED_DOT;
}

export class GpuKernel {
    #device;
    #source;
    #tableWords;
    /** @type {{module: GPUShaderModule, bindings: GPUBindGroupLayout, tables?: GPUBuffer} | undefined} */
    #shader;
    /** @type {{sizes: string, pipeline: GPUComputePipeline} | undefined} */
    #latest;

    /**
     * @param {GPUDevice} device
     * @param {Code} code
     * @param {Kernel} kernel
     */
    constructor(device, code, kernel) {
        const count = kernel.written.length;
        const words = new Uint32Array(kernel.driverData.slice().buffer, 0, kernel.driverData.length >>> 2);
        const [pooledModule, directBuffers, tableBytes] = words;
        const tableStart = HEAD_WORDS + 2 * count;
        this.label = nameOf(kernel);
        this.info = kernel;
        this.buffers = kernel.written.map((_, i) => ({
            elementBytes: words[HEAD_WORDS + 2 * i],
            granule: words[HEAD_WORDS + 2 * i + 1],
        }));
        const isWhole =
            tableStart + tableBytes / 4 <= words.length && words.subarray(HEAD_WORDS, tableStart).every(Boolean);
        if (!isWhole || pooledModule >= code.modules.length || directBuffers > count) {
            throw new WeftError("invalid bundle", `'${this.label}' has no WGSL launch record`);
        }
        const isPooled =
            directBuffers < count && count + (tableBytes ? 1 : 0) > device.limits.maxStorageBuffersPerShaderStage;
        this.directBuffers = isPooled ? directBuffers : count;
        this.#device = device;
        this.#source = code.modules[isPooled ? pooledModule : kernel.module];
        this.#tableWords = words.subarray(tableStart, tableStart + tableBytes / 4);
        if (this.#source.format !== FORMAT_WGSL) throw unsupported(`'${this.label}' is not WGSL`);
    }

    /**
     * Compiles it when it is first used, and again when the sizes of its shared arrays change.
     * @param {bigint[]} scalars
     */
    prepare(scalars) {
        const device = this.#device;
        const { module, bindings, tables } = (this.#shader ??= this.#createShader());
        const pieces = this.info.dynamicShared.map(({ scalar, elementBytes }) =>
            Math.max(Math.ceil((Number(scalars[scalar]) * elementBytes) / PIECE_BYTES), 1),
        );
        const sizes = pieces.join();
        if (this.#latest?.sizes !== sizes) {
            const layout = device.createPipelineLayout({ bindGroupLayouts: [bindings] });
            const compute = { module, entryPoint: this.info.name, constants: { ...pieces } };
            this.#latest = { sizes, pipeline: device.createComputePipeline({ label: this.label, layout, compute }) };
        }
        return { pipeline: this.#latest.pipeline, bindings, tables };
    }

    #createShader() {
        const device = this.#device;
        const { written } = this.info;
        const count = written.length;
        /** @type {string[]} By binding, with holes. */
        const types = written.slice(0, this.directBuffers).map((is) => (is ? "storage" : "read-only-storage"));
        types[count] = "uniform";
        let tables;
        if (this.#tableWords.length) {
            types[count + 1] = "read-only-storage";
            tables = createBuffer(device, this.#tableWords.byteLength);
            device.queue.writeBuffer(tables, 0, this.#tableWords);
        }
        if (this.directBuffers < count) types[count + 2] = "storage";
        const entries = types.flatMap((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } }));
        return {
            module: device.createShaderModule({ label: this.label, code: textOf(this.#source.bytes) }),
            bindings: device.createBindGroupLayout({ entries }),
            tables,
        };
    }
}
