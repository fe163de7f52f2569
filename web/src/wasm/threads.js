// Starts the threads of a wasm device, and carries commands to them. worker.js is the other end.
import { WeftError } from "../error.js";
import { lineOf } from "./print.js";
import { serve } from "./worker.js";

/**
 * @typedef {{onmessage?(event: {data: any}): void, postMessage(message: unknown, moved?: any[]): void}} Port
 * @typedef {Pick<Port, "postMessage"> & {terminate?(): void, ref?(): void, unref?(): void}} Thread
 * @typedef {[name: string, ...values: unknown[]]} Command
 */

/** The stacks take the bottom of the memory, and grow down. */
export const STACK_BYTES = 1 << 20;
const PAGE_BYTES = 65536;
export const MOST_THREADS = 64;

/** A browser's, or else Node's. */
const isBrowser = "crossOriginIsolated" in globalThis;
/** @param {string} name */
const nodeModule = (name) => Object(globalThis).process?.getBuiltinModule?.(name);

export const coreCount = () =>
    globalThis.navigator?.hardwareConcurrency ?? nodeModule("os")?.availableParallelism() ?? 1;

/** @type {string | undefined} */
let scriptUrl;

/**
 * Throws where there are no workers.
 * @type {(onAnswer: (answer: any) => void, onError: () => void) => Thread}
 */
function startWorker(onAnswer, onError) {
    if (isBrowser) {
        scriptUrl ??= URL.createObjectURL(new Blob([`(${serve})(self)`], { type: "text/javascript" }));
        const worker = new Worker(scriptUrl);
        worker.onmessage = ({ data }) => onAnswer(data);
        worker.onerror = () => (onError(), false);
        return worker;
    }
    const script = `(${serve})(process.getBuiltinModule("worker_threads").parentPort)`;
    const worker = new (nodeModule("worker_threads").Worker)(script, { eval: true });
    // An idle device must not keep the process alive.
    worker.on("message", onAnswer).on("error", onError).unref();
    return worker;
}

/** @type {(onAnswer: (answer: any) => void) => Thread} */
function useCallingThread(onAnswer) {
    /** @type {Port} */
    const port = { postMessage: onAnswer };
    serve(port);
    return { postMessage: (data) => port.onmessage?.({ data }) };
}

/** @type {(threads: number) => WebAssembly.Memory | undefined} */
function sharedMemory(threads) {
    if (threads < 2 || !globalThis.SharedArrayBuffer) return undefined;
    // It reserves its largest size at once, which a phone may refuse.
    for (let maximum = 65536; maximum >= 4096; maximum /= 2) {
        try {
            return new WebAssembly.Memory({ initial: (threads * STACK_BYTES) / PAGE_BYTES, maximum, shared: true });
        } catch {
            // Try less.
        }
    }
    return undefined;
}

/** Ends the workers of a device that was collected without being destroyed. */
const abandoned = new FinalizationRegistry((/** @type {() => void} */ stop) => stop());

/**
 * @param {number} wanted How many workers. With 0, commands are carried out on the calling thread.
 * @param {(line: string) => void} print
 */
export async function startThreads(wanted, print) {
    let memory = sharedMemory(wanted);
    /** @type {((answer: {result?: ArrayBuffer, problem?: string}) => void)[]} In the order of the answers. */
    const waiting = [];
    /** @type {Thread[]} */
    const threads = [];

    function stop() {
        memory = undefined;
        for (const thread of threads.splice(0)) thread.terminate?.();
        for (const settle of waiting.splice(0)) settle({ problem: "the wasm device was lost" });
    }

    /** @param {{printed?: Parameters<typeof lineOf>, problem?: string}} answer */
    function onAnswer(answer) {
        if (answer.printed) return print(lineOf(...answer.printed));
        waiting.shift()?.(answer);
        if (!waiting.length) threads[0]?.unref?.();
    }

    /** @type {(commands: Command[], moved?: ArrayBuffer[]) => Promise<ArrayBuffer>} Gives the last one's result. */
    async function ask(commands, moved) {
        const { result, problem } = await new Promise((settle) => {
            waiting.push(settle);
            if (!threads[0]) return stop();
            threads[0].ref?.();
            threads[0].postMessage(commands, moved);
        });
        if (problem) throw new WeftError(/^out of memory/.test(problem) ? "out of memory" : "device error", problem);
        return result;
    }

    /** @type {(index: number) => Command[]} */
    const start = (index) => [["start", memory, index, (index + 1) * STACK_BYTES]];
    threads.push(wanted ? startWorker(onAnswer, stop) : useCallingThread(onAnswer));
    await ask(start(0));

    const pool = {
        count: memory ? wanted : Math.min(wanted, 1),
        ask,
        stop,
        /** @type {(command: Command, count?: number) => void} To all but the first of `count`, or of those so far. */
        tellHelpers(command, count = threads.length) {
            if (!memory) return;
            for (let index = 1; index < count; index++) {
                // They start when they are first needed. The work goes on without one that fails to.
                if (!threads[index]) (threads[index] = startWorker(onAnswer, () => {})).postMessage(start(index));
                threads[index].postMessage([command]);
            }
        },
    };
    abandoned.register(pool, stop);
    return pool;
}
