"""Whole networks beside ONNX Runtime on the CPU: `python -m bench.networks [NAME ...]`.

The models come from Hugging Face by name. Exporting them needs `timm`, `torchvision` and `transformers`.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]
GPT_CACHES = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
TOKENS = 128
ROUNDS = 7


def export_image_model(name: str, path: Path) -> None:
    torch = importlib.import_module("torch")
    if name.startswith("timm/"):
        model = importlib.import_module("timm").create_model(f"hf_hub:{name}", pretrained=True)
    else:
        model = importlib.import_module("transformers").AutoModelForImageClassification.from_pretrained(name)
    images = (torch.randn(2, 3, 224, 224),)
    torch.onnx.export(model.eval(), images, path, output_names=["logits"], dynamic_shapes=[{0: "batch"}])


def copy_encoder(name: str, path: Path) -> None:
    path.write_bytes(
        Path(importlib.import_module("huggingface_hub").hf_hub_download(name, "onnx/model.onnx")).read_bytes()
    )


def export_decoder(name: str, path: Path) -> None:
    torch, transformers = importlib.import_module("torch"), importlib.import_module("transformers")
    wrapper = torch.nn.Module()
    wrapper.model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")

    def forward(tokens: Any, mask: Any, places: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = wrapper.model(tokens, attention_mask=mask, position_ids=places, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    wrapper.forward = forward
    axes = {"input_ids": {0: "batch", 1: "sequence"}, "attention_mask": {0: "batch", 1: "total"}}
    axes["position_ids"] = axes["input_ids"]
    axes |= {f"past_key_values.{cache}": {0: "batch", 2: "past"} for cache in GPT_CACHES}
    example = [torch.from_numpy(array) for array in decoder_feeds(3, 5).values()]
    outputs = ["logits", *(f"present.{cache}" for cache in GPT_CACHES)]
    arguments = (*example[:3], example[3:])
    torch.onnx.export(
        wrapper.eval(), arguments, path, input_names=[*axes], output_names=outputs, dynamic_axes=axes, dynamo=False
    )


def image_feeds() -> Feeds:
    return {"images": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def encoder_feeds() -> Feeds:
    tokens = np.random.default_rng(0).integers(0, 30_000, (1, TOKENS))
    return {"tokens": tokens, "mask": np.ones_like(tokens), "types": np.zeros_like(tokens)}


def decoder_feeds(new: int, past: int) -> Feeds:
    random = np.random.default_rng(0)
    feeds = {"tokens": random.integers(0, 50_000, (1, new)), "mask": np.ones((1, past + new), np.int64)}
    feeds["places"] = np.arange(past, past + new)[None]
    return feeds | {cache: random.standard_normal((1, 12, past, 64), np.float32) for cache in GPT_CACHES}


NETWORKS: dict[str, tuple[str, Callable[[str, Path], None], Callable[[], Feeds]]] = {
    "resnet18": ("timm/resnet18.a1_in1k", export_image_model, image_feeds),
    "resnet50": ("timm/resnet50.a1_in1k", export_image_model, image_feeds),
    "vit": ("google/vit-base-patch16-224", export_image_model, image_feeds),
    "minilm": ("Xenova/all-MiniLM-L6-v2", copy_encoder, encoder_feeds),
    "gpt2-prefill": ("distilbert/distilgpt2", export_decoder, lambda: decoder_feeds(TOKENS, 0)),
    "gpt2-decode": ("distilbert/distilgpt2", export_decoder, lambda: decoder_feeds(1, TOKENS)),
}


def median_ms(run: Callable[[], object]) -> float:
    time.sleep(0.2)  # The other side's threads spin for a while.
    run()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(path: Path, arrays: list[np.ndarray], threads: int) -> tuple[float, float, float]:
    """Returns Weft's time, the peer's, and the median of their ratio in alternating rounds."""
    onnxruntime, weft = importlib.import_module("onnxruntime"), importlib.import_module("weft")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, model = onnxruntime.InferenceSession(path, options), weft.load(path)
    feeds = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
    found = model(*arrays)
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], session.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())
    rounds = [(median_ms(lambda: model(*arrays)), median_ms(lambda: session.run(None, feeds))) for _ in range(ROUNDS)]
    own, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
    return own, peer, statistics.median(theirs / ours for ours, theirs in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="where the exported models are kept")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    options.models.mkdir(parents=True, exist_ok=True)
    print("| Network | Weft, ms | ONNX Runtime, ms | Speed |\n|---|---|---|---|")
    ratios = []
    for name in options.names or NETWORKS:
        source, export, feeds = NETWORKS[name]
        path = options.models / f"{name.split('-')[0]}.onnx"
        if not path.exists():
            export(source, path)
        own, peer, ratio = measure(path, list(feeds().values()), len(os.sched_getaffinity(0)))
        ratios.append(ratio)
        print(f"| {name} | {own:.1f} | {peer:.1f} | {ratio:.2f}x |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f}x |")


if __name__ == "__main__":
    main()
