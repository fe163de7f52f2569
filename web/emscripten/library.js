// The end of weft_library.js, for `emcc --js-library`. The build puts bridge.js before it, as `weftBridge`.
// Emscripten takes each string as the text of a definition.
{
    const { calls, waits } = weftBridge().connect();
    const library = {
        $weft: `(${weftBridge})().connect(() => wasmMemory.buffer, () => Module["preinitializedWebGPUDevice"])`,
    };
    const define = (name, text) => Object.assign(library, { [name]: text, [`${name}__deps`]: ["$weft"] });

    define("$weftGetBuffer", "weft.getBuffer");
    define("$weftAddBuffer", "weft.addBuffer");
    for (const name of Object.keys(calls)) define(`weft_js_${name}`, `weft.calls["${name}"]`);
    for (const name of Object.keys(waits)) {
        // eslint-disable-next-line no-eval -- Only a real function can be marked as one that suspends.
        const suspending = eval(`(...args) => Asyncify.handleAsync(() => weft.waits["${name}"](...args))`);
        define(`weft_js_${name}`, ASYNCIFY ? suspending : "weft.refuseToWait");
        library[`weft_js_${name}__async`] = Boolean(ASYNCIFY);
    }
    addToLibrary(library);
}
