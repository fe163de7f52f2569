/** @import { ImageOptions } from "../weft.js" */
/** @import { Driver, Variant } from "./internal.js" */
import { DeviceArray } from "./array.js";
import { mayRun } from "./choose.js";
import { Context } from "./context.js";
import { downloadBundle } from "./download.js";
import { WeftError, checkFields } from "./error.js";
import { isBlob, isImage, withDecoded } from "./image.js";
import { Program } from "./program.js";
import { sourceOf } from "./source.js";
import { Resource } from "./types.js";

/** @type {(driver: Driver, variant: Variant) => Promise<void>} */
async function loadVariant(driver, variant) {
    try {
        variant.loaded = await driver.load(variant);
    } catch (error) {
        if (!(error instanceof WeftError) || error.status !== "unsupported") throw error;
        variant.refusal = error.message;
    }
}

export class Device extends Resource {
    #context;

    /** @param {Driver} driver */
    constructor(driver) {
        super();
        this.#context = new Context(driver);
        this.kind = driver.kind;
        this.name = driver.name;
        this.threads = driver.threads;
        this.gpuDevice = driver.gpuDevice;
    }

    /**
     * @param {unknown} bundle
     * @param {{weights?: unknown}} [options]
     * @returns {Promise<any>} A `Program`, of whichever entries the caller says.
     */
    async load(bundle, options = {}) {
        const context = this.#context;
        const { driver } = context;
        checkFields("the options for a bundle", options, ["weights"]);
        const entries = await downloadBundle(bundle instanceof Promise ? await bundle : bundle, options.weights);
        // All that takes a promise is done here, so that a run is queued before `run` returns.
        const variants = entries.flatMap((entry) => entry.variants).filter((variant) => mayRun(driver, variant));
        await context.call(() => Promise.all(variants.map((variant) => loadVariant(driver, variant))));
        return new Program(context, entries);
    }

    /**
     * @param {unknown} given
     * @param {ImageOptions} [options]
     * @returns {Promise<DeviceArray>}
     */
    async upload(given, options = {}) {
        if (isBlob(given)) return withDecoded("the upload", given, (image) => this.upload(image, options));
        const context = this.#context;
        /** @type {DeviceArray | undefined} */
        let array;
        try {
            return await context.call(() => {
                const [kind, known] = isImage(given) ? ["an image", ["type", "channels"]] : ["an array", []];
                checkFields(`the options for ${kind}`, options, [...known, "planar"]);
                const source = sourceOf(context, "the upload", given, () => options);
                return (array = new DeviceArray(context, source, source.place(), options.planar));
            });
        } catch (error) {
            array?.destroy();
            throw error;
        }
    }

    async finish() {
        const context = this.#context;
        await context.call(() => context.inTurn(context.driver.finish));
    }

    destroy() {
        this.#context.destroy();
    }
}
