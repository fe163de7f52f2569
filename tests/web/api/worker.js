import { run } from "./harness.js";

self.onmessage = async ({ data }) => self.postMessage(await run(data).catch((error) => error.stack));
