// Small steps that the driver's files share. The flags are spelt out because a binding for Node need not define them.
/** @import { Binding } from "../internal.js" */
import { roundUp } from "../types.js";

const COPY_SRC = 0x4;
const COPY_DST = 0x8;
export const READBACK_USAGE = 0x1 | COPY_DST;
export const UNIFORM_USAGE = 0x40 | COPY_DST;
export const ARRAY_USAGE = 0x80 | COPY_SRC | COPY_DST;

/** Of a binding's offset, on every device. */
export const BINDING_ALIGNMENT = 256;
/** The widest access that compiled code makes. */
export const PIECE_BYTES = 16;
export const MOST_GROUPS = 65535;

/** @type {(device: GPUDevice, bytes: number, usage?: number) => GPUBuffer} In whole pieces, and never empty. */
export const createBuffer = (device, bytes, usage = ARRAY_USAGE) =>
    device.createBuffer({ size: roundUp(bytes || 1, PIECE_BYTES), usage });

/** @type {(encoder: GPUCommandEncoder, destination: Binding<GPUBuffer>, source: Binding<GPUBuffer>) => void} */
export const copyWords = (encoder, destination, { memory, offset, bytes }) =>
    encoder.copyBufferToBuffer(memory, offset, destination.memory, destination.offset, roundUp(bytes, 4));

/** @type {(device: GPUDevice, record: (encoder: GPUCommandEncoder) => void) => void} */
export function submit(device, record) {
    const encoder = device.createCommandEncoder();
    record(encoder);
    device.queue.submit([encoder.finish()]);
}

/** @type {(groups: number) => [number, number]} A grid of two axes with at least that many groups. */
export function fold(groups) {
    const rows = Math.ceil(groups / MOST_GROUPS);
    return [Math.ceil(groups / rows), rows];
}
