// What a device, its programs and its arrays share: the driver, and who owns which memory.
/** @import { Binding, Driver } from "./internal.js" */
import { WeftError } from "./error.js";

export class Context {
    #isDestroyed = false;
    /** @type {Set<unknown>} All that has been allocated and not freed. */
    #allocations = new Set();
    /** @type {unknown[]} What the current call has allocated and not yet given an owner. */
    #temporaries = [];
    /** Whether a run has the device to itself, between the batches of its loops. */
    #isHeld = false;
    /** @type {(() => void)[]} What waits for that run to end. */
    #queue = [];
    /** @type {Binding[]} Runs take turns, so all programs share these. They only grow. */
    #scratch = [];
    /** @type {WeakMap<Uint8Array, Binding>} */
    #constants = new WeakMap();
    /** The caller may still hold a collected array's `gpuBuffer`, so that is left to be collected in its turn. */
    #collector = new FinalizationRegistry((memory) =>
        this.driver.gpuDevice ? this.#allocations.delete(memory) : this.#free(memory),
    );

    /** @param {Driver} driver */
    constructor(driver) {
        this.driver = driver;
    }

    /**
     * Every public call that uses the driver goes through here. `work` is called at once.
     * @template T
     * @param {() => T} work
     * @returns {Promise<Awaited<T>>}
     */
    async call(work) {
        this.#checkAlive();
        const tidily = () => {
            try {
                return work();
            } finally {
                for (const memory of this.#temporaries.splice(0)) this.#free(memory);
            }
        };
        try {
            return await this.driver.watch(tidily);
        } catch (error) {
            // Scratch that the device could not allocate must not spoil later runs.
            if (error instanceof WeftError && error.status === "out of memory") {
                for (const { memory } of this.#scratch.splice(0)) this.#free(memory);
                this.#constants = new WeakMap();
            }
            this.#checkAlive();
            throw error;
        }
    }

    /** @type {(bytes: number) => Binding} Zeros, until the current call's `work` returns. */
    temporary(bytes) {
        const binding = this.#allocate(bytes);
        this.#temporaries.push(binding.memory);
        return binding;
    }

    /** Holds back whatever takes its turn, until the function that this returns is called. */
    hold() {
        this.#isHeld = true;
        return () => {
            for (this.#isHeld = false; !this.#isHeld && this.#queue.length; ) this.#queue.shift()?.();
        };
    }

    /** @param {() => void} step Is called once all earlier work has reached the driver: at once, unless that is held. */
    queue(step) {
        if (this.#isHeld) this.#queue.push(step);
        else step();
    }

    /**
     * Queues the part of a call that touches existing arrays.
     * @template T
     * @param {() => T} work
     * @returns {T | Promise<Awaited<T>>}
     */
    inTurn(work) {
        return this.#isHeld ? new Promise((resolve) => this.queue(() => resolve(this.call(work)))) : work();
    }

    /** @type {(owner: object, memory: unknown) => void} Keeps a temporary until `owner` is released or collected. */
    keep(owner, memory) {
        this.#temporaries = this.#temporaries.filter((other) => other !== memory);
        this.#collector.register(owner, memory, owner);
    }

    /** @type {(owner: object, memory: unknown) => void} */
    release(owner, memory) {
        if (this.#collector.unregister(owner)) this.#free(memory);
    }

    /** @type {(index: number, bytes: number) => Binding} */
    scratch(index, bytes) {
        const old = this.#scratch[index];
        if (!old || old.bytes < bytes) {
            this.#scratch[index] = this.#allocate(bytes);
            if (old) this.#free(old.memory);
        }
        return { ...this.#scratch[index], bytes };
    }

    /** @type {(bytes: Uint8Array<ArrayBuffer>) => Binding} Copied at its first use, and kept as long as `bytes` is. */
    constant(bytes) {
        let binding = this.#constants.get(bytes);
        if (!binding) {
            this.#constants.set(bytes, (binding = this.#allocate(bytes.length)));
            this.driver.write(binding.memory, bytes);
            this.#collector.register(bytes, binding.memory, bytes);
        }
        return binding;
    }

    /** @param {Uint8Array} bytes */
    releaseConstant(bytes) {
        const binding = this.#constants.get(bytes);
        if (binding) this.release(bytes, binding.memory);
    }

    destroy() {
        if (this.#isDestroyed) return;
        this.#isDestroyed = true;
        this.#isHeld = false;
        for (const memory of this.#allocations) this.#free(memory);
        this.driver.destroy();
    }

    #checkAlive() {
        if (this.#isDestroyed) throw new WeftError("destroyed", "the device has been destroyed");
    }

    /** @type {(bytes: number) => Binding} */
    #allocate(bytes) {
        const { name, maxBufferBytes } = this.driver;
        if (bytes > maxBufferBytes) {
            const message = `a buffer of ${bytes} bytes is beyond the limit of ${name}, which is ${maxBufferBytes}`;
            throw new WeftError("out of memory", message);
        }
        const memory = this.driver.allocate(bytes);
        this.#allocations.add(memory);
        return { memory, offset: 0, bytes };
    }

    /** @param {unknown} memory */
    #free(memory) {
        this.queue(() => this.#allocations.delete(memory) && this.driver.free(memory));
    }
}
