// A bundle's header and section table; docs/bundle.md explains them.
import { WeftError } from "./error.js";

const MAGIC = [0x89, 0x57, 0x46, 0x42, 0x0d, 0x0a, 0x1a, 0x0a];
const VERSION = 1;
const CHECKSUM_START = 16;
const HEADER_BYTES = 56;
const SECTION_BYTES = 24;
const REQUIRED = 1;
export const ALIGNMENT = 8;

export const STRINGS = 0;
export const BLOBS = 1;
export const WORDS = 2;
export const ENTRIES = 3;
export const PARAMETERS = 4;
export const EXTENTS = 5;
export const DIMENSIONS = 6;
export const STEPS = 7;
export const CHECKS = 8;
export const VARIANTS = 9;
export const LAYOUTS = 10;
export const MODULES = 11;
export const FUNCTIONS = 12;
export const DISPATCHES = 13;
export const CONSTANTS = 14;
export const WEIGHTS = 15;

/** By kind. Those after `WORDS` may grow. */
const RECORD_BYTES = [1, 1, 4, 88, 20, 8, 12, 24, 16, 112, 12, 44, 64, 32, 48, 80];

/** @type {(condition: unknown, problem: string, missingFile?: string) => asserts condition} */
export const demand = (condition, problem, missingFile) => {
    if (condition) return;
    throw Object.assign(new WeftError("invalid bundle", `cannot read this bundle: ${problem}`), { missingFile });
};

/** @param {Uint8Array} bytes */
function crc32(bytes) {
    const table = Int32Array.from({ length: 256 }, (_, byte) => {
        for (let bit = 0; bit < 8; bit++) byte = (byte >>> 1) ^ (byte & 1 ? 0xedb88320 : 0);
        return byte;
    });
    return ~bytes.reduce((crc, byte) => (crc >>> 8) ^ table[(crc ^ byte) & 0xff], -1) >>> 0;
}

/**
 * Checks the header, and finds each kind's section. One that the file lacks is empty.
 * @param {Uint8Array} bytes
 * @param {Uint32Array} words The same memory.
 */
export function readSections(bytes, words) {
    let size = bytes.length;
    const isBundle = MAGIC.every((byte, i) => i >= size || bytes[i] === byte);
    demand(isBundle, "it does not start as a Weft bundle does");
    demand(size >= HEADER_BYTES, "it is cut short");
    const [, , version, checksum, fileBytes, sectionCount] = words;
    demand(version === VERSION, "its format version is one that this runtime does not know");
    demand(size >= fileBytes, "it is cut short");
    demand(fileBytes >= HEADER_BYTES, "it is longer than its header says");
    size = fileBytes;
    demand(checksum === crc32(bytes.subarray(CHECKSUM_START, size)), "it is damaged: its checksum does not match");
    demand(HEADER_BYTES + sectionCount * SECTION_BYTES <= size, "its section table is too long");

    const absent = { offset: 0, count: 0, stride: 0 };
    const sections = RECORD_BYTES.map(() => absent);
    for (let i = 0; i < sectionCount; i++) {
        const [kind, flags, offset, count, stride] = words.subarray((HEADER_BYTES + i * SECTION_BYTES) / 4);
        demand(offset % ALIGNMENT === 0 && offset + count * stride <= size, "a section lies outside it");
        if (kind >= sections.length) {
            const problem = "it needs a later runtime: it has a required section that this one does not know";
            demand(!(flags & REQUIRED), problem);
            continue;
        }
        const alignment = kind === STEPS || kind === VARIANTS || kind >= CONSTANTS ? 8 : 4;
        const fits =
            kind <= WORDS ? stride === RECORD_BYTES[kind] : stride >= RECORD_BYTES[kind] && stride % alignment === 0;
        demand(fits && sections[kind] === absent, "a section is repeated, or its records have the wrong size");
        sections[kind] = { offset, count, stride };
    }
    return sections;
}
