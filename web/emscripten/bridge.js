// The functions that src/runtime/emscripten/bridge.h declares. Every argument is a number.
/** @import { GpuKernel } from "../src/webgpu/kernel.js" */
import { WeftError, invalidArgument, unsupported } from "../src/error.js";
import { findGpu, openWebGpu, webGpuDriver } from "../src/webgpu/driver.js";
import { ARRAY_USAGE } from "../src/webgpu/gpu.js";
import { Heap } from "./heap.js";
import { Queue } from "./queue.js";

/** @typedef {Record<string, (...args: number[]) => unknown>} Functions */

/** By their values in weft.h. */
const STATUSES = [
    "ok",
    "invalid argument",
    "invalid bundle",
    "not found",
    "unsupported",
    "out of memory",
    "destroyed",
    "timeout",
    "device error",
];
const OK = STATUSES.indexOf("ok");
const TIMEOUT = STATUSES.indexOf("timeout");
const MESSAGE_BYTES = 2048;
const NAME_BYTES = 128;

/** @template T */
class Handles {
    /** @type {Map<number, T>} */
    #objects = new Map();
    #last = 0;

    /** @type {(object: T) => number} */
    add = (object) => (this.#objects.set(++this.#last, object), this.#last);
    /** @type {(handle: number) => T} */
    get = (handle) => /** @type {T} */ (this.#objects.get(handle));

    /** @param {number} handle */
    take(handle) {
        const object = this.#objects.get(handle);
        this.#objects.delete(handle);
        return object;
    }
}

/** @type {(buffer: GPUBuffer | undefined, bytes: number) => void} */
function checkWrapped(buffer, bytes) {
    if (!buffer || (buffer.usage & ARRAY_USAGE) !== ARRAY_USAGE) {
        throw invalidArgument(
            "`handle` must come from weftAddBuffer, for a GPUBuffer with STORAGE, COPY_SRC and COPY_DST usage",
        );
    }
    const usable = buffer.size - (buffer.size % 4);
    if (bytes > usable) throw invalidArgument(`the GPUBuffer holds ${usable} bytes in whole words, not ${bytes}`);
}

/**
 * @param {() => ArrayBuffer} memory
 * @param {() => GPUDevice | undefined} givenDevice
 */
export function connect(memory, givenDevice) {
    const queues = /** @type {Handles<Queue>} */ (new Handles());
    const buffers = /** @type {Handles<GPUBuffer>} */ (new Handles());
    const codes = /** @type {Handles<GpuKernel[]>} */ (new Handles());
    const heap = new Heap(memory, buffers.get);

    /** @type {(error: any, args: number[]) => number} The last argument is the `weft_error`. */
    function report(error, args) {
        heap.setText(args[args.length - 1], MESSAGE_BYTES, error.message);
        return STATUSES.indexOf(error instanceof WeftError ? error.status : "device error");
    }

    /** @type {(body: (...args: number[]) => number | void) => (...args: number[]) => number} */
    const fallible =
        (body) =>
        (...args) => {
            try {
                return body(...args) ?? OK;
            } catch (error) {
                return report(error, args);
            }
        };

    /** @type {(body: (queue: Queue, ...args: number[]) => void) => (...args: number[]) => number} */
    const queued = (body) =>
        fallible((device, ...args) => {
            const queue = queues.get(device);
            queue.attempt(() => body(queue, ...args));
        });

    /** @type {(body: (...args: number[]) => Promise<number | void>) => (...args: number[]) => Promise<number>} */
    const waiting =
        (body) =>
        (...args) =>
            body(...args).then(
                (status) => status ?? OK,
                (error) => report(error, args),
            );

    /** @type {(at: number, value: number) => void} */
    const give = (at, value) => heap.words(at, 1).set([value]);

    /** @type {Functions} */
    const calls = {
        probe: fallible(() => void (givenDevice() ?? findGpu())),
        adopt: fallible((result) => {
            const device = givenDevice();
            if (device) give(result, queues.add(new Queue(webGpuDriver(device))));
        }),
        describe(device, facts) {
            const { driver } = queues.get(device);
            const { computeUnits, subgroupSize, maxGroupThreads, maxSharedBytes, maxBindingBytes, maxBufferBytes } =
                driver;
            const limits = [
                computeUnits,
                subgroupSize,
                maxGroupThreads,
                maxSharedBytes,
                maxBindingBytes,
                maxBufferBytes,
            ];
            const isSoftware = driver.gpuDevice.adapterInfo?.isFallbackAdapter ?? false;
            const numbers = Float64Array.from([driver.features, ...limits, isSoftware], Number);
            heap.bytes(facts).set(new Uint8Array(numbers.buffer));
            heap.setText(facts + numbers.byteLength, NAME_BYTES, driver.name);
        },
        close: (device) => queues.take(device)?.driver.destroy(),

        allocate: queued(({ driver }, at) => {
            const { bytes, isWrapped, handle } = heap.allocation(at);
            if (isWrapped) checkWrapped(buffers.get(handle[0]), bytes);
            else handle[0] = buffers.add(driver.allocate(bytes));
        }),
        free(at) {
            const { isWrapped, handle } = heap.allocation(at);
            const buffer = buffers.take(handle[0]);
            if (!isWrapped) buffer?.destroy();
        },
        write: queued(({ driver }, to, data) => {
            const { memory, offset, bytes } = heap.range(to);
            driver.gpuDevice.queue.writeBuffer(memory, offset, heap.bytes(data, bytes));
        }),
        copy: queued(({ driver }, to, from) => driver.copy(heap.range(to), heap.range(from))),
        run_copier: queued((queue, run) => queue.runCopier(heap.copierRun(run))),

        load: queued(({ driver }, code, result) =>
            give(result, codes.add(/** @type {GpuKernel[]} */ (driver.load(heap.code(code))))),
        ),
        unload: codes.take.bind(codes),
        execute: queued(({ driver }, work) => {
            const { loaded, dispatches } = heap.work(work);
            const kernels = codes.get(loaded);
            driver.execute(kernels, dispatches(kernels.map(({ info }) => info)));
        }),

        signal: (device) => queues.get(device).signal(),
        poll: fallible((device, ticket) => (queues.get(device).isDone(ticket) ? OK : TIMEOUT)),
    };

    /** @type {Functions} */
    const waits = {
        request: waiting(async (result) => give(result, queues.add(new Queue(await openWebGpu(true))))),
        read: waiting(async (device, from, data) => {
            const bytes = await queues.get(device).read(heap.range(from));
            heap.bytes(data).set(bytes);
        }),
        wait: waiting(async (device, ticket, ms) => ((await queues.get(device).wait(ticket, ms)) ? OK : TIMEOUT)),
    };

    const refuseToWait = fallible(() => {
        throw unsupported("this call waits for the GPU, so the program must be linked with -sJSPI or -sASYNCIFY");
    });
    return { calls, waits, refuseToWait, getBuffer: buffers.get, addBuffer: buffers.add };
}
