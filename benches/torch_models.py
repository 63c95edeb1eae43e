#!/usr/bin/env python3
"""Time PyTorch on one case of the `models` benchmark, and print a JSON line.

The line holds the best time of a call, numbers that the other side must match, and the file of
weights that it should load.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import math
from collections.abc import Callable
from typing import Any

import torch
from peers import measure, uniform

Report = dict[str, Any]

BUDGET = 1.0
PROMPT, DECODED = 8, 48
LONG_PROMPT, LOGITS = 128, 256
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET, SIDE, WARMUP, STEPS = "timm/resnet18.a1_in1k", 224, 10, 100
PIXELS, CLASSES, CHECKED = 784, 10, 4


def tokens(batch: int, length: int) -> Any:
    return (1000 + torch.arange(batch * length) * 7919 % 20_000).reshape(batch, length)


def pretrained(kind: str, name: str, **options: bool) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32, **options)
    return model.eval().to(torch.get_default_device())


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
        return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1)).cpu()

    with torch.inference_mode():
        numbers, seconds = embed().flatten().tolist(), min(measure(embed, BUDGET))
    return {"seconds": seconds, "numbers": numbers, "weights_file": weights_file(name)}


def prompting(name: str) -> Report:
    """Fills a KV cache, and computes the logits of only the last position."""
    model, ids = pretrained("AutoModelForCausalLM", name), tokens(1, LONG_PROMPT)

    def read() -> Any:
        return model(ids, use_cache=True, logits_to_keep=1).logits[0, -1].cpu()

    with torch.inference_mode():
        numbers, seconds = read()[:LOGITS].tolist(), min(measure(read, BUDGET))
    return {"seconds": seconds, "numbers": numbers, "weights_file": weights_file(name)}


def decoding(name: str) -> Report:
    """A plain greedy loop, which is quicker than `generate`."""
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
    device = torch.get_default_device()
    return torch.from_numpy(uniform(stream, rows * columns).reshape(rows, columns)).clone().to(device)


def mlp(batch: int, a: int, b: int) -> Report:
    """With the fused Adam, which is PyTorch's quickest."""
    layers = [torch.nn.Linear(i, o) for i, o in [(PIXELS, a), (a, b), (b, CLASSES)]]
    for stream, layer in enumerate(layers, 1):
        layer.weight.data = matrix(stream, layer.out_features, layer.in_features) * 0.1
        layer.bias.data.zero_()
    net = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    adam = torch.optim.Adam(net.parameters(), lr=1e-5, fused=True)
    device = torch.get_default_device()
    x, labels = matrix(0, batch, PIXELS).cpu(), (torch.arange(batch) % CLASSES).cpu()

    def step() -> float:
        adam.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(x.to(device)), labels.to(device))
        loss.backward()
        adam.step()
        return float(loss.item())

    losses = [step() for _ in range(CHECKED)]
    return {"seconds": min(measure(step, BUDGET)), "numbers": losses}


def resnet(batch: int) -> tuple[Any, Any]:
    """The model, and images on the host. Both have their channels last, which is PyTorch's quickest."""
    import timm

    model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True)
    images = matrix(0, batch, 3 * SIDE * SIDE).cpu().reshape(batch, 3, SIDE, SIDE)
    model.to(torch.get_default_device(), memory_format=torch.channels_last)
    return model, images.contiguous(memory_format=torch.channels_last)


def classifying(batch: int) -> Report:
    (model, images), device = resnet(batch), torch.get_default_device()
    model.eval()

    def classify() -> Any:
        return model(images.to(device)).softmax(1).cpu()

    with torch.inference_mode():
        numbers, seconds = classify().log().flatten().tolist(), min(measure(classify, BUDGET))
    return {"seconds": seconds, "numbers": numbers, "weights_file": weights_file(RESNET)}


def tuning(batch: int) -> Report:
    """The step of the `classify` example, with the fused AdamW."""
    (model, images), device = resnet(batch), torch.get_default_device()
    groups: dict[tuple[float, float], list[Any]] = {}
    for name, p in model.named_parameters():
        groups.setdefault((1e-4 if name.startswith("fc.") else 1e-5, 0.01 * (p.ndim > 1)), []).append(p)
    options = [{"params": all, "lr": lr, "weight_decay": decay} for (lr, decay), all in groups.items()]
    adamw, labels = torch.optim.AdamW(options, fused=True), torch.arange(batch).cpu()

    def factor(done: int) -> float:
        fall = min((done + 1 - WARMUP) / (STEPS + 1 - WARMUP), 1)
        return (done + 1) / WARMUP if fall < 0 else (1 + math.cos(math.pi * fall)) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(adamw, factor)

    def step() -> float:
        adamw.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        adamw.step()
        schedule.step()
        return float(loss.item())

    losses = [step() for _ in range(CHECKED)]
    return {"seconds": min(measure(step, BUDGET)), "numbers": losses, "weights_file": weights_file(RESNET)}


KERNELS: dict[str, Callable[[Any, Any], Any]] = {
    "product": lambda a, b: a @ b,
    "blend": lambda a, b: torch.addcmul(0.5 * a, a, b),
    "gelu": lambda a, _: torch.nn.functional.gelu(a),
    "softmax": lambda a, _: torch.softmax(a, 1),
}


def kernel(name: str, side: int) -> Report:
    """Its operands and its result stay on the device. The other side scales a softmax by its length."""
    a, b = matrix(0, side, side), matrix(1, side, side)

    def run() -> Any:
        result = KERNELS[name](a, b)
        if a.device.type != "cpu":
            torch.accelerator.synchronize()
        return result

    numbers = run()[1, :16] * (side if name == "softmax" else 1)
    return {"seconds": min(measure(run, BUDGET)), "numbers": numbers.tolist()}


CASES: dict[str, Callable[[], Report]] = {
    "minilm_1x16": lambda: minilm(1, 16),
    "minilm_8x128": lambda: minilm(8, 128),
    "gpt2": lambda: decoding("openai-community/gpt2"),
    "llama_prompt": lambda: prompting(SMOLLM2),
    "llama_token": lambda: decoding(SMOLLM2),
    "resnet_1": lambda: classifying(1),
    "resnet_16": lambda: classifying(16),
    "resnet_step": lambda: tuning(8),
    "mlp": lambda: mlp(128, 512, 256),
    "mlp_wide": lambda: mlp(256, 1024, 1024),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=[*CASES, *KERNELS])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--side", type=int, default=4096)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    device = torch.accelerator.current_accelerator(True) if args.device == "gpu" else args.device
    if device is None:
        parser.error("PyTorch has no GPU here")
    # A default device slows each call a little, so the CPU is not made one.
    if device != "cpu":
        torch.set_default_device(device)
    report = CASES[args.case]() if args.case in CASES else kernel(args.case, args.side)
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("torch", "transformers", "timm")
    )
    print(json.dumps(report | {"versions": versions + ("" if device == "cpu" else f" on {device}")}))


if __name__ == "__main__":
    main()
