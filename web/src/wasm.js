/** @import { Driver } from "./internal.js" */
import { unsupported } from "./error.js";

/** @type {(options: {print: (line: string) => void}) => Driver} */
export function openWasm() {
    throw unsupported("this build has no wasm driver");
}
