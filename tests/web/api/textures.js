// The caller's textures, as arguments and to draw on.
import { near, refused, same } from "./harness.js";

const [WIDTH, HEIGHT] = [3, 2];
const { COPY_DST, COPY_SRC, RENDER_ATTACHMENT, TEXTURE_BINDING } = GPUTextureUsage;
const USAGE = COPY_DST | COPY_SRC | RENDER_ATTACHMENT | TEXTURE_BINDING;
const ROW_BYTES = 256;

const BYTES = Uint8Array.from({ length: WIDTH * HEIGHT * 4 }, (_, i) => (i * 37) % 256);
const FLOATS = Float32Array.from(BYTES, (byte) => (byte - 99) / 7);

function textureOf({ gpuDevice }, format, data, others) {
    const texture = gpuDevice.createTexture({ size: [WIDTH, HEIGHT], format, usage: USAGE, ...others });
    if (data)
        gpuDevice.queue.writeTexture({ texture }, data, { bytesPerRow: data.byteLength / HEIGHT }, [WIDTH, HEIGHT]);
    return texture;
}

async function contents({ gpuDevice }, texture, Elements) {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const buffer = gpuDevice.createBuffer({ size: ROW_BYTES * HEIGHT, usage });
    const encoder = gpuDevice.createCommandEncoder();
    encoder.copyTextureToBuffer({ texture }, { buffer, bytesPerRow: ROW_BYTES }, [WIDTH, HEIGHT]);
    gpuDevice.queue.submit([encoder.finish()]);
    await buffer.mapAsync(GPUMapMode.READ);
    const bytes = buffer.getMappedRange();
    return [0, 1].flatMap((row) => [...new Elements(bytes, row * ROW_BYTES, 4 * WIDTH)]);
}

const swapRedAndBlue = (samples) => samples.map((_, i) => samples[i % 2 ? i : i ^ 2]);

export async function aTextureIsAnInputAndAnOutput({ device, program }) {
    const src = textureOf(device, "bgra8unorm", swapRedAndBlue(BYTES), { mipLevelCount: 2 });
    const dst = textureOf(device, "rgba8unorm", undefined, { mipLevelCount: 2 });
    const results = await program.run("invert", { src, dst });
    const wanted = BYTES.map((byte, i) => (i % 4 === 3 ? byte : 255 - byte));
    same(await contents(device, dst, Uint8Array), wanted);
    same(await results.dst.read(), wanted);
    await results.dst.draw(src);
    same(await contents(device, src, Uint8Array), swapRedAndBlue(wanted));
}

export async function floatsKeepTheirValues({ device, program }) {
    const texture = textureOf(device, "rgba32float", FLOATS);
    await program.run("floats", { src: texture, dst: texture });
    same(
        await contents(device, texture, Float32Array),
        FLOATS.map((value) => 2 * value),
    );
    const halves = Float16Array.from(FLOATS);
    same(await (await device.upload(textureOf(device, "rgba16float", halves), { type: "f32" })).read(), halves);
    const wanted = [...halves].map((value) => 65535 * Math.min(Math.max(value, 0), 1));
    near(await (await device.upload(textureOf(device, "rgba16float", halves), { type: "u16" })).read(), wanted, 0.51);
}

export async function oneChannelIsGrey({ device }) {
    const [bytes, floats] = [BYTES, FLOATS].map((samples) => samples.slice(0, WIDTH * HEIGHT));
    const rgba = await device.upload(textureOf(device, "r8unorm", bytes));
    same(
        await rgba.read(),
        [...bytes].flatMap((byte) => [byte, byte, byte, 255]),
    );
    const depth = await device.upload(textureOf(device, "r32float", floats), { type: "f32", channels: 1 });
    same(await depth.read(), floats);
}

export async function unfitTexturesAreRefused({ weft, device, program }) {
    const src = textureOf(device, "rgba8unorm");
    for (const texture of [
        textureOf(device, "rgba8uint"),
        textureOf(device, "rgba8unorm-srgb"),
        textureOf(device, "rgba8unorm", undefined, { usage: COPY_DST }),
        textureOf(device, "rgba8unorm", undefined, { size: [WIDTH, HEIGHT, 2] }),
    ]) {
        await refused(program.run("invert", { src: texture }), "invalid argument", /^'src' must be a plain 2D texture/);
    }
    const dst = textureOf(device, "rgba8unorm", undefined, { usage: TEXTURE_BINDING });
    await refused(program.run("invert", { src, dst }), "invalid argument", /^'dst' .* with RENDER_ATTACHMENT usage/);
    const large = textureOf(device, "rgba8unorm", undefined, { size: [9, 9] });
    await refused((await device.upload(src)).draw(large), "invalid argument", /texture of 3 x 2 /);
    const wasm = await weft.openDevice("wasm");
    await refused(wasm.upload(src), "invalid argument", /is on another device/);
    wasm.destroy();
}
