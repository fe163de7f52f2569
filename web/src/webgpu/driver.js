// The WebGPU driver: its device, errors and memory.
/** @import { Binding, Driver } from "../internal.js" */
import { WeftError } from "../error.js";
import { execute } from "./dispatch.js";
import { READBACK_USAGE, copyWords, createBuffer, submit } from "./gpu.js";
import { imageCalls } from "./images.js";
import { GpuKernel } from "./kernel.js";

/** The bits of `weft_features` that WebGPU's features give. */
const FEATURES = { "shader-f16": 1n << 0n, subgroups: 1n << 5n };
const LARGE_GROUPS = 1n << 9n;
/** A ballot has a bit for each lane. */
const MOST_SUBGROUP_LANES = 64;
/** WebGPU does not say. The plan uses it only to decide how finely to split work. */
const COMPUTE_UNITS = 32;
const MAP_READ = 0x1;

/** @type {(device: GPUDevice, source: Binding<GPUBuffer>) => Promise<ArrayBuffer>} */
async function read(device, source) {
    const memory = createBuffer(device, source.bytes, READBACK_USAGE);
    try {
        submit(device, (encoder) => copyWords(encoder, { ...source, memory, offset: 0 }, source));
        await memory.mapAsync(MAP_READ);
        return memory.getMappedRange().slice(0, source.bytes);
    } finally {
        memory.destroy();
    }
}

/** @type {(device: GPUDevice, memory: GPUBuffer, bytes: Uint8Array) => void} WebGPU writes only whole words. */
function write({ queue }, memory, bytes) {
    const whole = bytes.length - (bytes.length % 4);
    if (whole) queue.writeBuffer(memory, 0, bytes.subarray(0, whole));
    if (whole < bytes.length)
        queue.writeBuffer(
            memory,
            whole,
            Uint8Array.from({ length: 4 }, (_, i) => bytes[whole + i]),
        );
}

/** @type {(device: GPUDevice) => Driver["watch"]} */
function watcher(device) {
    let isLost = false;
    device.lost.then(() => (isLost = true));
    const checkAlive = () => {
        if (isLost) throw new WeftError("device error", "the WebGPU device was lost");
    };

    /**
     * @template T
     * @param {() => T} work
     * @returns {Promise<Awaited<T>>}
     */
    return async function watch(work) {
        checkAlive();
        device.pushErrorScope("validation");
        device.pushErrorScope("internal");
        device.pushErrorScope("out-of-memory");
        const result = (async () => work())();
        const scopes = [device.popErrorScope(), device.popErrorScope(), device.popErrorScope()];
        const [outcome] = await Promise.allSettled([result, ...scopes]);
        if (outcome.status === "rejected" && outcome.reason instanceof WeftError) throw outcome.reason;
        checkAlive();
        const [noMemory, ...others] = await Promise.all(scopes.map((scope) => scope.catch((error) => error)));
        // The first failure is the cause of the later ones.
        const error = noMemory ?? others.find(Boolean) ?? (outcome.status === "rejected" && outcome.reason);
        if (error) throw new WeftError(noMemory ? "out of memory" : "device error", `WebGPU: ${error.message}`);
        return await result;
    };
}

/**
 * @param {GPUDevice} device
 * @param {boolean} [isOwn] Whether `destroy` closes it.
 * @returns {Required<Omit<Driver<GPUBuffer, GpuKernel[]>, "threads">>}
 */
export function webGpuDriver(device, isOwn) {
    const { limits, adapterInfo: info } = device;
    const fixedSubgroupSize = info?.subgroupMinSize === info?.subgroupMaxSize ? info?.subgroupMinSize : 0;
    /** @param {string} name */
    const has = (name) =>
        device.features.has(name) && (name !== "subgroups" || Number(info?.subgroupMaxSize) <= MOST_SUBGROUP_LANES);
    // The code lays each group out along x.
    const maxGroupThreads = Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX);
    const hasLargeGroups = maxGroupThreads >= 512 && limits.maxComputeWorkgroupStorageSize >= 32768;
    return {
        kind: "webgpu",
        name: info?.description || [info?.vendor, info?.architecture].join(" ").trim() || "WebGPU",
        gpuDevice: device,
        features: Object.entries(FEATURES).reduce(
            (all, [name, bit]) => (has(name) ? all | bit : all),
            hasLargeGroups ? LARGE_GROUPS : 0n,
        ),
        computeUnits: COMPUTE_UNITS,
        subgroupSize: has("subgroups") ? (fixedSubgroupSize ?? 0) : 1,
        maxGroupThreads,
        // The code counts an array's elements in 32 bits.
        maxBindingBytes: Math.min(limits.maxStorageBufferBindingSize, 2 ** 31),
        maxSharedBytes: limits.maxComputeWorkgroupStorageSize,
        maxBufferBytes: limits.maxBufferSize,

        allocate: (bytes) => createBuffer(device, bytes),
        free: (memory) => memory.destroy(),
        write: (memory, bytes) => write(device, memory, bytes),
        read: (source) => read(device, source),
        copy: (destination, source) => submit(device, (encoder) => copyWords(encoder, destination, source)),
        load: (code) => code.functions.map((kernel) => new GpuKernel(device, code, kernel)),
        execute: (kernels, dispatches) => execute(device, kernels, dispatches),
        destroy: () => void (isOwn && device.destroy()),
        watch: watcher(device),
        finish: () => device.queue.onSubmittedWorkDone(),
        ...imageCalls(device),
    };
}

export function findGpu() {
    const gpu = globalThis.navigator?.gpu;
    if (!gpu) throw new WeftError("not found", "there is no WebGPU here; a page needs https or localhost");
    return gpu;
}

/**
 * Opens the fastest adapter, with its own limits rather than WebGPU's defaults.
 * @param {boolean} takesSoftware
 */
export async function openWebGpu(takesSoftware) {
    const adapter = await findGpu().requestAdapter({ powerPreference: "high-performance" });
    if (!adapter || (adapter.info?.isFallbackAdapter && !takesSoftware)) {
        throw new WeftError("not found", "WebGPU found no adapter");
    }
    /** @type {Record<string, unknown>} */
    const requiredLimits = {};
    for (const name in adapter.limits) {
        if (/^max(Compute|StorageBuffer|BufferSize|TextureDimension2D)/.test(name))
            requiredLimits[name] = Reflect.get(adapter.limits, name);
    }
    const requiredFeatures = Object.keys(FEATURES).filter((name) => adapter.features.has(name));
    const device = await adapter.requestDevice({ requiredFeatures, requiredLimits }).catch((error) => {
        throw new WeftError("device error", `WebGPU: ${error.message}`);
    });
    return webGpuDriver(device, true);
}
