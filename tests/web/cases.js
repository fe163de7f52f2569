// Runs what test_cases.py sends. An array travels as its type, its shape and its bytes in base 64.
import { openDevice } from "../build/web/weft.js";

function decoded(value) {
    const { base64, type, shape } = value;
    return base64 === undefined ? value : { type, shape, data: Uint8Array.fromBase64(base64) };
}

async function encoded(array) {
    const { buffer } = await array.read();
    return { type: array.type, shape: array.shape, base64: new Uint8Array(buffer).toBase64() };
}

/** Gives each call's outputs by name, or the message that it was refused with. */
export async function runCalls(kind, bundle, calls) {
    const device = await openDevice({ kind });
    const program = await device.load(await (await fetch(bundle)).arrayBuffer());
    const results = [];
    for (const call of calls) {
        const args = Object.fromEntries(Object.entries(call).map(([name, value]) => [name, decoded(value)]));
        try {
            const outputs = await program.run(program.entries[0].name.split("<")[0], args);
            for (const name in outputs) outputs[name] = await encoded(outputs[name]);
            results.push(outputs);
        } catch (error) {
            if (error.name !== "WeftError") throw error;
            results.push(error.message);
        }
    }
    device.destroy();
    return results;
}

/** Returns why a loop that never ends was stopped, and what a run gives afterwards. */
export async function abortLoop(kind, bundle) {
    const device = await openDevice({ kind });
    const program = await device.load(await (await fetch(bundle)).arrayBuffer());
    const signal = AbortSignal.timeout(100);
    const reason = await program.run("count", { by: 0 }, { signal }).catch((error) => error.name);
    const { dst } = await program.run("count", { by: 3 });
    const [last] = await dst.read();
    device.destroy();
    return [reason, last];
}

/** The first error or warning of each module that has one. */
export async function complaintsAbout(modules) {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    device.pushErrorScope("validation");
    const complaints = [];
    for (const code of modules) {
        const [first] = (await device.createShaderModule({ code }).getCompilationInfo()).messages;
        if (first) complaints.push(`${first.message} in: ${code.split("\n")[first.lineNum - 1]}`);
    }
    device.destroy();
    return complaints;
}
