// A driver as C needs it: calls that answer at once, and tickets to wait for.
/** @import { Binding } from "../src/internal.js" */
import { UNIFORM_USAGE, createBuffer, submit } from "../src/webgpu/gpu.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Queue {
    /** WebGPU reports a failure after the call that caused it, so the first one fails every later call. */
    #failure = /** @type {unknown} */ (undefined);
    /** Settles once WebGPU has judged every call so far. */
    #judged = Promise.resolve();
    #signalled = 0;
    /** @type {Map<number, Promise<unknown>>} The tickets that are not yet done. */
    #pending = new Map();
    /** @type {GPUComputePipeline | undefined} */
    #copier;

    /** @param {ReturnType<typeof import("../src/webgpu/driver.js").webGpuDriver>} driver */
    constructor(driver) {
        this.driver = driver;
    }

    #check() {
        if (this.#failure) throw this.#failure;
    }

    /** @type {<T>(work: () => T) => T} What `work` throws is the caller's to report. */
    attempt = (work) => {
        this.#check();
        let outcome = work; // A device that is lost does not call it, and ignores what it does.
        const watched = this.driver.watch(() => {
            try {
                const result = work();
                outcome = () => result;
            } catch (error) {
                outcome = () => {
                    throw error;
                };
            }
        });
        const judged = watched.catch((error) => void (this.#failure ??= error));
        this.#judged = this.#judged.then(() => judged);
        return outcome();
    };

    /** @param {Binding<GPUBuffer>} source At any offset. */
    async read(source) {
        const lead = source.offset % 4;
        const whole = { ...source, offset: source.offset - lead, bytes: source.bytes + lead };
        const [read] = await Promise.allSettled([this.driver.watch(() => this.driver.read(whole)), this.#judged]);
        this.#check();
        if (read.status === "rejected") throw read.reason;
        return new Uint8Array(read.value, lead);
    }

    /** @param {ReturnType<import("./heap.js").Heap["copierRun"]>} run */
    runCopier({ bindings, code, uniform, groups }) {
        const device = this.driver.gpuDevice;
        const pipeline = (this.#copier ??= device.createComputePipeline({
            layout: "auto",
            compute: { module: device.createShaderModule({ code: code() }), entryPoint: "main" },
        }));
        const box = { memory: createBuffer(device, uniform.length, UNIFORM_USAGE), offset: 0, bytes: uniform.length };
        this.driver.write(box.memory, uniform);
        const entries = [...bindings, box].map(({ memory, offset, bytes }, binding) => ({
            binding,
            resource: { buffer: memory, offset, size: bytes },
        }));
        submit(device, (encoder) => {
            const pass = encoder.beginComputePass();
            pass.setPipeline(pipeline);
            pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
            pass.dispatchWorkgroups(groups, 1, 1);
            pass.end();
        });
        box.memory.destroy();
    }

    signal() {
        const ticket = ++this.#signalled;
        const finished = this.driver.watch(this.driver.finish).catch((error) => (this.#failure ??= error));
        this.#pending.set(
            ticket,
            Promise.all([finished, this.#judged]).then(() => this.#pending.delete(ticket)),
        );
        return ticket;
    }

    /** @param {number} ticket */
    isDone(ticket) {
        this.#check();
        return !this.#pending.has(ticket);
    }

    /** @type {(ticket: number, milliseconds: number) => Promise<boolean>} */
    wait = async (ticket, milliseconds) => {
        let timer;
        const patience = new Promise((end) => (timer = setTimeout(end, Math.min(milliseconds, LONGEST_TIMER_MS))));
        await Promise.race([this.#pending.get(ticket), patience]);
        clearTimeout(timer);
        return this.isDone(ticket);
    };
}
