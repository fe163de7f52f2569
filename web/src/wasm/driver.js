// The wasm device: one linear memory, which every module imports. This side lays the memory out and lists the
// commands; its threads carry them out. docs/bundle.md has the calling convention.
/** @import { Binding, Dispatch, Driver } from "../internal.js" */
/** @import { Command } from "./threads.js" */
import { product, roundUp } from "../types.js";
import { compile } from "./module.js";
import { STACK_BYTES, startThreads } from "./threads.js";

const ALIGNMENT = 64;
const MOST_BYTES = 2 ** 32 - 2 * STACK_BYTES;
const LAUNCH_BYTES = 32;
/** Threads take a grid's pieces one by one, so that a slow core holds the others up for little time. */
const PIECES_PER_THREAD = 32;

/** @typedef {{ start: number, end: number }} Block */
/** @typedef {{ module: WebAssembly.Module, names: string[], base: number, isParallel: boolean[] }} Loaded */

/** @param {Binding<Block>} binding */
const addressOf = (binding) => binding.memory.start + binding.offset;

/** @param {Dispatch} dispatch Its launch, and the two tables that follow that. */
const launchBytes = ({ scalars, bindings }) => LAUNCH_BYTES + 8 * scalars.length + roundUp(4 * bindings.length, 8);

/**
 * @param {number} wanted Threads, or 0 for the caller's.
 * @param {(line: string) => void} print
 * @returns {Promise<Driver<Block, Loaded | undefined>>}
 */
export async function openWasm(wanted, print) {
    // A page's policy may forbid workers.
    const pool = await startThreads(wanted, print).catch(() => startThreads(0, print));
    const threads = pool.count || 1;
    /** What is free, in order. The last one reaches past the memory's end. */
    const gaps = [{ start: threads * STACK_BYTES, end: Infinity }];
    /** @type {Command[]} Those of the current call, which go in one message. */
    const commands = [];
    /** @type {ArrayBuffer[]} */
    const moved = [];

    const flush = () => pool.ask(commands.splice(0), moved.splice(0));

    /** @type {(bytes: number, zeroes?: boolean) => Block} */
    function reserve(bytes, zeroes) {
        const size = roundUp(bytes + 1, ALIGNMENT);
        const gap = /** @type {Block} */ (gaps.find(({ start, end }) => end - start >= size));
        const block = { start: gap.start, end: (gap.start += size) };
        commands.push(["reserve", block.start, block.end, zeroes]);
        return block;
    }

    /** @param {Block} block */
    function free({ start, end }) {
        const next = gaps.findIndex((gap) => gap.start >= end);
        if (gaps[next].start === end) end = gaps.splice(next, 1)[0].end;
        if (gaps[next - 1]?.end === start) gaps[next - 1].end = end;
        else gaps.splice(next, 0, { start, end });
    }

    const modulesInUse = new FinalizationRegistry((/** @type {Block} */ constants) => {
        commands.push(["drop", constants.start]);
        pool.tellHelpers(["drop", constants.start]);
        free(constants);
    });

    /** @type {(loaded: Loaded | undefined, dispatches: Dispatch<Block>[]) => void} */
    function execute(loaded, dispatches) {
        if (!dispatches.length) return;
        let [tableBytes, sharedStride, busyThreads] = [0, 0, 1];
        const pieces = dispatches.map((dispatch) => {
            const groups = threads > 1 && loaded?.isParallel[dispatch.function] ? product(dispatch.grid) : 1;
            tableBytes += launchBytes(dispatch);
            // A group's memory has a readable line on either side.
            sharedStride = Math.max(sharedStride, dispatch.sharedBytes + ALIGNMENT);
            busyThreads = Math.max(busyThreads, Math.min(groups, threads));
            return Math.min(groups, threads * PIECES_PER_THREAD);
        });
        const tables = new Uint8Array(roundUp(tableBytes + ALIGNMENT, ALIGNMENT));
        const block = reserve(tables.length + busyThreads * sharedStride);
        const [words, longs] = [new Uint32Array(tables.buffer), new BigInt64Array(tables.buffer)];
        let next = 0;
        const jobWords = dispatches.flatMap((dispatch, i) => {
            const launch = next;
            const scalarTable = launch + LAUNCH_BYTES;
            const bufferTable = scalarTable + 8 * dispatch.scalars.length;
            next += launchBytes(dispatch);
            words.set([block.start + bufferTable, block.start + scalarTable, 0, 0, ...dispatch.grid], launch / 4);
            longs.set(dispatch.scalars, scalarTable / 8);
            words.set(dispatch.bindings.map(addressOf), bufferTable / 4);
            return [0, 0, 0, dispatch.function, block.start + launch, ...dispatch.grid, pieces[i]];
        });
        // These are never used again, so a helper may come to them at any time.
        const jobs = new Int32Array(new (busyThreads > 1 ? SharedArrayBuffer : ArrayBuffer)(4 * jobWords.length));
        jobs.set(jobWords);
        /** @type {Command} */
        const run = ["run", loaded, jobs, block.start + tables.length, sharedStride];
        commands.push(["write", block.start, tables], run);
        pool.tellHelpers(run, busyThreads);
        free(block);
    }

    /**
     * @template T
     * @param {() => T} work
     * @returns {Promise<Awaited<T>>}
     */
    async function watch(work) {
        const result = (async () => work())();
        const done = commands.length && flush();
        await Promise.allSettled([result, done]);
        await done;
        return await result;
    }

    return {
        kind: "wasm",
        name: "WebAssembly",
        features: 0n,
        threads: pool.count,
        computeUnits: threads,
        subgroupSize: 0,
        maxGroupThreads: Infinity,
        maxSharedBytes: Infinity,
        maxBindingBytes: Infinity,
        maxBufferBytes: MOST_BYTES,
        allocate: (bytes) => reserve(bytes, true),
        free,
        write(block, bytes) {
            if (pool.count) moved.push((bytes = bytes.slice()).buffer);
            commands.push(["write", block.start, bytes]);
        },
        read: (source) => (commands.push(["read", addressOf(source), source.bytes]), flush()),
        copy: (destination, source) => commands.push(["copy", addressOf(destination), addressOf(source), source.bytes]),
        async load({ modules, functions }) {
            if (!modules.length) return undefined;
            const constants = reserve(Math.max(...modules.map(({ bytes }) => bytes.length)));
            modulesInUse.register(modules, constants);
            return {
                module: await compile(modules, threads > 1),
                names: functions.map(({ name }) => name),
                base: constants.start,
                isParallel: functions.map(({ driverData }) => driverData[0] === 1),
            };
        },
        execute,
        destroy: pool.stop,
        finish: flush,
        watch,
    };
}
