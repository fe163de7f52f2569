"""Each network as a PyTorch module, as an ONNX file, and with its inputs."""

import importlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Feeds = list[np.ndarray]
GPT_CACHES = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
TOKENS = 128


def library(name: str) -> Any:
    return importlib.import_module(name)


def wrapped(model: Any, forward: Callable[..., Any]) -> Any:
    wrapper = library("torch").nn.Module()
    wrapper.model, wrapper.forward = model, forward
    return wrapper.eval()


def resnet(depth: int, trained: bool) -> Any:
    name = f"hf_hub:timm/resnet{depth}.a1_in1k" if trained else f"resnet{depth}"
    return library("timm").create_model(name, pretrained=trained).eval()


def transformer(kind: str, name: str, trained: bool, settings: dict[str, int]) -> Any:
    """`settings` tell the untrained model from the default of its kind."""
    model = getattr(library("transformers"), kind)
    return model.from_pretrained(name) if trained else model(model.config_class(**settings))


def vit(trained: bool) -> Any:
    model = transformer("ViTForImageClassification", "google/vit-base-patch16-224", trained, {"num_labels": 1000})
    return wrapped(model, lambda images: model(images).logits)


def minilm(trained: bool) -> Any:
    model = transformer("BertModel", "sentence-transformers/all-MiniLM-L6-v2", trained, MINILM)
    return wrapped(model, lambda tokens, mask, types: model(tokens, mask, types).last_hidden_state)


def gpt2(trained: bool) -> Any:
    model = transformer("GPT2LMHeadModel", "distilbert/distilgpt2", trained, {"n_layer": 6})

    def forward(tokens: Any, mask: Any, places: Any, *past: Any) -> tuple[Any, ...]:
        cache = library("transformers").DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(tokens, attention_mask=mask, position_ids=places, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return wrapped(model, forward)


def image_feeds(batch: int) -> Feeds:
    return [np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)]


def encoder_feeds(batch: int) -> Feeds:
    tokens = np.random.default_rng(0).integers(0, 30_000, (batch, TOKENS))
    return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]


def decoder_feeds(batch: int, new: int, past: int) -> Feeds:
    random = np.random.default_rng(0)
    tokens, mask = random.integers(0, 50_000, (batch, new)), np.ones((batch, past + new), np.int64)
    places = np.tile(np.arange(past, past + new), (batch, 1))
    return [tokens, mask, places, *(random.standard_normal((batch, 12, past, 64), np.float32) for _ in GPT_CACHES)]


def tensors(feeds: Feeds) -> tuple[Any, ...]:
    return tuple(map(library("torch").from_numpy, feeds))


def export_classifier(module: Any, path: Path, _trained: bool) -> None:
    example = tensors(image_feeds(2))
    library("torch").onnx.export(module, example, path, output_names=["logits"], dynamic_shapes=[{0: "batch"}])


def trace(module: Any, path: Path, example: Feeds, axes: dict[str, dict[int, str]], outputs: list[str]) -> None:
    module.model.set_attn_implementation("eager")
    library("torch").onnx.export(
        module, tensors(example), path, input_names=[*axes], output_names=outputs, dynamic_axes=axes, dynamo=False
    )


def export_encoder(module: Any, path: Path, trained: bool) -> None:
    if trained:
        shutil.copyfile(library("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "attention_mask", "token_type_ids")}
    trace(module, path, encoder_feeds(2), axes, ["last_hidden_state"])


def export_decoder(module: Any, path: Path, _trained: bool) -> None:
    axes = {"input_ids": {0: "batch", 1: "sequence"}, "attention_mask": {0: "batch", 1: "total"}}
    axes["position_ids"] = axes["input_ids"]
    axes |= {f"past_key_values.{cache}": {0: "batch", 2: "past"} for cache in GPT_CACHES}
    trace(module, path, decoder_feeds(1, 3, 5), axes, ["logits", *(f"present.{cache}" for cache in GPT_CACHES)])


class Network(NamedTuple):
    module: Callable[[bool], Any]  # Given whether it is to have its trained weights.
    export: Callable[[Any, Path, bool], None]
    feeds: Callable[[int], Feeds]  # Given the batch.


NETWORKS = {
    "resnet18": Network(lambda trained: resnet(18, trained), export_classifier, image_feeds),
    "resnet50": Network(lambda trained: resnet(50, trained), export_classifier, image_feeds),
    "vit": Network(vit, export_classifier, image_feeds),
    "minilm": Network(minilm, export_encoder, encoder_feeds),
    "gpt2-prefill": Network(gpt2, export_decoder, lambda batch: decoder_feeds(batch, TOKENS, 0)),
    "gpt2-decode": Network(gpt2, export_decoder, lambda batch: decoder_feeds(batch, 1, TOKENS)),
}
