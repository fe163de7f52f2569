import { openDevice } from "./weft.js";

const [picker, choice, status, list, picture] = ["input", "select", "span", "ol", "img"].map((tag) =>
    document.querySelector(tag),
);
const programs = {};
let photo;

async function download(name) {
    const response = await fetch(name);
    if (!response.ok) throw new Error(`${name} is missing`);
    return response;
}

async function load(kind) {
    const device = await openDevice({ kind });
    return device.load("classify.wfb");
}

function itemFor(label, chance) {
    const item = document.createElement("li");
    item.append(Object.assign(document.createElement("meter"), { value: chance }));
    item.append(`${label}, ${(100 * chance).toFixed(1)}%`);
    return item;
}

async function classify(file = photo) {
    if (!(photo = file)) return;
    status.textContent = "Working…";
    list.replaceChildren();
    try {
        const image = await createImageBitmap(file);
        URL.revokeObjectURL(picture.src);
        picture.src = URL.createObjectURL(file);
        const program = await (programs[choice.value] ??= load(choice.value));
        const labels = (await (await download("labels.txt")).text()).split(/\r?\n/);
        const start = performance.now();
        const { chances } = await program.run("classify", { photo: image });
        const data = await chances.read();
        chances.destroy();
        const best = [...data.keys()].sort((a, b) => data[b] - data[a]).slice(0, 5);
        list.replaceChildren(...best.map((i) => itemFor(labels[i], data[i])));
        status.textContent = `${(performance.now() - start).toFixed(0)} ms`;
    } catch (error) {
        status.textContent = error.message;
    }
}

if (!(await navigator.gpu?.requestAdapter())) choice.value = "wasm";
choice.onchange = () => classify();
picker.onchange = () => classify(picker.files[0]);
document.body.ondragover = (event) => event.preventDefault();
document.body.ondrop = (event) => {
    event.preventDefault();
    classify(event.dataTransfer.files[0]);
};
