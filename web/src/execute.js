// Hands the dispatches of a checked call to the driver.
/** @import { Context } from "./context.js" */
/** @import { Binding, Dispatch, Parameter, Variant } from "./internal.js" */
/** @import { Call } from "./plan.js" */
/** @import { Source } from "./source.js" */
import { chooseVariant } from "./choose.js";

/** How long a batch of turns should take, and so how soon a signal stops a loop. */
const BATCH_MS = 20;

/** @param {Parameter} parameter */
export const isWritten = ({ role }) => role === "output" || role === "inout";

/**
 * Of two arguments in one buffer, an input goes through a copy; of two written ones, the later, so that it is
 * written last.
 * @type {(parameters: Parameter[], bindings: Binding[]) => boolean[]}
 */
function findOverlaps(parameters, bindings) {
    const overlaps = parameters.map(() => false);
    bindings.forEach((second, later) =>
        bindings.forEach((first, earlier) => {
            if (earlier >= later || first.memory !== second.memory) return;
            if (isWritten(parameters[earlier])) overlaps[later] = true;
            else if (isWritten(parameters[later])) overlaps[earlier] = true;
        }),
    );
    return overlaps;
}

/**
 * Submits the dispatches, a batch of turns at a time. Between batches it yields what the next must wait for.
 * @param {Context} context
 * @param {ReturnType<typeof chooseVariant>} work
 * @param {Binding[]} bindings The parameters', and then the scratch buffers'.
 * @param {number} firstScratch
 */
function* submitInBatches(context, { variant, items }, bindings, firstScratch) {
    const { driver } = context;
    // Waiting for a GPU takes milliseconds, however little it has to do.
    const fewestTurns = driver.gpuDevice ? 256 : 4;
    /** @type {Dispatch[]} */
    const batch = [];
    let [turns, mostTurns, start] = [0, fewestTurns, performance.now()];
    let lastPause = start;
    for (const item of items) {
        if (!("goesOn" in item)) {
            const buffers = item.buffers.map((i) => (typeof i === "number" ? bindings[i] : context.constant(i)));
            batch.push({ ...item, bindings: buffers });
            continue;
        }
        const isFull = ++turns > mostTurns;
        if (!isFull && item.gate === undefined) continue;
        driver.execute(variant.loaded, batch.splice(0));
        yield item.gate === undefined
            ? driver.finish()
            : driver
                  .read({ ...bindings[firstScratch + item.gate], bytes: 4 })
                  .then((flag) => (item.goesOn = new Int32Array(flag)[0] !== 0));
        const now = performance.now();
        if (now - start > BATCH_MS) mostTurns = Math.max(mostTurns / 2, fewestTurns);
        else if (isFull) mostTurns *= 2;
        // Work on the calling thread never gives way by itself.
        if (driver.threads === 0 && now - lastPause > BATCH_MS) {
            yield new Promise((resume) => setTimeout(resume));
            lastPause = performance.now();
        }
        [turns, start] = [0, performance.now()];
    }
    driver.execute(variant.loaded, batch);
}

/**
 * Chooses a variant, and gives each array argument's memory. The work is in `steps`, each of which needs a call.
 * @param {Context} context
 * @param {Call} call
 * @param {Source[]} sources
 */
export function prepareRun(context, call, sources) {
    const { driver } = context;
    const { parameters } = call.entry;
    const offsets = sources.map((source) => (source.isBorrowed ? source.place().offset : 0));
    /** @type {(variant: Variant, parameter: number) => boolean} */
    const isAligned = (variant, i) => offsets[i] % variant.layouts[i].alignment === 0;
    const work = chooseVariant(driver, call, (variant) => offsets.every((_, i) => isAligned(variant, i)));
    const originals = sources.map((source) => source.place());

    /** @returns {Generator<Promise<unknown>, void>} */
    function* steps() {
        const overlaps = findOverlaps(parameters, originals);
        const bindings = originals.map((original, i) => {
            if (!overlaps[i] && isAligned(work.variant, i)) return original;
            const staged = context.temporary(original.bytes);
            driver.copy(staged, original);
            return staged;
        });
        work.scratch.forEach((bytes, i) => (bindings[parameters.length + i] = context.scratch(i, bytes)));
        yield* submitInBatches(context, work, bindings, parameters.length);
        originals.forEach((original, i) => {
            if (!isWritten(parameters[i])) return;
            if (bindings[i] !== original) driver.copy(original, bindings[i]);
            sources[i].writeBack?.(original);
        });
    }
    return { originals, steps: steps() };
}
