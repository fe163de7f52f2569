// Binds and records a run's dispatches, as src/bundle/wgsl_launch.h says.
/** @import { Binding, Dispatch } from "../internal.js" */
/** @import { GpuKernel } from "./kernel.js" */
import { unsupported } from "../error.js";
import { TYPES, product, roundUp } from "../types.js";
import { BINDING_ALIGNMENT, MOST_GROUPS, PIECE_BYTES, UNIFORM_USAGE } from "./gpu.js";
import { copyWords, createBuffer, fold, submit } from "./gpu.js";

/** @typedef {(bytes: number, usage?: number) => GPUBuffer} Borrow Makes a buffer for this run alone. */

/** @type {(kernel: GpuKernel, scalars: bigint[]) => number[]} */
const scalarWords = (kernel, scalars) =>
    scalars
        .flatMap((bits, i) => (TYPES[kernel.info.scalarTypes[i]].bytes > 4 ? [bits, bits >> 32n] : bits))
        .map((bits) => Number(BigInt.asUintN(32, bits)));

/** @type {(kernel: GpuKernel, grid: number[]) => number[] | undefined} Undefined if it can stay as it is. */
function foldedGrid({ label }, grid) {
    if (grid.every((count) => count <= MOST_GROUPS)) return undefined;
    if (product(grid) <= MOST_GROUPS ** 2) return fold(product(grid));
    throw unsupported(`'${label}' has ${grid.join(" x ")} groups; WebGPU's limit is ${MOST_GROUPS ** 2} in all`);
}

/**
 * Finds what to bind for each array. One that cannot be bound where it is gets a stand-in, or a part of the pool.
 * @param {GPUDevice} device
 * @param {GpuKernel} kernel
 * @param {Binding<GPUBuffer>[]} views
 * @param {Borrow} borrow
 */
function placeArrays(device, kernel, views, borrow) {
    /** @type {(bytes: number, what: string) => number} */
    const bindable = (bytes, what) => {
        const limit = device.limits.maxStorageBufferBindingSize;
        if (bytes <= limit) return bytes;
        throw unsupported(
            `'${kernel.label}' needs a binding of ${bytes} bytes for ${what}; this device's limit is ${limit}`,
        );
    };
    let poolBytes = 0;
    const parts = views.map(({ memory, offset, bytes }, i) => {
        const { elementBytes, granule } = kernel.buffers[i];
        const lead = bytes && offset % BINDING_ALIGNMENT;
        const size = bindable(bytes ? roundUp(lead + bytes, granule) : PIECE_BYTES, "an array");
        const poolOffset = poolBytes;
        if (i >= kernel.directBuffers) poolBytes += roundUp(size, PIECE_BYTES);
        return {
            original: { memory, offset: offset - lead, bytes: lead + bytes },
            skipped: lead / elementBytes,
            size,
            poolOffset,
        };
    });
    const pool = poolBytes
        ? borrow(bindable(poolBytes, "the pool of the arrays for which it has no bindings left"))
        : undefined;

    /** @type {GPUBufferBinding[]} By binding, with holes. */
    const resources = [];
    const words = parts.map(({ skipped }) => skipped);
    const standIns = parts.flatMap(({ original, size, poolOffset }, i) => {
        let standIn = { ...original };
        if (pool && i >= kernel.directBuffers) {
            standIn = { ...original, memory: pool, offset: poolOffset };
            words.push(poolOffset / 4);
        } else {
            if (!original.bytes || original.offset + size > original.memory.size) {
                standIn = { ...original, memory: borrow(size), offset: 0 };
            }
            resources[i] = { buffer: standIn.memory, offset: standIn.offset, size };
        }
        const isCopied = original.bytes && standIn.memory !== original.memory;
        return isCopied ? { original, standIn, isWritten: kernel.info.written[i] } : [];
    });
    if (pool) resources[views.length + 2] = { buffer: pool };
    return { resources, words, standIns };
}

/**
 * @param {GPUDevice} device
 * @param {GpuKernel} kernel
 * @param {Dispatch<GPUBuffer>} dispatch
 * @param {Borrow} borrow
 */
function prepareStep(device, kernel, { grid, bindings, scalars }, borrow) {
    const { resources, words, standIns } = placeArrays(device, kernel, bindings, borrow);
    const folded = foldedGrid(kernel, grid);
    const uniforms = [...scalarWords(kernel, scalars), ...words, ...grid, folded?.[0] ?? 0];
    return { ...kernel.prepare(scalars), count: bindings.length, resources, uniforms, standIns, grid: folded ?? grid };
}

/** @type {(device: GPUDevice, steps: ReturnType<typeof prepareStep>[], borrow: Borrow) => GPUBindGroup[]} */
function bindSteps(device, steps, borrow) {
    const size = steps.reduce(
        (most, { uniforms }) => Math.max(most, roundUp(4 * uniforms.length, BINDING_ALIGNMENT)),
        0,
    );
    const words = new Uint32Array((steps.length * size) / 4);
    const buffer = borrow(words.byteLength, UNIFORM_USAGE);
    const groups = steps.map(({ bindings, tables, count, resources, uniforms }, i) => {
        words.set(uniforms, (i * size) / 4);
        resources[count] = { buffer, offset: i * size, size };
        if (tables) resources[count + 1] = { buffer: tables };
        const entries = resources.flatMap((resource, binding) => ({ binding, resource }));
        return device.createBindGroup({ layout: bindings, entries });
    });
    device.queue.writeBuffer(buffer, 0, words);
    return groups;
}

/** @type {(encoder: GPUCommandEncoder, steps: ReturnType<typeof prepareStep>[], groups: GPUBindGroup[]) => void} */
function record(encoder, steps, groups) {
    /** @type {GPUComputePassEncoder | undefined} One serves every step until a copy comes between. */
    let pass;
    const outsidePass = () => {
        pass?.end();
        pass = undefined;
        return encoder;
    };
    steps.forEach(({ pipeline, standIns, grid: [x, y, z] }, i) => {
        for (const { original, standIn } of standIns) copyWords(outsidePass(), standIn, original);
        pass ??= encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, groups[i]);
        pass.dispatchWorkgroups(x, y, z ?? 1);
        for (const { original, standIn, isWritten } of standIns)
            if (isWritten) copyWords(outsidePass(), original, standIn);
    });
    outsidePass();
}

/** @type {(device: GPUDevice, kernels: GpuKernel[], dispatches: Dispatch<GPUBuffer>[]) => void} */
export function execute(device, kernels, dispatches) {
    // Deno aborts on a write of no bytes.
    if (!dispatches.length) return;
    /** @type {GPUBuffer[]} */
    const borrowed = [];
    /** @type {Borrow} */
    const borrow = (bytes, usage) => borrowed[borrowed.push(createBuffer(device, bytes, usage)) - 1];
    try {
        const steps = dispatches.map((dispatch) => prepareStep(device, kernels[dispatch.function], dispatch, borrow));
        const groups = bindSteps(device, steps, borrow);
        submit(device, (encoder) => record(encoder, steps, groups));
    } finally {
        for (const buffer of borrowed) buffer.destroy();
    }
}
