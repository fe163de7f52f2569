/** @import { Device, DeviceArray, Program } from "weft" */
import { openDevice } from "weft";
import { Camera } from "./camera.js";

/** @type {Record<string, Record<string, [least: number, most: number, step: number, value: number]>>} By entry. */
const SLIDERS = {
    ink: { lines: [0, 2, 0.01, 0.55], shades: [2, 12, 1, 6] },
    edges: { gain: [0, 8, 0.01, 3], dimming: [0, 1, 0.01, 0.85] },
    grade: {
        exposure: [-2, 2, 0.01, 0.4],
        saturation: [0, 2, 0.01, 0.6],
        warmth: [-1, 1, 0.01, -0.4],
        vignette: [0, 1, 0.01, 0.5],
    },
    clarity: { amount: [0, 4, 0.01, 1.5], radius: [1, 32, 1, 12] },
    tilt_shift: { focus: [0, 1, 0.01, 0.35], radius: [1, 32, 1, 12] },
    equalise: { strength: [0, 1, 0.01, 1] },
    halftone: { size: [3, 24, 0.1, 6], angle: [0, 90, 1, 15] },
};
const DEVICES = { webgpu: "WebGPU", wasm: "WebAssembly" };
/** A larger photograph is scaled down to this, since no screen would show more. */
const LONGEST_SIDE = 2560;

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const canvasById = (id) => /** @type {HTMLCanvasElement} */ (document.getElementById(id));
/** @param {string} name */
const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replace("_", "-");

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, fields: object, ...children: (Node | string)[]) => HTMLElementTagNameMap[Tag]} */
const element = (tag, fields, ...children) => {
    const made = Object.assign(document.createElement(tag), fields);
    made.append(...children);
    return made;
};

/** What the visitor has asked for. */
const wanted = {
    kind: /** @type {"webgpu" | "wasm" | undefined} */ (undefined),
    photograph: /** @type {ImageBitmap | undefined} */ (undefined),
    filter: "",
    scalars: /** @type {Record<string, number>} */ ({}),
};

/** @type {{device: Device, program: Program, photograph?: ImageBitmap, src?: DeviceArray, dst?: DeviceArray, filter?: string} | undefined} */
let session;

const camera = new Camera(render, () => {
    byId("camera").checked = false;
    render();
});
/** The photograph that came with the page, which has a credit. */
let sample = /** @type {ImageBitmap | undefined} */ (undefined);

// Shaders are text, which shrinks well, and few servers would compress a type of file that they do not know.
const bundle = fetch("filters.wfbz").then(({ body }) =>
    new Response(body?.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer(),
);
const source = fetch("filters.weft").then((response) => response.text());

async function openSession() {
    const device = await openDevice({ kind: wanted.kind });
    const program = await device.load(await bundle);
    session?.device.destroy();
    wanted.kind ??= device.kind;
    // A canvas keeps the kind of context that it was first given.
    canvasById("after").replaceWith(canvasById("after").cloneNode());
    return { device, program };
}

async function renderFrame() {
    if (!session || session.device.kind !== wanted.kind) session = await openSession();
    const { device, program } = session;
    const frame = await camera.frame();
    const { filter, scalars } = wanted;
    const photograph = frame ?? wanted.photograph;
    if (!photograph) return;
    const { width, height } = photograph;
    if (session.photograph !== photograph) {
        showOriginal(photograph);
        session.src?.destroy();
        Object.assign(session, { photograph, src: await device.upload(photograph).finally(() => frame?.close()) });
    }
    if (session.dst && (session.dst.shape[0] !== height || session.dst.shape[1] !== width)) {
        session.dst.destroy();
        session.dst = undefined;
    }
    // The first run of a filter compiles it, so another one follows to be timed.
    const isFirst = session.filter !== filter || !session.dst;
    session.filter = filter;

    const start = performance.now();
    const { dst } = await program.run(filter, { src: session.src, dst: session.dst, ...scalars });
    await Promise.all([dst.draw(canvasById("after")), device.finish()]);
    session.dst = dst;
    if (isFirst) isStale = true;
    else showFacts(device, { width, height }, performance.now() - start);
}

/** @param {ImageBitmap} photograph */
function showOriginal(photograph) {
    const { width, height } = photograph;
    Object.assign(canvasById("before"), { width, height }).getContext("2d")?.drawImage(photograph, 0, 0);
    byId("picture").style.setProperty("--aspect", `${width / height}`);
    byId("credit").hidden = photograph !== sample;
}

/** @type {(device: Device, size: {width: number, height: number}, milliseconds: number) => void} */
function showFacts({ name, gpuDevice, threads = 0 }, { width, height }, milliseconds) {
    const cores = threads > 1 ? `, on ${threads} threads` : "";
    const remark = gpuDevice?.adapterInfo?.isFallbackAdapter ? ", an emulated GPU" : cores;
    byId("time").value = milliseconds.toFixed(milliseconds < 100 ? 1 : 0);
    byId("facts").textContent = `${name}${remark}\n${width} × ${height} pixels, filtered and drawn`;
}

/** @param {string} text */
function showProblem(text) {
    Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

let isStale = false;

/** Changes that come during a frame share the next one. */
async function render() {
    isStale = true;
    if (document.body.ariaBusy) return;
    document.body.ariaBusy = "true";
    while (isStale) {
        await new Promise(requestAnimationFrame);
        isStale = false;
        await renderFrame().catch((error) => {
            showProblem(error.message);
            wanted.kind = session?.device.kind;
            // The next frame then opens another.
            if (error.status === "device error") session = undefined;
        });
        if (wanted.kind) byId(wanted.kind).checked = true;
    }
    document.body.ariaBusy = null;
}

/** @param {string} filter */
async function showSource(filter) {
    const [text = ""] = (await source).match(new RegExp(`^pipeline ${filter}\\([^]*?^}`, "m")) ?? [];
    const pieces = text.split(/\b(pipeline|let|for|in|where|[uif](?:8|32)|\d+(?:\.\d+)?)\b/).map((piece, i) => {
        const className = /^\d/.test(piece) ? "number" : /\d/.test(piece) ? "type" : "keyword";
        return i % 2 ? element("span", { className }, piece) : piece;
    });
    byId("source").replaceChildren(...pieces);
}

/** @param {string} filter */
function chooseFilter(filter) {
    const scalars = (wanted.scalars = /** @type {Record<string, number>} */ ({}));
    wanted.filter = filter;
    const sliders = Object.entries(SLIDERS[filter]).map(([name, range]) => {
        const [min, max, step, value] = range;
        const input = element("input", { type: "range", name, min, max, step, value });
        const output = element("output", {});
        const update = () => {
            scalars[name] = range[3] = input.valueAsNumber;
            output.value = input.value;
            render();
        };
        input.oninput = update;
        update();
        return element("label", { htmlFor: (input.id = `slider-${name}`) }, titleOf(name), output, input);
    });
    byId("sliders").replaceChildren(...sliders);
    showSource(filter);
}

/** @param {Blob} file */
async function openPhotograph(file) {
    let photograph = await createImageBitmap(file).catch(() => undefined);
    showProblem(photograph ? "" : "This browser cannot read that file as an image.");
    if (!photograph) return;
    const scale = LONGEST_SIDE / Math.max(photograph.width, photograph.height);
    if (scale < 1) {
        const [resizeWidth, resizeHeight] = [photograph.width, photograph.height].map((side) =>
            Math.ceil(side * scale),
        );
        photograph = await createImageBitmap(photograph, { resizeWidth, resizeHeight, resizeQuality: "high" });
    }
    wanted.photograph = photograph;
    if (file instanceof File) camera.stop();
    else sample = photograph;
    render();
}

/** @type {(group: string, id: string, title: string, choose: () => void) => void} */
function addChoice(group, id, title, choose) {
    const onchange = () => {
        showProblem("");
        choose();
        render();
    };
    byId(group).append(element("label", {}, element("input", { type: "radio", name: group, id, onchange }), title));
}

for (const filter in SLIDERS) addChoice("filters", filter, titleOf(filter), () => chooseFilter(filter));
for (const kind of /** @type {const} */ (["webgpu", "wasm"])) {
    addChoice("devices", kind, DEVICES[kind], () => (wanted.kind = kind));
}

const moveDivider = () => byId("picture").style.setProperty("--split", `${byId("split").value}%`);
byId("split").oninput = moveDivider;
moveDivider();

byId("camera").onchange = async () => {
    showProblem("");
    if (!byId("camera").checked) return camera.stop();
    await camera.start().catch((error) => showProblem(`The camera cannot be opened: ${error.message}`));
};

/** @param {FileList | null | undefined} files */
const openFirst = (files) => files?.[0] && openPhotograph(files[0]);
byId("file").onchange = () => openFirst(byId("file").files);
document.onpaste = (event) => openFirst(event.clipboardData?.files);
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
};
document.ondrop = (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    openFirst(event.dataTransfer?.files);
};

byId("ink").click();
await openPhotograph(await (await fetch("photograph.png")).blob());
