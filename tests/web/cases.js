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
    const device = await openDevice({ kind, threads: 3 });
    const program = await device.load(bundle);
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
