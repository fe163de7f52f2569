// Each export is a test of the wasm device's threads, which is given the module and the addresses of the bundles.
import { refused, same } from "./api/harness.js";

async function open({ weft, bundle }, options) {
    const device = await weft.openDevice({ kind: "wasm", ...options });
    return [device, await device.load(bundle)];
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const samples = (length) => Uint8Array.from({ length }, (_, i) => i % 8);

export async function groupsRunAtTheSameTime(job) {
    const [device, program] = await open(job, { threads: 3 });
    same(device.threads, 3);
    for (let turn = 0; turn < 3; turn++) same(await (await program.run("meet", { groups: 3 })).arrived.read(), [3]);
    device.destroy();
}

export async function thereIsAThreadForEachCore(job) {
    const [device] = await open(job);
    const cores = globalThis.navigator?.hardwareConcurrency ?? (await import("node:os")).availableParallelism();
    same(device.threads, Math.min(cores, 64));
    device.destroy();
}

export async function eachGroupRunsOnceAndAtomicsLoseNothing(job) {
    const [device, program] = await open(job, { threads: 3 });
    const src = await device.upload(samples(1 << 18));
    for (let turn = 0; turn < 4; turn++) {
        const results = await program.run("tally", { src });
        const values = await Promise.all(Object.values(results).map(async (array) => [...(await array.read())]));
        same(values, [Array(4).fill(1 << 16), [1 << 18], [(1 << 18) - 1]]);
        const places = await (await program.run("places", { depth: 7 })).dst.read();
        same(
            places,
            Array.from(places, (_, i) => i + 1),
        );
    }
    device.destroy();
}

export async function anyNumberOfThreadsGivesTheSameBits(job) {
    const src = { data: Float32Array.from({ length: 700 * 501 }, (_, i) => Math.sin(i) + 2), shape: [700, 501] };
    let first;
    for (const threads of [0, 1, 2, 5]) {
        const [device, program] = await open(job, { threads });
        for (let turn = 0; turn < 3; turn++) {
            const result = await (await program.run("smooth", { src })).dst.read();
            first ??= result;
            same(
                result.findIndex((value, i) => value !== first[i] || !(value > 0)),
                -1,
            );
        }
        device.destroy();
    }
}

export async function linesArePrintedInOrder(job) {
    const lines = [];
    const [device, program] = await open(job, { threads: 3, print: (line) => lines.push(line) });
    await program.run("talk");
    same(
        lines,
        Array.from({ length: 200 }, (_, i) => `group ${i} of 0.5`),
    );
    device.destroy();
}

export async function anEarlierBundleStaysOnOneThread(job) {
    const [device, program] = await open(job, { threads: 3 });
    await program.run("meet", { groups: 3 });
    const [earlier, src] = [await device.load(job.stored), await device.upload(samples(1 << 22))];
    for (let turn = 0; turn < 8; turn++)
        same(await (await earlier.run("tally", { src })).bins.read(), Array(4).fill(1 << 20));
    device.destroy();
}

export async function theDeviceOutlivesALackOfMemory(job) {
    const [device, program] = await open(job, { threads: 3 });
    const src = { data: new Float32Array(1), shape: [1, 1] };
    // Its two outputs are each within the limit of a buffer, and together beyond that of the memory.
    await refused(program.run("twice", { n: 600_000_000 }), "out of memory", /^out of memory: cannot allocate/);
    same(await (await program.run("meet", { groups: 3 })).arrived.read(), [3]);
    same((await (await program.run("smooth", { src })).dst.read()).length, 1);
    device.destroy();
}

/** This one is for any page. */
export async function anEndlessKernelLeavesThePageFree(job) {
    const [device, program] = await open(job, { threads: globalThis.crossOriginIsolated ? 2 : undefined });
    if (globalThis.crossOriginIsolated === false) same(device.threads, 1);
    const running = program.run("meet", { groups: 100 });
    same(await Promise.race([running, pause(50).then(() => "free")]), "free");
    device.destroy();
    await refused(running, "destroyed", "the device has been destroyed");
}
