// What each thread of a wasm device does. The first carries out every command, and the others only help it with `run`.

/**
 * A worker is made from this function's text, so it must use nothing from outside itself.
 * @param {import("./threads.js").Port} port Takes lists of commands. The first thread answers each list.
 */
export function serve(port) {
    const PAGE_BYTES = 65536;
    /** Before a thread sleeps: a few times what waking it would cost. */
    const SPINS = 10000;
    /** The words of a job, which is one dispatch: these, and then its function, launch, grid and number of pieces. */
    const [STATE, NEXT_PIECE, PIECES_DONE, PIECES, JOB_WORDS] = [0, 1, 2, 8, 9];
    const [CLOSED, OPEN, FAILED] = [0, 1, 2];

    /** @type {WebAssembly.Memory} */
    let memory;
    let thread = 0;
    let stackTop = 0;
    /** @type {Error | undefined} Of the current list of commands. */
    let failure;
    const stack = new WebAssembly.Global({ value: "i32", mutable: true });
    /** @type {Map<number, Function[]>} Each module's functions, by the address of its constants. */
    const instances = new Map();
    const heap = () => new Uint8Array(memory.buffer);

    /** @type {(...addresses: number[]) => void} */
    function print(...addresses) {
        const [, format, count, types, values] = addresses.map((address) => address >>> 0);
        /** @type {(at: number, bytes: number) => Uint8Array} */
        const copy = (at, bytes) => heap().slice(at, at + bytes);
        const length = heap().indexOf(0, format) - format;
        port.postMessage({ printed: [copy(format, length), copy(types, count), copy(values, 8 * count)] });
    }

    /** @param {import("./driver.js").Loaded} loaded */
    function functionsOf({ module, names, base }) {
        let functions = instances.get(base);
        if (!functions) {
            memory.grow(0); // Catches up with what another thread has added.
            const env = { memory, __memory_base: base, __stack_pointer: stack, print };
            const { exports } = new WebAssembly.Instance(module, { env });
            instances.set(base, (functions = names.map((name) => /** @type {Function} */ (exports[name]))));
        }
        return functions;
    }

    /** @type {(job: Int32Array, word: number, isReady: (value: number) => boolean) => void} */
    function waitUntil(job, word, isReady) {
        for (let spins = 0, value; !isReady((value = Atomics.load(job, word))); ) {
            if (++spins > SPINS) Atomics.wait(job, word, value);
        }
    }

    /** @type {(job: Int32Array, loaded: import("./driver.js").Loaded, shared: number) => void} */
    function takePieces(job, loaded, shared) {
        const [, , , index, launch, x, y, z, pieces] = job;
        /** @param {number} piece */
        const startOf = (piece) => Math.floor((x * y * z * piece) / pieces);
        for (let piece; (piece = Atomics.add(job, NEXT_PIECE, 1)) < pieces; ) {
            try {
                // Only a thread that holds a piece may touch the memory: a late one finds it put to other uses.
                if (Atomics.load(job, STATE) === OPEN) {
                    const group = functionsOf(loaded)[index];
                    stack.value = stackTop;
                    for (let at = startOf(piece), end = startOf(piece + 1); at < end; at++)
                        group(launch, at % x, (at / x) % y, at / (x * y), shared);
                }
            } catch (error) {
                failure ??= /** @type {Error} */ (error);
                Atomics.store(job, STATE, FAILED);
            }
            if (Atomics.add(job, PIECES_DONE, 1) === pieces - 1) Atomics.notify(job, PIECES_DONE);
        }
    }

    /** @type {Record<string, (...values: any[]) => unknown>} */
    const commands = {
        start(shared, index, top) {
            memory = shared ?? new WebAssembly.Memory({ initial: top / PAGE_BYTES });
            [thread, stackTop] = [index, top];
        },
        reserve(start, end, zeroes) {
            const fresh = memory.buffer.byteLength; // New pages are zeros already.
            try {
                if (end > fresh) memory.grow(Math.ceil((end - fresh) / PAGE_BYTES));
            } catch {
                throw new Error(`out of memory: cannot allocate ${end - start} bytes`);
            }
            // Engines fill a shared memory an element at a time.
            if (zeroes) new Float64Array(memory.buffer).fill(0, start / 8, Math.min(end, fresh) / 8);
        },
        write: (at, bytes) => heap().set(bytes, at),
        read: (at, bytes) => heap().slice(at, at + bytes).buffer,
        copy: (to, from, bytes) => void heap().copyWithin(to, from, from + bytes),
        drop: (base) => void instances.delete(base),
        // The first thread opens each job in turn, and waits for its pieces. It never waits for a helper to arrive.
        run(loaded, jobs, shared, sharedStride) {
            for (let at = 0; at < jobs.length; at += JOB_WORDS) {
                const job = jobs.subarray(at, at + JOB_WORDS);
                if (thread) {
                    if (job[PIECES] === 1) continue;
                    waitUntil(job, STATE, (state) => state !== CLOSED);
                } else {
                    Atomics.store(job, STATE, failure ? FAILED : OPEN);
                    Atomics.notify(job, STATE);
                }
                takePieces(job, loaded, shared + thread * sharedStride);
                if (thread) continue;
                waitUntil(job, PIECES_DONE, (done) => done === job[PIECES]);
                if (job[STATE] === FAILED) failure ??= new Error("a kernel failed on another thread");
            }
        },
    };

    port.onmessage = ({ data }) => {
        let result;
        failure = undefined;
        for (const [name, ...values] of data) {
            try {
                // Helpers wait to hear of each job, even after a failure.
                if (!failure || name === "run" || name === "drop") result = commands[name](...values);
            } catch (error) {
                failure = /** @type {Error} */ (error);
            }
        }
        if (!thread) port.postMessage({ result, problem: failure?.message }, result ? [result] : []);
    };
}
