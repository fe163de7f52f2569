// The page's half of wasm.py.
import { openDevice } from "../web/weft.js";

/** A page's clock ticks only every 0.1 ms. */
const LEAST_BATCH_MS = 10;

/** By their number of workers. */
const sessions = new Map();
const results = {};

const download = async (name) => (await fetch(`/data/${name}`)).arrayBuffer();

/** Puts the inputs on the device, and runs once. Gives a digest of the results. */
export async function prepare(bundle, shapes, scalars, folder = "", threads = 0) {
    const device = await openDevice({ kind: "wasm", threads });
    if (device.threads !== threads) throw new Error(`the device has ${device.threads} workers, not ${threads}`);
    const program = await device.load(await download(bundle));
    const [{ name: entry, parameters }] = program.entries;
    const args = { ...scalars };
    for (const { name, type } of parameters.filter(({ name }) => name in shapes)) {
        const file = await download(`${folder}${name}.npy`);
        const Bits = { 8: Uint8Array, 16: Uint16Array, 32: Uint32Array, 64: BigUint64Array }[type.match(/\d+/) ?? 8];
        const data = new Bits(file, 10 + new DataView(file).getUint16(8, true));
        args[name] = await device.upload({ data, type, shape: shapes[name] });
    }
    const outputs = await program.run(entry, args);
    for (const name in outputs) results[name] = new Uint8Array((await outputs[name].read()).buffer);
    sessions.set(threads, { device, run: () => program.run(entry, { ...args, ...outputs }) });
    const bytes = await new Blob(Object.keys(outputs).map((name) => results[name])).arrayBuffer();
    return new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex();
}

export function close() {
    for (const { device } of sessions.values()) device.destroy();
    sessions.clear();
}

export const read = (name, start, count) => results[name].subarray(start, start + count).toHex();

/** The milliseconds for one run, in each batch. */
export async function time(seconds, threads = 0) {
    const { run } = sessions.get(threads);
    const times = [];
    const end = performance.now() + 1000 * seconds;
    do {
        const start = performance.now();
        let runs = 0;
        for (; performance.now() - start < LEAST_BATCH_MS; ++runs) await run();
        times.push((performance.now() - start) / runs);
    } while (performance.now() < end);
    return times;
}
