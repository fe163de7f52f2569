/** @import { ElementType, Surface } from "../weft.js" */
/** @import { Context } from "./context.js" */
/** @import { Binding } from "./internal.js" */
/** @import { Source } from "./source.js" */
import { WeftError, invalidArgument } from "./error.js";
import { checkSurface, drawImage, formToDraw } from "./image.js";
import { Resource, TYPES } from "./types.js";

export class DeviceArray extends Resource {
    #context;
    #binding;
    #isPlanar;
    #isDestroyed = false;

    /**
     * @param {Context} context
     * @param {{type: ElementType, shape: readonly number[], isBorrowed?: boolean}} source
     * @param {Binding} binding A temporary of the current call, unless it is borrowed.
     * @param {boolean} [isPlanar] Settles how to draw an array that could hold its channels at either end.
     */
    constructor(context, { type, shape, isBorrowed }, binding, isPlanar) {
        super();
        this.#context = context;
        this.#binding = binding;
        this.#isPlanar = isPlanar;
        this.type = type;
        this.shape = Object.freeze(shape);
        this.gpuBuffer = context.driver.gpuDevice && /** @type {GPUBuffer} */ (binding.memory);
        this.offset = binding.offset;
        Object.freeze(this);
        if (!isBorrowed) context.keep(this, binding.memory);
    }

    /** @type {(array: DeviceArray, context: Context, what: string) => Source} */
    static asSource(array, context, what) {
        if (array.#context !== context) {
            const [own, other] = [array.#context, context].map(({ driver }) => driver.kind);
            throw invalidArgument(`${what} is on another device (${own}) than the program (${other})`);
        }
        const binding = array.#alive(`the buffer of ${what}`);
        return { type: array.type, shape: array.shape, place: () => binding, isBorrowed: true };
    }

    async read() {
        const context = this.#context;
        const bytes = await context.call(() => {
            const binding = this.#alive();
            return context.inTurn(() => context.driver.read(binding));
        });
        return new TYPES[this.type].array(bytes);
    }

    /** @param {Surface} surface */
    draw(surface) {
        const context = this.#context;
        return context.call(() => {
            const [binding, form] = [this.#alive(), formToDraw(this, this.#isPlanar)];
            checkSurface(context.driver, "what is drawn on", surface, form);
            return context.inTurn(() => drawImage(context.driver, binding, form, surface));
        });
    }

    destroy() {
        this.#isDestroyed = true;
        this.#context.release(this, this.#binding.memory);
    }

    #alive(what = "the buffer") {
        if (this.#isDestroyed) throw new WeftError("destroyed", `${what} has been destroyed`);
        return this.#binding;
    }
}
