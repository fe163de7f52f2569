// The module's entry. ../weft.d.ts describes it, and the type checker holds it to that.
import { Device } from "./device.js";
import { WeftError, checkFields, invalidArgument } from "./error.js";
import { openWasm } from "./wasm/driver.js";
import { MOST_THREADS, coreCount } from "./wasm/threads.js";
import { openWebGpu, webGpuDriver } from "./webgpu/driver.js";

export { WeftError };

/** @type {typeof import("../weft.js").openDevice} */
export const openDevice = async (options = {}) => {
    if (typeof options === "string") options = { kind: options };
    if (Object(options) !== options) throw invalidArgument("openDevice takes a kind, or an object such as { kind }");
    checkFields("the options", options, ["kind", "gpuDevice", "print", "threads"]);
    const { gpuDevice, print = console.log, threads = coreCount() } = options;
    const kind = options.kind !== "best" && options.kind;
    if (!Number.isInteger(threads) || threads < 0) throw invalidArgument("threads must be a whole number, 0 or more");
    if (gpuDevice) {
        if ((kind && kind !== "webgpu") || !gpuDevice.queue)
            throw invalidArgument("gpuDevice must be a GPUDevice, of the kind webgpu");
        return new Device(webGpuDriver(gpuDevice));
    }
    if (kind === "webgpu") return new Device(await openWebGpu(true));
    if (kind && kind !== "wasm")
        throw new WeftError("not found", `there is no driver '${kind}'; there are best, webgpu, wasm`);
    // A GPU that the CPU emulates is slower than wasm.
    const gpu = kind ? undefined : await openWebGpu(false).catch(() => undefined);
    return new Device(gpu ?? (await openWasm(Math.min(threads, MOST_THREADS), print)));
};
