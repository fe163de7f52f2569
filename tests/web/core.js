// The reader, the plan interpreter and scalars, for test_core.py to hold against the native runtime.
import { readFileSync } from "node:fs";
import { readBundle } from "../../web/src/bundle.js";
import { checkFamily } from "../../web/src/plan.js";
import { scalarBits } from "../../web/src/scalar.js";

/** Gives, for each list of changes to the bundle's words, what `use` made of it or the message of its refusal. */
function withEach(path, mutants, use) {
    const original = readFileSync(path);
    return mutants.map((changes) => {
        const bytes = new Uint8Array(original);
        const words = new Uint32Array(bytes.buffer);
        for (const [index, word] of changes) words[index] = word;
        try {
            return use(readBundle(bytes));
        } catch (error) {
            if (error.name !== "WeftError") throw error;
            return error.message;
        }
    });
}

export const read = (path, mutants) => withEach(path, mutants, () => null);

/** The entry takes two scalars, and fails a check. */
export const refusals = (path, mutants, pairs) =>
    pairs.flatMap((pair) =>
        withEach(path, mutants, ([entry]) => checkFamily({ entry, scalars: pair.map(BigInt), shapes: [] })),
    );

export const narrow = (type, texts) => texts.map((text) => Number(scalarBits(Number(text), { type })));
