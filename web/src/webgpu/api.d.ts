// The part of WebGPU that the driver calls. TypeScript's own library does not declare it yet.

interface Navigator {
    readonly gpu?: {
        requestAdapter(options: { powerPreference: string }): Promise<GPUAdapter | null>;
        getPreferredCanvasFormat(): string;
        readonly wgslLanguageFeatures?: ReadonlySet<string>;
    };
}

interface HTMLCanvasElement {
    getContext(kind: "webgpu"): GPUCanvasContext | null;
}

interface OffscreenCanvas {
    getContext(kind: "webgpu"): GPUCanvasContext | null;
}

interface GPUCanvasContext {
    configure(configuration: { device: GPUDevice; format: string; alphaMode: string }): void;
    getConfiguration?(): { device: GPUDevice; format: string } | null;
    getCurrentTexture(): GPUTexture;
}

interface GPUAdapterInfo {
    readonly vendor: string;
    readonly architecture: string;
    readonly description: string;
    readonly isFallbackAdapter?: boolean;
    readonly subgroupMinSize?: number;
    readonly subgroupMaxSize?: number;
}

interface GPUSupportedLimits {
    readonly maxBufferSize: number;
    readonly maxComputeInvocationsPerWorkgroup: number;
    readonly maxComputeWorkgroupSizeX: number;
    readonly maxComputeWorkgroupStorageSize: number;
    readonly maxStorageBufferBindingSize: number;
    readonly maxStorageBuffersPerShaderStage: number;
    readonly maxTextureDimension2D: number;
}

interface GPUAdapter {
    readonly info?: GPUAdapterInfo;
    readonly features: ReadonlySet<string>;
    readonly limits: GPUSupportedLimits;
    requestDevice(descriptor: { requiredFeatures: string[]; requiredLimits: object }): Promise<GPUDevice>;
}

interface GPUDevice {
    readonly adapterInfo?: GPUAdapterInfo;
    readonly features: ReadonlySet<string>;
    readonly limits: GPUSupportedLimits;
    readonly lost: Promise<unknown>;
    readonly queue: {
        submit(commands: object[]): void;
        writeBuffer(buffer: GPUBuffer, offset: number, data: ArrayBufferView): void;
        copyExternalImageToTexture(from: { source: object }, to: { texture: GPUTexture }, size: number[]): void;
        onSubmittedWorkDone(): Promise<void>;
    };
    createBuffer(descriptor: { size: number; usage: number }): GPUBuffer;
    createTexture(descriptor: { size: number[]; format: string; usage: number }): GPUTexture;
    createShaderModule(descriptor: { label?: string; code: string }): GPUShaderModule;
    createBindGroupLayout(descriptor: {
        entries: { binding: number; visibility: number; buffer: { type: string } }[];
    }): GPUBindGroupLayout;
    createPipelineLayout(descriptor: { bindGroupLayouts: GPUBindGroupLayout[] }): object;
    createComputePipeline(descriptor: {
        label?: string;
        layout: object | "auto";
        compute: { module: GPUShaderModule; entryPoint?: string; constants?: Record<number, number> };
    }): GPUComputePipeline;
    createRenderPipeline(descriptor: {
        layout: "auto";
        vertex: { module: GPUShaderModule };
        fragment: { module: GPUShaderModule; targets: { format: string }[] };
    }): GPURenderPipeline;
    createBindGroup(descriptor: {
        layout: GPUBindGroupLayout;
        entries: { binding: number; resource: object }[];
    }): GPUBindGroup;
    createCommandEncoder(): GPUCommandEncoder;
    pushErrorScope(filter: "validation" | "out-of-memory" | "internal"): void;
    popErrorScope(): Promise<{ message: string } | null>;
    destroy(): void;
}

interface GPUBuffer {
    readonly size: number;
    readonly usage: number;
    mapAsync(mode: number): Promise<void>;
    getMappedRange(): ArrayBuffer;
    destroy(): void;
}

interface GPUBufferBinding {
    buffer: GPUBuffer;
    offset?: number;
    size?: number;
}

interface GPUTexture {
    readonly width: number;
    readonly height: number;
    readonly depthOrArrayLayers: number;
    readonly sampleCount: number;
    readonly dimension: string;
    readonly format: string;
    readonly usage: number;
    createView(descriptor: { mipLevelCount: number }): object;
    destroy(): void;
}

interface GPUShaderModule {
    readonly __brand: "GPUShaderModule";
}

interface GPUBindGroupLayout {
    readonly __brand: "GPUBindGroupLayout";
}

interface GPUBindGroup {
    readonly __brand: "GPUBindGroup";
}

interface GPUPipelineBase {
    getBindGroupLayout(index: number): GPUBindGroupLayout;
}

interface GPUComputePipeline extends GPUPipelineBase {
    readonly __brand: "GPUComputePipeline";
}

interface GPURenderPipeline extends GPUPipelineBase {
    readonly __brand: "GPURenderPipeline";
}

interface GPUPass<Pipeline> {
    setPipeline(pipeline: Pipeline): void;
    setBindGroup(index: number, group: GPUBindGroup): void;
    end(): void;
}

interface GPUComputePassEncoder extends GPUPass<GPUComputePipeline> {
    dispatchWorkgroups(x: number, y: number, z?: number): void;
}

interface GPUCommandEncoder {
    beginComputePass(): GPUComputePassEncoder;
    beginRenderPass(descriptor: {
        colorAttachments: { view: object; loadOp: string; storeOp: string }[];
    }): GPUPass<GPURenderPipeline> & { draw(vertices: number): void };
    copyBufferToBuffer(from: GPUBuffer, fromOffset: number, to: GPUBuffer, toOffset: number, bytes: number): void;
    finish(): object;
}
