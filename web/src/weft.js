// The module's entry. ../weft.d.ts describes it, and the type checker holds it to that.
import { Device } from "./device.js";
import { WeftError, checkFields, invalidArgument } from "./error.js";
import { openWasm } from "./wasm.js";
import { openWebGpu, webGpuDriver } from "./webgpu/driver.js";

export { WeftError };

/** @type {typeof import("../weft.js").openDevice} */
export const openDevice = async (options = {}) => {
    if (Object(options) !== options) throw invalidArgument("openDevice takes an object, such as { kind }");
    checkFields("the options", options, ["kind", "gpuDevice", "print"]);
    const { kind, gpuDevice, print = console.log } = options;
    if (gpuDevice) {
        if ((kind && kind !== "webgpu") || !gpuDevice.queue)
            throw invalidArgument("gpuDevice must be a GPUDevice, of the kind webgpu");
        return new Device(webGpuDriver(gpuDevice));
    }
    if (kind === "webgpu") return new Device(await openWebGpu(true));
    if (kind && kind !== "wasm")
        throw new WeftError("not found", `there is no driver '${kind}'; there are webgpu, wasm`);
    // A GPU that the CPU emulates is slower than wasm.
    const gpu = kind ? undefined : await openWebGpu(false).catch(() => undefined);
    return new Device(gpu ?? openWasm({ print }));
};
