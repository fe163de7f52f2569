// What the types of programs.weft must accept, and what they must refuse.
import { type DeviceArray, type Program, openDevice } from "weft";
import type { Entries } from "./programs.js";

declare const [canvas, file, texture]: [HTMLCanvasElement, File, GPUTexture];

using device = await openDevice("best");
using program = await device.load<Entries>(fetch("programs.wfb"));
const scalars = { radius: 2, wraps: true };

const bytes = { data: new Uint8ClampedArray(16), shape: [2, 2, 4] };
for (const src of [canvas, file, texture, bytes, await device.upload(file), await device.upload(bytes)]) {
    using results = await program.run("blur", { src, ...scalars });
    const floats: Float32Array = await results.dst.read();
    await program.run("blur", { src, ...scalars, dst: floats }, { signal: AbortSignal.timeout(9) });
}
const made = await program.run("class", { new: { data: new Uint16Array(2), type: "f16" } });
made.new satisfies DeviceArray<"f16">;
(await made.delete.read()) satisfies BigInt64Array;
await program.run("ones");
(await program.run("flip<u8>", { src: new Uint8Array(3) })).dst satisfies DeviceArray<"u8">;
(await program.run("flip", { src: await device.upload(new Float32Array(3)) })).dst satisfies DeviceArray<"u8" | "f32">;

// @ts-expect-error There is no such entry.
await program.run("blurr", { src: canvas, ...scalars });
// @ts-expect-error An argument is missing.
await program.run("blur", { src: canvas, radius: 2 });
// @ts-expect-error All of them are.
await program.run("blur");
// @ts-expect-error There is no such parameter.
await program.run("ones", { src: canvas });
// @ts-expect-error The elements have another type.
await program.run("blur", { src: new Float32Array(4), ...scalars });
// @ts-expect-error So have those of an array on the device.
await program.run("blur", { src: await device.upload(new Int32Array(4)), ...scalars });
// @ts-expect-error No instance takes them.
await program.run("flip", { src: new Int32Array(3) });
// @ts-expect-error A scalar is no array.
await program.run("blur", { src: canvas, radius: bytes, wraps: true });
// @ts-expect-error An input is no result.
(await program.run("blur", { src: canvas, ...scalars })).src;

// Without the types, any names and arguments pass.
const untyped: Program = await device.load("programs.wfb");
(await untyped.run("any", { a: 1, b: bytes, c: undefined })).anything satisfies DeviceArray;
await untyped.run("any");
