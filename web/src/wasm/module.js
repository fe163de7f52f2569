// Compiles a variant's WebAssembly.
import { unsupported } from "../error.js";

/**
 * A module must say that the memory it imports is shared. That is its first import, in its second section.
 * @param {Uint8Array} bytes
 */
function forSharedMemory(bytes) {
    let at = 9;
    let typeBytes = 0;
    for (let shift = 0; !shift || bytes[at - 1] > 127; shift += 7) typeBytes |= (bytes[at++] & 127) << shift;
    const importBytes = at + typeBytes + 1;
    const limits = importBytes + 14;
    const changed = new Uint8Array(bytes.length + 3);
    changed.set(bytes, 3);
    changed.set(bytes.subarray(0, limits));
    changed.set([3, 0, 128, 128, 4], limits); // Shared, from 0 to 65536 pages.
    changed[importBytes] += 3;
    return changed;
}

/**
 * Gives the last of the modules that this engine takes. They are the same code, for ever more features.
 * @type {(modules: import("../internal.js").Code["modules"], isShared: boolean) => Promise<WebAssembly.Module>}
 */
export async function compile(modules, isShared) {
    const { bytes } = modules[modules.length - 1];
    try {
        return await WebAssembly.compile(isShared ? forSharedMemory(bytes) : bytes);
    } catch (error) {
        if (modules.length > 1) return compile(modules.slice(0, -1), isShared);
        throw unsupported(Object(error).message);
    }
}
