// Images in and out, on every device, in a page and in a worker.
import { near, refused, same } from "./harness.js";

const [WIDTH, HEIGHT] = [5, 3];

function picture(alphaOf = () => 255) {
    const rgba = Uint8ClampedArray.from({ length: WIDTH * HEIGHT * 4 }, (_, i) =>
        i % 4 === 3 ? alphaOf(i) : (i * 37) % 256,
    );
    return new ImageData(rgba, WIDTH, HEIGHT);
}

const pixelsIn = ({ data }) => Array.from({ length: data.length / 4 }, (_, i) => [...data.subarray(4 * i, 4 * i + 4)]);
const luma = ([r, g, b]) => Math.round((299 * r + 587 * g + 114 * b) / 1000);

/** What a visitor would see. */
async function drawn(array, canvas = new OffscreenCanvas(1, 1)) {
    await array.draw(canvas);
    return pixelsOn(canvas);
}

function pixelsOn(canvas) {
    const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    context.drawImage(canvas, 0, 0);
    return context.getImageData(0, 0, canvas.width, canvas.height);
}

function shownCanvas(image) {
    const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
}

/** A stream keeps only each pixel's brightness, in about 220 levels, so this is grey. Chromium resamples a tiny one. */
async function checkVideo(program) {
    const grey = new ImageData(32, 16);
    grey.data.set(grey.data.map((_, i) => (i % 4 === 3 ? 255 : ((i >> 2) * 148) % 256)));
    const video = Object.assign(document.createElement("video"), { muted: true });
    const canvas = shownCanvas(grey);
    video.srcObject = canvas.captureStream();
    canvas.getContext("2d").putImageData(grey, 0, 0);
    await video.play();
    const { dst } = await program.run("invert", { src: video });
    near(
        await dst.read(),
        grey.data.map((value, i) => (i % 4 === 3 ? value : 255 - value)),
        1,
    );
}

export async function everyKindOfImageIsAnInput({ program }) {
    const image = picture();
    const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
    canvas.getContext("2d").putImageData(image, 0, 0);
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    const sources = [image, canvas, await createImageBitmap(image), frame];
    if (globalThis.document) {
        const element = Object.assign(new Image(), {
            src: URL.createObjectURL(await canvas.convertToBlob()),
            width: 99,
        });
        await element.decode();
        sources.push(element, shownCanvas(image));
    }
    const runs = sources.map((src) => program.run("invert", { src }));
    frame.close();
    const inverted = image.data.map((value, i) => (i % 4 === 3 ? value : 255 - value));
    for (const { dst } of await Promise.all(runs)) {
        same(dst.shape, [HEIGHT, WIDTH, 4]);
        same(await dst.read(), inverted);
    }
    await refused(program.run("invert", { src: frame }), "invalid argument", /^'src' has no pixels/);
    if (globalThis.document) await checkVideo(program);
}

export async function aDecodedVideoFrameIsConvertedToRgb({ device }) {
    const data = Uint8Array.from({ length: 24 }, (_, i) => (i < 16 ? 126 : 128));
    const frame = new VideoFrame(data, { format: "I420", codedWidth: 4, codedHeight: 4, timestamp: 0 });
    const grey = await (await device.upload(frame, { channels: 1 })).read();
    frame.close();
    // The browser's two paths treat a video's transfer curve differently.
    near(grey, Array(16).fill(134), 8);
}

export async function anImageTakesItsParametersForm({ program }) {
    const src = picture();
    const { dst } = await program.run("planes", { src });
    same(dst.shape, [3, HEIGHT, WIDTH]);
    near(
        await dst.read(),
        [0, 1, 2].flatMap((c) => pixelsIn(src).map((pixel) => pixel[c] / 255)),
        2e-7,
    );
    same(await (await program.run("grey", { src })).dst.read(), pixelsIn(src).map(luma));
    await refused(program.run("scale", { src, by: 1 }), "invalid argument", /^'src' cannot be an image/);
}

export async function everyFormGoesInAndComesOut({ device }) {
    const image = picture((i) => (i % 8 === 3 ? 255 : 0));
    for (const [type, white] of Object.entries({ u8: 255, u16: 65535, f32: 1 })) {
        for (const channels of [1, 2, 3, 4]) {
            const kept = pixelsIn(image).map((p) => (channels < 3 ? [luma(p), p[3]] : p).slice(0, channels));
            const shown = kept.flatMap((p) => {
                if (channels % 2 === 0 && p.at(-1) === 0) return [0, 0, 0, 0];
                return [...(channels < 3 ? [p[0], p[0], p[0]] : p.slice(0, 3)), 255];
            });
            for (const planar of [false, true]) {
                const array = await device.upload(image, { type, channels, planar });
                const levels = planar ? kept[0].flatMap((_, c) => kept.map((p) => p[c])) : kept.flat();
                near(
                    await array.read(),
                    levels.map((level) => (level * white) / 255),
                    2e-7,
                );
                same((await drawn(array)).data, shown);
            }
        }
    }
}

export async function floatsAreClampedAndAlphaIsStraight({ device }) {
    const array = await device.upload({ data: Float32Array.of(2, -1, 0.4, 1, 1, 0, 0, 0.6), shape: [1, 2, 4] });
    // A canvas holds premultiplied colours, and each browser rounds them back in its own way.
    const wanted = new OffscreenCanvas(2, 1);
    wanted
        .getContext("2d")
        .putImageData(new ImageData(Uint8ClampedArray.of(255, 0, 102, 255, 255, 0, 0, 153), 2), 0, 0);
    same((await drawn(array)).data, pixelsOn(wanted).data);
}

export async function aCanvasTakesEachNewSize({ device }) {
    const with2d = new OffscreenCanvas(1, 1);
    with2d.getContext("2d");
    for (const canvas of [new OffscreenCanvas(1, 1), with2d]) {
        for (const width of [2, 300]) {
            const image = await drawn(
                await device.upload({ data: new Uint8Array(width * 7).fill(9), shape: [7, width] }),
                canvas,
            );
            same([image.width, image.height, ...image.data.slice(-4)], [width, 7, 9, 9, 9, 255]);
        }
    }
}

export async function whatIsNoImageIsNotDrawn({ device }) {
    const canvas = new OffscreenCanvas(1, 1);
    for (const array of [
        new Uint8Array(4),
        { data: new Int32Array(4), shape: [2, 2] },
        { data: new Uint8Array(125), shape: [5, 5, 5] },
    ]) {
        await refused((await device.upload(array)).draw(canvas), "invalid argument", /^cannot draw .*: an image is/);
    }
    const image = await device.upload(picture());
    await refused(device.upload(picture(), { flipY: true }), "invalid argument", /image cannot have 'flipY'/);
    await refused(image.draw(null), "invalid argument", "draw needs a canvas or a GPUTexture");
    canvas.getContext("bitmaprenderer");
    await refused(image.draw(canvas), "invalid argument", "the canvas already has a context of another kind");
}

export async function aFileIsDecoded({ device, program }) {
    const image = picture();
    const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
    canvas.getContext("2d").putImageData(image, 0, 0);
    const blob = await canvas.convertToBlob();
    const { dst } = await program.run("invert", { src: new File([blob], "picture.png") });
    same(
        await dst.read(),
        image.data.map((value, i) => (i % 4 === 3 ? value : 255 - value)),
    );
    same(await (await device.upload(blob, { channels: 1 })).read(), pixelsIn(image).map(luma));
    const text = new Blob(["words"]);
    await refused(program.run("invert", { src: text }), "invalid argument", /^cannot decode 'src' as an image: /);
}
