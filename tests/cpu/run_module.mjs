// run_image.c for WebAssembly: it takes the same job and gives the same output. The memory has no unmapped pages, so
// a margin around each array catches stray stores, and changes between the two runs to catch loads that matter.
import { readFileSync } from "node:fs";

const PAGE = 65536;
const MARGIN = 4096;
const STACK = 16 * PAGE;

const job = readFileSync(0);
let at = 0;
const readBytes = (count) => job.subarray(at, (at += count));
const readWord = () => Number(readBytes(8).readBigUInt64LE());

const module = new WebAssembly.Module(readBytes(readWord()));
const constantBytes = at;
readWord();
const grid = [readWord(), readWord(), readWord()];
const filler = readWord() ? 0x5a : 0xa5;
const sharedBytes = readWord();
const [scalarCount, bufferCount] = [readWord(), readWord()];

const pages = Math.ceil((STACK + job.length + sharedBytes + (bufferCount + 8) * 2 * MARGIN) / PAGE);
const memory = new WebAssembly.Memory({ initial: pages });
const heap = Buffer.from(memory.buffer).fill(filler);
const blocks = [];
function place(bytes) {
    const start = Math.ceil(((blocks.at(-1)?.end ?? STACK) + MARGIN) / 64) * 64;
    blocks.push({ start, end: start + bytes.length });
    heap.set(bytes, start);
    return start;
}
const words = (values) => new Uint8Array(Uint32Array.from(values).buffer);

const scalars = place(readBytes(8 * scalarCount));
const buffers = Array.from({ length: bufferCount }, () => place(readBytes(readWord())));
const arrays = blocks.slice(1);
const launch = place(words([place(words(buffers)), scalars, 0, 0, ...grid]));
const shared = place(Buffer.alloc(sharedBytes, 0xa5));

let printed = "";
function print(_context, format, count, types, values) {
    printed += heap.toString("utf8", format, heap.indexOf(0, format));
    for (let i = 0; i < count; ++i)
        printed += ` ${heap[types + i]}:${heap.readBigUInt64LE(values + 8 * i).toString(16)}`;
    printed += "\n";
}

const stack = new WebAssembly.Global({ value: "i32", mutable: true }, STACK);
const env = { memory, __memory_base: place(Buffer.alloc(constantBytes)), __stack_pointer: stack, print };
const [group] = Object.values(new WebAssembly.Instance(module, { env }).exports);
for (let z = 0; z < grid[2]; ++z) {
    for (let y = 0; y < grid[1]; ++y) {
        for (let x = 0; x < grid[0]; ++x) group(launch, x, y, z, shared);
    }
}

const margins = blocks.map(({ start }, i) => heap.subarray(blocks[i - 1]?.end ?? STACK, start));
if (margins.some((margin) => margin.some((byte) => byte !== filler))) throw new Error("a store went astray");
process.stdout.write(
    Buffer.concat([Buffer.from(`${printed}\0`), ...arrays.map(({ start, end }) => heap.subarray(start, end))]),
);
