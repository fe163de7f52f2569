// The page's half of wasm.py.
import { openDevice } from "../web/weft.js";

/** A page's clock ticks only every 0.1 ms. */
const LEAST_BATCH_MS = 10;

let device;
let run;
const results = {};

const download = async (name) => (await fetch(`/data/${name}`)).arrayBuffer();

/** Puts the inputs on the device, and runs once. */
export async function prepare(bundle, shapes, scalars, folder = "") {
    device = await openDevice({ kind: "wasm" });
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
    run = () => program.run(entry, { ...args, ...outputs });
}

export const close = () => device.destroy();

export const read = (name, start, count) => results[name].subarray(start, start + count).toHex();

/** The milliseconds for one run, in each batch. */
export async function time(seconds) {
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
