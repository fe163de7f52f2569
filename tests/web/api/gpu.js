// What only WebGPU has: the caller's own device and buffers, and a device that fails.
import { collectGarbage, refused, same } from "./harness.js";

const USAGE = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

/** With WebGPU's default limits, and no features. */
const plainDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();

function bufferOf(gpuDevice, data, usage = USAGE) {
    const buffer = gpuDevice.createBuffer({ size: data.byteLength, usage });
    gpuDevice.queue.writeBuffer(buffer, 0, data);
    return buffer;
}

async function contents(gpuDevice, buffer) {
    const copy = gpuDevice.createBuffer({
        size: buffer.size,
        usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
    });
    const encoder = gpuDevice.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
    gpuDevice.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    return copy.getMappedRange();
}

export async function theCallersDeviceAndBuffersOutliveOurs({ weft, bytes }) {
    const gpuDevice = await plainDevice();
    const device = await weft.openDevice({ gpuDevice });
    const program = await device.load(bytes);
    const [src, target] = [Int32Array.of(1, 2, 3), new Int32Array(3)].map((data) => bufferOf(gpuDevice, data));
    const { dst } = await program.run("scale", {
        src: { gpuBuffer: src, shape: [3] },
        by: 5,
        dst: { gpuBuffer: target, shape: [3] },
    });
    same([device.gpuDevice === gpuDevice, dst.gpuBuffer === target], [true, true]);
    const { dst: ours } = await program.run("scale", { src: dst, by: 2 });
    same(new Int32Array(await contents(gpuDevice, ours.gpuBuffer), 0, 3), [10, 20, 30]);
    dst.destroy();
    device.destroy();
    same(new Int32Array(await contents(gpuDevice, target)), [5, 10, 15]);
}

export async function aBufferOutlivesItsCollectedArray({ device }) {
    const upload = async () => {
        const array = await device.upload(Int32Array.of(7));
        return [new WeakRef(array), array.gpuBuffer];
    };
    const [array, buffer] = await upload();
    while (array.deref()) await new Promise(setTimeout).then(collectGarbage);
    same(new Int32Array(await contents(device.gpuDevice, buffer))[0], 7);
}

export async function arraysAtOffsetsLeaveTheirNeighboursAlone({ device: { gpuDevice }, program }) {
    const before = Uint8Array.from({ length: 604 }, (_, i) => i % 251);
    for (const isShared of [false, true]) {
        for (const [from, to] of [
            [0, 4],
            [4, 272],
            [272, 16],
            [260, 560],
            [560, 256],
        ]) {
            const target = bufferOf(gpuDevice, before);
            const src = { gpuBuffer: isShared ? target : bufferOf(gpuDevice, before), offset: from, shape: [41] };
            const { dst } = await program.run("reverse", { src, dst: { gpuBuffer: target, offset: to, shape: [41] } });
            const after = before.slice();
            after.set(before.slice(from, from + 41).reverse(), to);
            same(new Uint8Array(await contents(gpuDevice, target)), after);
            same(await dst.read(), after.slice(to, to + 41));
        }
    }
}

export async function stridesInABufferAreHonouredOrRefused({ device: { gpuDevice }, program }) {
    const gpuBuffer = bufferOf(
        gpuDevice,
        Int32Array.from({ length: 12 }, (_, i) => i),
    );
    const read = async (src) => (await program.run("table", { src: { gpuBuffer, ...src } })).dst.read();
    same(await read({ shape: [3, 2], strides: [4, 1], offset: 4 }), [1, 2, 5, 6, 9, 10]);
    same(await read({ shape: [2, 3], strides: [1, -4], offset: 32 }), [8, 4, 0, 9, 5, 1]);
    await refused(read({ shape: [3, 2], strides: [6, 1] }), "invalid argument", /spans bytes 0\.\.56/);
    await refused(read({ shape: [3, 2], byteOffset: 4 }), "invalid argument", /^'src' cannot have 'byteOffset'/);

    const spaced = { gpuBuffer, shape: [2], strides: [2] };
    await refused(program.run("reverse", { src: spaced }), "unsupported", /runs of whole 4-byte words$/);
    const scale = (dst) => program.run("scale", { src: Int32Array.of(7, 8), by: 1, dst });
    await refused(scale(spaced), "unsupported", /^'dst' is written/);
    await scale({ ...spaced, strides: [1] });
    same(new Int32Array(await contents(gpuDevice, gpuBuffer), 0, 3), [7, 8, 2]);
}

export async function subgroupsTooWideForABallotAreNotUsed({ weft, bytes, program }) {
    const lanes = async (on) => (await (await on.run("lanes")).dst.read())[0];
    same((await lanes(program)) > 1, true);
    Object.defineProperty(GPUAdapterInfo.prototype, "subgroupMaxSize", { value: 128 });
    same(await lanes(await (await weft.openDevice({ kind: "webgpu" })).load(bytes)), 1);
}

export async function bytesAreMultipliedWithoutTheLanguageExtension({ device: { gpuDevice }, program }) {
    Object.defineProperty(GPU.prototype, "wgslLanguageFeatures", { value: new Set() });
    const { createShaderModule } = gpuDevice;
    let text = "";
    gpuDevice.createShaderModule = function (descriptor) {
        text += descriptor.code;
        return createShaderModule.call(this, descriptor);
    };
    const side = 16;
    const [a, b] = [37, 101].map((step) => Int8Array.from({ length: side * side }, (_, i) => i * step + 128));
    const shape = [side, side];
    const { dst } = await program.run("product", { a: { data: a, shape }, b: { data: b, shape } });
    const row = (i) => a.subarray(i - (i % side), i - (i % side) + side);
    const total = (_, i) => row(i).reduce((sum, value, k) => sum + value * b[k * side + (i % side)], 0);
    same(await dst.read(), Array.from(a, total));
    same(text.includes("fn dot4I8Packed"), true);
}

export async function imagesThatTheQueueDoesNotTakeGoThroughACanvas({ device }) {
    // As in Firefox.
    device.gpuDevice.queue.copyExternalImageToTexture = () => {
        throw new TypeError("'source' member of GPUCopyExternalImageSourceInfo could not be converted");
    };
    const image = new ImageData(Uint8ClampedArray.of(1, 2, 3, 255, 40, 50, 60, 255), 2);
    const frame = new VideoFrame(await createImageBitmap(image), { timestamp: 0 });
    for (const source of [image, frame]) same(await (await device.upload(source)).read(), image.data);
    frame.close();
}

export async function moreArraysThanTheDeviceHasBindings({ weft, bytes }) {
    const program = await (await weft.openDevice({ gpuDevice: await plainDevice() })).load(bytes);
    const inputs = [..."abcdefgh"].map((name, k) => [name, Int32Array.of(1 << k, k)]);
    const { dst } = await program.run("many", Object.fromEntries(inputs));
    same(await dst.read(), [255, 28]);
}

export async function unfitBuffersAreRefused({ weft, bytes, device: { gpuDevice }, program }) {
    const gpuBuffer = bufferOf(gpuDevice, new Int32Array(4));
    const run = (change, on = program) => on.run("scale", { src: { gpuBuffer, shape: [2], ...change }, by: 1 });
    const uniform = bufferOf(gpuDevice, new Int32Array(4), GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
    await refused(run({ gpuBuffer: uniform }), "invalid argument", /STORAGE, COPY_SRC and COPY_DST/);
    await refused(run({ offset: 2 }), "invalid argument", "the offset of 'src', 2, is no multiple of 4");
    await refused(run({ offset: 12 }), "invalid argument", /spans bytes 12\.\.20, but its buffer has 16/);
    await refused(
        run({}, await (await weft.openDevice({ kind: "wasm" })).load(bytes)),
        "invalid argument",
        /another device/,
    );
    await refused(run({ gpuBuffer: bufferOf(await plainDevice(), new Int32Array(4)) }), "device error", /^WebGPU: /);
    gpuBuffer.destroy();
    await refused(run(), "device error", /^WebGPU: .*destroyed/);
    same(await (await program.run("scale", { src: Int32Array.of(2), by: 2 })).dst.read(), [4]);
}

export async function limitsAreNamed({ weft, bytes }) {
    const device = await weft.openDevice({ gpuDevice: await plainDevice() });
    const program = await device.load(bytes);
    const message =
        /^no variant of 'reverse' fits .*\n {2}variant \d+ .*'src' needs 134217729 bytes in one binding, and the device's limit is 134217728/;
    await refused(program.run("reverse", { src: new Uint8Array(2 ** 27 + 1) }), "unsupported", message);
    await refused(
        device.upload(new Uint8Array(2 ** 28 + 1)),
        "out of memory",
        /^a buffer of 268435457 bytes is beyond/,
    );
}

export async function aLostDeviceRejectsEverything({ device, program }) {
    const src = await device.upload(Int32Array.of(1));
    const calls = [
        () => src.read(),
        () => program.run("scale", { src, by: 1 }),
        () => device.finish(),
        () => device.upload(new Uint8Array(1)),
    ];
    const inFlight = [src.read()];
    device.gpuDevice.destroy();
    for (const when of ["before the news has come", "after"]) {
        const promises = [...inFlight.splice(0), ...calls.map((call) => call())];
        // Firefox fails calls in words of its own before it tells of the loss.
        if (when !== "after" && navigator.userAgent.includes("Firefox")) {
            await refused(promises.shift(), "device error", /WebGPU/);
            await Promise.allSettled([...promises, device.gpuDevice.lost]);
            continue;
        }
        await Promise.all(
            promises.map((promise) => refused(promise, "device error", "the WebGPU device was lost")),
        ).catch((cause) => {
            throw new Error(`${when}: ${cause}`);
        });
    }
}

export async function imagesAreNotReadBack({ device, program }) {
    const canvas = new OffscreenCanvas(1, 1);
    const { createBuffer } = device.gpuDevice;
    device.gpuDevice.createBuffer = function (descriptor) {
        same(descriptor.usage & GPUBufferUsage.MAP_READ, 0);
        return createBuffer.call(this, descriptor);
    };
    const { dst } = await program.run("invert", { src: await createImageBitmap(new ImageData(3, 2)) });
    await dst.draw(canvas);
    same([canvas.width, canvas.getContext("webgpu").getConfiguration().device === device.gpuDevice], [3, true]);
}

export async function aSoftwareAdapterIsNotTheBestDevice({ weft }) {
    same((await navigator.gpu.requestAdapter()).info.isFallbackAdapter, true);
    same((await weft.openDevice()).kind, "wasm");
    Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
    same((await weft.openDevice()).kind, "webgpu");
}
