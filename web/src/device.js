/** @import { ImageOptions } from "../weft.js" */
/** @import { Driver, Variant } from "./internal.js" */
import { DeviceArray } from "./array.js";
import { readBundle } from "./bundle.js";
import { mayRun } from "./choose.js";
import { Context } from "./context.js";
import { WeftError, checkFields, invalidArgument } from "./error.js";
import { isImage } from "./image.js";
import { Program } from "./program.js";
import { sourceOf } from "./source.js";
import { bytesIn } from "./types.js";

/** @param {unknown} bytes */
function copyOf(bytes) {
    if (ArrayBuffer.isView(bytes)) return bytesIn(bytes).slice();
    if (/ArrayBuffer/.test(Object(bytes)[Symbol.toStringTag])) {
        return new Uint8Array(/** @type {ArrayBuffer} */ (bytes)).slice();
    }
    throw invalidArgument("load needs a bundle's bytes, as from `await response.arrayBuffer()`");
}

/** @type {(driver: Driver, variant: Variant) => Promise<void>} */
async function loadVariant(driver, variant) {
    try {
        variant.loaded = await driver.load(variant);
    } catch (error) {
        if (!(error instanceof WeftError) || error.status !== "unsupported") throw error;
        variant.refusal = error.message;
    }
}

export class Device {
    #context;

    /** @param {Driver} driver */
    constructor(driver) {
        this.#context = new Context(driver);
        this.kind = driver.kind;
        this.name = driver.name;
        this.gpuDevice = driver.gpuDevice;
    }

    /**
     * @param {unknown} bytes
     * @param {{weights?: unknown}} [options]
     */
    load(bytes, options = {}) {
        const context = this.#context;
        const { driver } = context;
        return context.call(async () => {
            checkFields("the options for a bundle", options, ["weights"]);
            const entries = readBundle(copyOf(bytes), options.weights ? copyOf(options.weights) : undefined);
            // All that takes a promise is done here, so that a run is queued before `run` returns.
            const variants = entries.flatMap((entry) => entry.variants).filter((variant) => mayRun(driver, variant));
            await Promise.all(variants.map((variant) => loadVariant(driver, variant)));
            return new Program(context, entries);
        });
    }

    /**
     * @param {unknown} given
     * @param {ImageOptions} [options]
     */
    upload(given, options = {}) {
        const context = this.#context;
        return context.call(() => {
            const [kind, known] = isImage(given) ? ["an image", ["type", "channels"]] : ["an array", []];
            checkFields(`the options for ${kind}`, options, [...known, "planar"]);
            const source = sourceOf(context, "the upload", given, () => options);
            return new DeviceArray(context, source, source.place(), options.planar);
        });
    }

    async finish() {
        await this.#context.call(() => this.#context.driver.finish?.());
    }

    destroy() {
        this.#context.destroy();
    }
}
