#!/usr/bin/env python3
"""Time PyTorch on one case of the `models` benchmark, and print a JSON line.

The line holds the best time of a call, numbers that the other side must match, and the file of
weights that it should load.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
from collections.abc import Callable
from typing import Any

import torch
from peers import measure, uniform

Report = dict[str, Any]

BUDGET = 1.0
PROMPT, DECODED = 8, 48
PIXELS, CLASSES, CHECKED = 784, 10, 4


def tokens(batch: int, length: int) -> Any:
    return (1000 + torch.arange(batch * length) * 7919 % 20_000).reshape(batch, length)


def pretrained(kind: str, name: str, **options: bool) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name, **options).eval()


def weights_file(model: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(model, "model.safetensors"))


def minilm(batch: int, length: int) -> Report:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = pretrained("AutoModel", name, add_pooling_layer=False)
    ids = tokens(batch, length)
    mask = torch.ones_like(ids)

    def embed() -> Any:
        hidden = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1))

    with torch.inference_mode():
        numbers, seconds = embed().flatten().tolist(), min(measure(embed, BUDGET))
    return {"seconds": seconds, "numbers": numbers, "weights_file": weights_file(name)}


def gpt2() -> Report:
    """A plain greedy loop, which is quicker than `generate`."""
    name = "openai-community/gpt2"
    model = pretrained("AutoModelForCausalLM", name)
    with torch.inference_mode():
        prompt = model(tokens(1, PROMPT), use_cache=True)
        cache, first = prompt.past_key_values, int(prompt.logits[0, -1].argmax())

        def decode() -> list[int]:
            found = [first]
            for _ in range(DECODED):
                logits = model(torch.tensor([found[-1:]]), cache=cache, use_cache=True).logits
                found.append(int(logits[0, -1].argmax()))
            cache.crop(-DECODED)
            return found

        numbers, seconds = decode(), min(measure(decode, 0.0)) / DECODED
    return {"seconds": seconds, "numbers": numbers, "weights_file": weights_file(name)}


def matrix(stream: int, rows: int, columns: int) -> Any:
    return torch.from_numpy(uniform(stream, rows * columns).reshape(rows, columns)).clone()


def mlp(batch: int, a: int, b: int) -> Report:
    """With the fused Adam, which is PyTorch's quickest."""
    layers = [torch.nn.Linear(i, o) for i, o in [(PIXELS, a), (a, b), (b, CLASSES)]]
    for stream, layer in enumerate(layers, 1):
        layer.weight.data = matrix(stream, layer.out_features, layer.in_features) * 0.1
        layer.bias.data.zero_()
    net = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    adam = torch.optim.Adam(net.parameters(), lr=1e-5, fused=True)
    x, labels = matrix(0, batch, PIXELS), torch.arange(batch) % CLASSES

    def step() -> float:
        adam.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        adam.step()
        return float(loss.item())

    losses = [step() for _ in range(CHECKED)]
    return {"seconds": min(measure(step, BUDGET)), "numbers": losses}


CASES: dict[str, Callable[[], Report]] = {
    "minilm_1x16": lambda: minilm(1, 16),
    "minilm_8x128": lambda: minilm(8, 128),
    "gpt2": gpt2,
    "mlp": lambda: mlp(128, 512, 256),
    "mlp_wide": lambda: mlp(256, 1024, 1024),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=list(CASES))
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("torch", "transformers"))
    print(json.dumps(CASES[args.case]() | {"versions": versions}))


if __name__ == "__main__":
    main()
