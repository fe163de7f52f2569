// What holds on every device, in a page, a worker and Node.
import { refused, same } from "./harness.js";

const ints = (...values) => Int32Array.from(values);

export async function aRunGivesItsOutputs({ program }) {
    const { dst } = await program.run("scale", { src: { data: ints(1, 2, 3), shape: [3] }, by: -2 });
    same([dst.type, dst.shape], ["i32", [3]]);
    const result = await dst.read();
    same(result, [-2, -4, -6]);
    same([result.constructor.name, result.buffer.byteLength], ["Int32Array", 12]);
}

export async function entriesDescribeTheBundle({ program }) {
    same(
        program.entries
            .find(({ name }) => name === "mark")
            .parameters.map(({ name, role, type, extents }) => [name, role, type, extents]),
        [
            ["at", "scalar", "i32", []],
            ["counter", "inout", "u32", ["1"]],
            ["dst", "output", "i32", ["4"]],
        ],
    );
}

export async function resultsFeedLaterRuns({ device, program }) {
    let src = await device.upload(ints(1, 2));
    for (let turn = 0; turn < 5; turn++) ({ dst: src } = await program.run("scale", { src, by: 2 }));
    await device.finish();
    same(await src.read(), [32, 64]);
}

export async function callsTakeEffectInOrderWithoutAwaiting({ device, program }) {
    const data = ints(1, 2);
    const dst = await device.upload(ints(0, 0));
    const reads = [2, 3].map((by) => {
        program.run("scale", { src: data, by, dst });
        data.fill(10);
        return dst.read();
    });
    dst.destroy();
    same(await reads[0], [2, 4]);
    same(await reads[1], [30, 30]);
}

export async function outputsStartAtZeroOrKeepWhatTheyHeld({ program }) {
    const counter = Uint32Array.of(40);
    (await program.run("scale", { src: ints(1, 2, 3, 4), by: 1 })).dst.destroy();
    const first = await program.run("mark", { at: 0, counter });
    const second = await program.run("mark", { at: 2, ...first });
    same([second.dst === first.dst, second.counter === first.counter], [true, true]);
    same(await second.dst.read(), [7, 0, 7, 0]);
    same(await second.counter.read(), [42]);
    same(counter, [40]);
}

export async function anArrayMayBeBothInputAndOutput({ device, program }) {
    const bytes = Uint8Array.from({ length: 4099 }, (_, i) => i % 251);
    const array = await device.upload(bytes);
    await program.run("reverse", { src: array, dst: array });
    same(await array.read(), bytes.reverse());
}

export async function oddAndEmptySizes({ program }) {
    for (const length of [0, 1, 2, 3, 5]) {
        const src = Uint8Array.from({ length: 9 }, (_, i) => i).subarray(1, 1 + length);
        same(await (await program.run("reverse", { src })).dst.read(), [...src].reverse());
    }
}

export async function stridesAndOffsetsChooseTheElements({ device, program }) {
    const data = Int32Array.from({ length: 101 }, (_, i) => i - 1).subarray(1);
    for (const [shape, strides, first] of [
        [[2, 3], [1, 2], 0],
        [[3, 2], [5, 1], 1],
        [[2, 20], [-30, 1], 40],
        [[2, 3], [0, -2], 4],
        [[1, 3], [77, 1], 97],
        [[0, 3], [999, 999], 0],
        [[2, 2], undefined, 6],
    ]) {
        const [down, across] = strides ?? [shape[1], 1];
        const at = (_, i) => first + Math.floor(i / shape[1]) * down + (i % shape[1]) * across;
        const wanted = Array.from({ length: shape[0] * shape[1] }, at);
        const src = { data, shape, strides, offset: 4 * first };
        same(await (await program.run("table", { src })).dst.read(), wanted);
        same(await (await device.upload(src)).read(), wanted);
    }
    const counter = { data: Uint32Array.of(1, 40), shape: [1], offset: 4 };
    const marked = await program.run("mark", { at: 1, counter, dst: { data, shape: [4], strides: [3] } });
    same([...(await marked.counter.read()), ...(await marked.dst.read())], [41, 0, 7, 6, 9]);
}

export async function noFieldIsIgnored({ weft, device, program }) {
    const data = ints(1, 2);
    for (const [call, message] of [
        [() => program.run("scale", { src: { data, stride: [1] }, by: 1 }), /^'src' cannot have 'stride', only data, /],
        [() => program.run("scale", { src: { data, gpuBuffer: {} }, by: 1 }), /^'src' cannot have 'gpuBuffer'/],
        [() => device.upload({ data, dtype: "u32" }), /^the upload cannot have 'dtype'/],
        [() => device.upload(data, { type: "f32" }), /^the options for an array cannot have 'type'/],
        [
            () => weft.openDevice({ device: "wasm" }),
            "the options cannot have 'device', only kind, gpuDevice, print, threads",
        ],
        [() => weft.openDevice(1), /^openDevice takes a kind, or an object/],
        [() => weft.openDevice({ threads: -1 }), "threads must be a whole number, 0 or more"],
        [() => weft.openDevice({ kind: "cuda", gpuDevice: { queue: {} } }), /of the kind webgpu$/],
    ]) {
        await refused(call(), "invalid argument", message);
    }
}

export async function scratchGrowsAndIsReused({ program }) {
    for (const length of [3, 5000, 40]) {
        const { dst } = await program.run("running", { src: new Int32Array(length).fill(1) });
        same(
            await dst.read(),
            Array.from({ length }, (_, i) => length - i),
        );
    }
}

export async function scalarsAndTypesWithoutATypedArray({ program }) {
    const scalars = { on: true, small: -128, big: 2n ** 64n - 1n, half: 0.1 };
    const bits = Uint16Array.of(0, 0xc100);
    for (const halves of [bits, ...(globalThis.Float16Array ? [new Float16Array(bits.buffer)] : [])]) {
        const { ints, floats } = await program.run("echo", { ...scalars, flags: Uint8Array.of(0, 1), halves });
        same(await ints.read(), [3n, 872n, 2n ** 64n - 1n]);
        same(await floats.read(), [0.0999755859375, -2.5]);
    }
}

export async function wrongArgumentsAreRefused({ program }) {
    const src = ints(1, 2);
    const cases = [
        [{ src: undefined }, "'src' has not been given"],
        [{ by: 0 }, /by != 0/],
        [{ by: 1.5 }, "'by' must be i32, but f64 was given"],
        [{ by: 2 ** 31 }, "'by' must be i32, which cannot hold 2147483648"],
        [{ by: "2" }, "'by' must be i32, but a string was given"],
        [{ by: src }, "'by' must be i32, but i32[2] was given"],
        [{ src: 1 }, "'src' must be an array, but a scalar was given"],
        [{ src: [1, 2] }, /^'src' must be { data, shape } with a typed array/],
        [{ src: new Float32Array(2) }, "'src' must be i32[N], but f32[2] was given"],
        [{ src: { data: src, shape: [1, 2] } }, "'src' must be i32[N], but i32[1, 2] was given"],
        [{ src: { data: src, shape: [3] } }, "8 bytes were given for 'src', but i32[3] has 12"],
        [{ src: { data: src, shape: [-2] } }, /^the shape of 'src' must be/],
        [{ src: { data: src, shape: [2], strides: [2] } }, "'src' as i32[2] spans bytes 0..12, but its buffer has 8"],
        [{ src: { data: src, shape: [2], strides: [-1] } }, /spans bytes -4\.\.4/],
        [{ src: { data: src, shape: [2], strides: [1, 1] } }, /^the strides of 'src' must be/],
        [{ src: { data: src, shape: [2], strides: [0.5] } }, /^the strides of 'src' must be/],
        [{ src: { data: src, strides: [1] } }, "'src' needs a shape beside its strides or offset"],
        [{ src: { data: src, shape: [1], offset: 1 } }, "the offset of 'src', 1, is no multiple of 4"],
        [{ src: { data: src, type: "int" } }, /^the type of 'src' must be one of bool, i8/],
        [{ src: new DataView(src.buffer) }, /^the type of 'src' must be/],
        [{ dst: ints(0) }, "axis 0 of 'dst' has extent 1, but must be N = 2, as axis 0 of 'src' is"],
    ];
    for (const [change, message] of cases) {
        await refused(program.run("scale", { src, by: 1, ...change }), "invalid argument", message);
    }
    await refused(
        program.run("scale", { scr: src }),
        "not found",
        "'scale' has no parameter 'scr'; it has 'src', 'by', 'dst'",
    );
    await refused(program.run("blur"), "not found", /^there is no entry 'blur'; the bundle has 'scale', 'reverse'/);
    same(await (await program.run("scale", { src, by: 3 })).dst.read(), [3, 6]);
}

export async function wrongBundlesAreRefused({ device, bytes }) {
    const cut = bytes.slice(0, 100);
    await refused(device.load(cut), "invalid bundle", "cannot read this bundle: it is cut short");
    await refused(device.load([1]), "invalid argument", "load needs a URL, an unread Response, a Blob or bytes");
}

export async function aBundleComesFromAnAddressOrAResponse({ device, bundle, bytes }) {
    const response = await fetch(bundle);
    for (const source of [bundle, new URL(bundle), new Request(bundle), response, fetch(bundle), new Blob([bytes])]) {
        const program = await device.load(source);
        same(await (await program.run("scale", { src: ints(4), by: 2 })).dst.read(), [8]);
    }
    await refused(device.load(response), "invalid argument", /an unread Response/);
    await refused(device.load(new Response("", { status: 404 })), "not found", /: the server answered 404$/);
    const address = URL.createObjectURL(new Blob(["<!doctype html>"]));
    await refused(device.load(address), "invalid bundle", /it does not start as a Weft bundle does$/);
}

export async function everythingIsDisposable({ device, program }) {
    const src = await device.upload(ints(1));
    const counter = await device.upload(Uint32Array.of(1));
    const results = await program.run("mark", { at: 0, counter });
    same(Object.keys(results), ["counter", "dst"]);
    results[Symbol.dispose]();
    await refused(results.dst.read(), "destroyed", "the buffer has been destroyed");
    same(await counter.read(), [2]);
    counter[Symbol.dispose]();
    await refused(counter.read(), "destroyed", "the buffer has been destroyed");

    const running = program.run("scale", { src, by: 3 });
    program[Symbol.dispose]();
    same(await (await running).dst.read(), [3]);
    await refused(program.run("scale", { src, by: 3 }), "destroyed", "the program has been destroyed");
    device[Symbol.dispose]();
    await refused(src.read(), "destroyed", "the device has been destroyed");
}

export async function bestIsTheDefaultDevice({ weft }) {
    const devices = await Promise.all([undefined, "best", { kind: "best" }].map(weft.openDevice));
    same(new Set(devices.map(({ kind }) => kind)).size, 1);
    for (const device of devices) device.destroy();
}

export async function callsWaitForALoopWithoutAwaiting({ device, program }) {
    const [total, by] = [await device.upload(ints(0)), ints(1)];
    const reads = ["repeat", "reach", "repeat"].map((entry) => {
        const step = { data: by, shape: [1] };
        program.run(entry, { total, step, count: 600 * by[0] });
        by[0]++;
        return total.read();
    });
    total.destroy();
    same(await Promise.all(reads).then((all) => all.map(([value]) => value)), [600, 1200, 6600]);
}

export async function aSignalStopsALoop({ device, program }) {
    const total = await device.upload(ints(0));
    for (const entry of ["repeat", "reach"]) {
        const signal = AbortSignal.timeout(30);
        const running = program.run(entry, { total, step: ints(0), count: 2 ** 31 - 1 }, { signal });
        const later = program.run("scale", { src: ints(2), by: 3 });
        same(await running.catch((error) => error.name), "TimeoutError");
        same(await (await later).dst.read(), [6]);
    }
}

export async function destroyingTheDeviceEndsALoop({ device, program }) {
    const total = await device.upload(ints(0));
    const calls = [program.run("reach", { total, step: ints(0), count: 1 }), total.read()];
    setTimeout(() => device.destroy(), 10);
    await Promise.all(calls.map((call) => refused(call, "destroyed", "the device has been destroyed")));
}

export async function aBundleIsCopiedFromAnyOffset({ device, bytes }) {
    const shifted = new Uint8Array(bytes.byteLength + 1).subarray(1);
    shifted.set(new Uint8Array(bytes));
    const loading = device.load(shifted);
    shifted.fill(0);
    same(await (await (await loading).run("scale", { src: ints(4), by: 2 })).dst.read(), [8]);
}

export async function arraysBelongToOneDevice({ weft, device, program }) {
    const other = await weft.openDevice({ kind: device.kind });
    const src = await other.upload(ints(1));
    const message = `'src' is on another device (${device.kind}) than the program (${device.kind})`;
    await refused(program.run("scale", { src, by: 1 }), "invalid argument", message);
    other.destroy();
}

export async function useAfterDestroyIsRefused({ device, program }) {
    const [src, kept] = [await device.upload(ints(1)), await device.upload(ints(2))];
    src.destroy();
    src.destroy();
    await refused(src.read(), "destroyed", "the buffer has been destroyed");
    await refused(program.run("scale", { src, by: 1 }), "destroyed", "the buffer of 'src' has been destroyed");
    device.destroy();
    for (const call of [() => kept.read(), () => program.run("scale", { src: kept, by: 1 }), () => device.finish()]) {
        await refused(call(), "destroyed", "the device has been destroyed");
    }
    kept.destroy();
}

export async function unknownKindsAreRefused({ weft }) {
    await refused(weft.openDevice({ kind: "cuda" }), "not found", /^there is no driver 'cuda'/);
    await refused(weft.openDevice({ gpuDevice: {} }), "invalid argument", /^gpuDevice must be a GPUDevice/);
}
