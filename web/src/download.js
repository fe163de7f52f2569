// Gets a bundle and its weights from wherever the caller has them.
import { readBundle } from "./bundle.js";
import { WeftError, invalidArgument } from "./error.js";
import { bytesIn, classOf } from "./types.js";

/** @type {(given: any) => Promise<Uint8Array<ArrayBuffer>>} Bytes in memory are copied before this returns. */
async function bytesFrom(given) {
    if (ArrayBuffer.isView(given)) return bytesIn(given).slice();
    if (/ArrayBuffer/.test(classOf(given))) return new Uint8Array(given).slice();
    const isAddress = typeof given === "string" || /^(URL|Request)$/.test(classOf(given));
    if (!isAddress && (!given?.arrayBuffer || given.bodyUsed))
        throw invalidArgument("load needs a URL, an unread Response, a Blob or bytes");
    try {
        const response = isAddress ? await fetch(given) : given;
        if (response.ok === false) throw new Error(`the server answered ${response.status}`);
        return new Uint8Array(await response.arrayBuffer());
    } catch (error) {
        throw new WeftError("not found", `cannot load '${given.url ?? given.name ?? given}': ${Object(error).message}`);
    }
}

/**
 * Weights that are not given come from beside the bundle, if that has an address.
 * @type {(bundle: any, weights: unknown) => Promise<import("./internal.js").Entry[]>}
 */
export async function downloadBundle(bundle, weights) {
    const [bytes, weightBytes] = await Promise.all([bytesFrom(bundle), weights ? bytesFrom(weights) : undefined]);
    try {
        return readBundle(bytes, weightBytes);
    } catch (error) {
        const file = Object(error).missingFile;
        const address = typeof bundle === "string" ? bundle : (bundle.url ?? bundle.href);
        if (!file || !address || /^(blob|data):/.test(address)) throw error;
        return readBundle(bytes, await bytesFrom(address.replace(/[^/?#]*([?#].*)?$/, encodeURIComponent(file))));
    }
}
