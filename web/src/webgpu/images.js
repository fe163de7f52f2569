// Moves images between the browser and arrays without leaving the GPU. The results are those of ../image.js.
/** @import { Canvas, Image, Surface } from "../../weft.js" */
/** @import { Binding, ImageForm } from "../internal.js" */
import { isTexture, resize } from "../image.js";
import { TYPES, roundUp } from "../types.js";
import { BINDING_ALIGNMENT, UNIFORM_USAGE, createBuffer, fold, submit } from "./gpu.js";

/** COPY_DST, TEXTURE_BINDING and RENDER_ATTACHMENT */
const TEXTURE_USAGE = 0x2 | 0x4 | 0x10;
const GROUP_THREADS = 64;
const TOP_LEVEL = { mipLevelCount: 1 };

// The last two fields describe a caller's texture: whether it has one channel, and whether its values stay as they are.
const FORM = `
struct Form { width: u32, pixels: u32, channels: u32, pixel_stride: u32, channel_stride: u32, bits: u32, first_word: u32, grey: u32, exact: u32 }
@group(0) @binding(0) var<uniform> form: Form;`;

// Each thread makes one word of the array.
const FROM_TEXTURE = `${FORM}
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
@group(0) @binding(2) var image: texture_2d<f32>;
@compute @workgroup_size(${GROUP_THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let index = id.y * grid.x * ${GROUP_THREADS} + id.x;
  if index >= arrayLength(&words) { return; }
  var word = 0u;
  for (var shift = 0u; shift < 32; shift += form.bits) {
    let element = index * (32 / form.bits) + shift / form.bits;
    let pixel = element / form.pixel_stride % form.pixels;
    let channel = element / form.channel_stride % form.channels;
    var color = textureLoad(image, vec2u(pixel % form.width, pixel / form.width), 0);
    if form.grey == 1 { color = color.rrra; }
    let rgba = vec4u(color * 255 + 0.5);
    let source = select(channel, 3 * channel, form.channels < 3);
    var level = rgba[source];
    var value = color[source];
    if form.channels < 3 && channel + form.grey == 0 {
      level = (dot(rgba.rgb, vec3u(299, 587, 114)) + 500) / 1000;
      value = dot(color.rgb, vec3f(0.299, 0.587, 0.114));
    }
    if form.exact == 0 { value = f32(level) / 255; }
    word |= select(u32(saturate(value) * f32((1u << form.bits) - 1) + 0.5), bitcast<u32>(value), form.bits == 32) << shift;
  }
  words[index] = word;
}`;

const TO_CANVAS = `${FORM}
@group(0) @binding(1) var<storage> words: array<u32>;
fn level(pixel: u32, channel: u32) -> f32 {
  let element = pixel * form.pixel_stride + channel * form.channel_stride;
  let word = words[form.first_word + element / (32 / form.bits)];
  if form.bits == 32 { return bitcast<f32>(word); }
  return f32(extractBits(word, element * form.bits % 32, form.bits)) / f32((1u << form.bits) - 1);
}
@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
  return vec4f(vec2f(vec2u(corner & 1, corner >> 1)) * 4 - 1, 0, 1);
}
@fragment fn shade(@builtin(position) at: vec4f) -> @location(0) vec4f {
  let pixel = u32(at.y) * form.width + u32(at.x);
  let next = u32(form.channels > 2);
  let alpha = select(level(pixel, form.channels - 1), 1, form.channels % 2 == 1);
  let color = vec3f(level(pixel, 0), level(pixel, next), level(pixel, 2 * next));
  return select(vec4f(saturate(color), 1) * saturate(alpha), vec4f(color, alpha), form.exact == 1);
}`;

/** @param {GPUDevice} device */
export function imageCalls(device) {
    /** @type {GPUComputePipeline | undefined} */
    let importer;
    /** @type {Record<string, GPURenderPipeline>} By format. */
    const painters = {};
    /** @type {GPUBuffer | undefined} */
    let uniforms;

    /** @type {(form: ImageForm, bytes: number) => boolean} */
    const fits = ({ width, height }, bytes) =>
        Math.max(width, height) <= device.limits.maxTextureDimension2D &&
        bytes <= device.limits.maxStorageBufferBindingSize;

    /** @type {(pipeline: GPUPipelineBase, form: ImageForm, flags: number[], ...rest: object[]) => GPUBindGroup} */
    const bind = (pipeline, { type, width, height, channels, pixelStride, channelStride }, flags, ...rest) => {
        const words = Uint32Array.of(
            width,
            width * height,
            channels,
            pixelStride,
            channelStride,
            8 * TYPES[type].bytes,
            ...flags,
        );
        uniforms ??= createBuffer(device, words.byteLength, UNIFORM_USAGE);
        device.queue.writeBuffer(uniforms, 0, words);
        const entries = [{ buffer: uniforms }, ...rest].map((resource, binding) => ({ binding, resource }));
        return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    };

    /** @type {(source: Image, texture: GPUTexture, size: number[]) => boolean} False for a kind that it does not take. */
    const copyImage = (source, texture, size) => {
        try {
            device.queue.copyExternalImageToTexture({ source }, { texture }, size);
            return true;
        } catch (error) {
            // Firefox takes no ImageData, VideoFrame or video.
            if (error instanceof TypeError) return false;
            throw error;
        }
    };

    /** @type {(canvas: Canvas, form: ImageForm) => GPUTexture | undefined} */
    const textureOf = (canvas, form) => {
        const context = canvas.getContext("webgpu");
        if (!context) return undefined;
        const format = navigator.gpu?.getPreferredCanvasFormat() ?? "rgba8unorm";
        resize(canvas, form);
        const old = context.getConfiguration?.();
        if (old?.device !== device || old.format !== format) {
            context.configure({ device, format, alphaMode: "premultiplied" });
        }
        return context.getCurrentTexture();
    };

    return {
        /** @type {(buffer: GPUBuffer, image: Image, form: ImageForm) => boolean} */
        writeImage(buffer, source, form) {
            if (!fits(form, buffer.size)) return false;
            const pipeline = (importer ??= device.createComputePipeline({
                layout: "auto",
                compute: { module: device.createShaderModule({ code: FROM_TEXTURE }) },
            }));
            const size = [form.width, form.height];
            const isOwn = !isTexture(source);
            const texture = isOwn ? device.createTexture({ size, format: "rgba8unorm", usage: TEXTURE_USAGE }) : source;
            const flags = [0, +/^r\d/.test(texture.format), +/float/.test(texture.format)];
            try {
                if (isOwn && !copyImage(source, texture, size)) return false;
                submit(device, (encoder) => {
                    const pass = encoder.beginComputePass();
                    pass.setPipeline(pipeline);
                    pass.setBindGroup(0, bind(pipeline, form, flags, { buffer }, texture.createView(TOP_LEVEL)));
                    pass.dispatchWorkgroups(...fold(Math.ceil(buffer.size / 4 / GROUP_THREADS)));
                    pass.end();
                });
            } finally {
                if (isOwn) texture.destroy();
            }
            return true;
        },

        /** @type {(source: Binding<GPUBuffer>, form: ImageForm, surface: Surface) => boolean} */
        draw({ memory, offset, bytes }, form, surface) {
            const lead = offset % BINDING_ALIGNMENT;
            const array = { buffer: memory, offset: offset - lead, size: roundUp(lead + bytes, 4) };
            const texture = isTexture(surface) ? surface : fits(form, array.size) && textureOf(surface, form);
            if (!texture) return false;
            const { format } = texture;
            if (!painters[format]) {
                const module = device.createShaderModule({ code: TO_CANVAS });
                const fragment = { module, targets: [{ format }] };
                painters[format] = device.createRenderPipeline({ layout: "auto", vertex: { module }, fragment });
            }
            const pipeline = painters[format];
            submit(device, (encoder) => {
                const view = texture.createView(TOP_LEVEL);
                const pass = encoder.beginRenderPass({
                    colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }],
                });
                pass.setPipeline(pipeline);
                pass.setBindGroup(0, bind(pipeline, form, [lead / 4, 0, +isTexture(surface)], array));
                pass.draw(3);
                pass.end();
            });
            return true;
        },
    };
}
