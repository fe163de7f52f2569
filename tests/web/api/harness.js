// Each export of this folder's other files is a test, which is given the module, a device, and programs.weft on it.

export function same(got, wanted) {
    const show = (value) =>
        JSON.stringify(ArrayBuffer.isView(value) ? [...value] : value, (_, v) => (typeof v === "bigint" ? `${v}n` : v));
    if (show(got) !== show(wanted)) throw new Error(`got ${show(got)}, not ${show(wanted)}`);
}

export function near(got, wanted, tolerance) {
    if (got.length !== wanted.length || !wanted.every((value, i) => Math.abs(got[i] - value) <= tolerance))
        same(got, wanted);
}

export async function refused(promise, status, message) {
    const error = await promise.then(
        () => new Error("it was accepted"),
        (error) => error,
    );
    const matches = message instanceof RegExp && message.test(error.message);
    same([error.name, error.status, error.message], ["WeftError", status, matches ? error.message : `${message}`]);
}

/** Lets finalisers run too. */
export async function collectGarbage() {
    for (let turn = 0; turn < 2; turn++) {
        globalThis.gc();
        await new Promise((resolve) => setTimeout(resolve, 5));
    }
}

/** Runs one test of a file, or all of them. Gives how many ran. */
export async function run({ module, bundle, kind, threads, file, name }) {
    const weft = await import(module);
    const bytes = await (await fetch(bundle)).arrayBuffer();
    const tests = await import(`./${file}.js`);
    const names = name ? [name] : Object.keys(tests);
    for (const each of names) {
        const device = await weft.openDevice({ kind, threads });
        await tests[each]({ weft, bundle, bytes, device, program: await device.load(bytes) });
        device.destroy();
    }
    return names.length;
}
