"""Tiny random checkpoints of the Llama architecture, one for each thing that its files may say.

`commands.py` runs `llama` on them, and `record_llama.py` records what transformers gives.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

TOKENS = 24
SIZES = {
    "model_type": "llama",
    "vocab_size": 272,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {
    "rope_type": "yarn",
    "factor": 8.0,
    "beta_fast": 4,
    "truncate": False,
    "mscale": 3,
    "mscale_all_dim": 1,
}
ORIGINAL = {"original_max_position_embeddings": 64}
SPECIAL = ["<unk>", "<s>", "</s>"]


@dataclass
class Case:
    config: Json = field(default_factory=dict)
    generation: Json | None = None
    tokenizer: Json | None = None
    dtype: str = "F32"
    shards: int = 1
    has_spare_keys: bool = False
    # From these 49 tokens, the answer passes the first 64 places of the cache.
    prompt: str = "the rain in the hills, in the east and in the west, ran thin: é 東"


CASES = {
    "defaults": Case(),
    "nulls": Case({"num_key_value_heads": None, "head_dim": None, "rope_scaling": None}),
    "tied": Case({"tie_word_embeddings": True}, dtype="BF16"),
    "tied_with_a_head": Case({"tie_word_embeddings": True}, has_spare_keys=True),
    "grouped": Case({"num_key_value_heads": 2, "head_dim": 12}, dtype="F16", shards=3),
    "one_key_head": Case({"num_key_value_heads": 1, "num_hidden_layers": 3, "rms_norm_eps": 0.5}),
    "attention_bias": Case({"attention_bias": True}),
    "mlp_bias": Case({"mlp_bias": True, "hidden_act": "swish"}),
    "old_linear": Case({"rope_theta": 50, "rope_scaling": {"type": "linear", "factor": 4.0}}),
    "new_theta": Case({"rope_theta": 9.0, "rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
    "old_llama3": Case({"rope_theta": 500.0, "rope_scaling": LLAMA3 | ORIGINAL}),
    "new_llama3": Case({"max_position_embeddings": 128, "rope_parameters": LLAMA3 | {"rope_theta": 200.0}}),
    "yarn": Case({"head_dim": 16, "rope_scaling": {"type": "yarn", "factor": 4.0} | ORIGINAL}),
    "yarn_tuned": Case({"rope_theta": 100.0, "rope_parameters": YARN | ORIGINAL}),
    "dynamic": Case({"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    "one_end": Case({"eos_token_id": 0}),
    "several_ends": Case({"eos_token_id": 0}, generation={"eos_token_id": [2, 181]}),
    "long": Case(prompt="in the rain " * 120),
    "full": Case({"max_position_embeddings": 64}),
    "first_space": Case(tokenizer={"tokenizer_class": "LlamaTokenizer"}, prompt=" in</s>the end"),
    "legacy": Case(tokenizer={"tokenizer_class": "LlamaTokenizerFast", "legacy": True}, prompt="in</s>the"),
    "no_space": Case(tokenizer={"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
}


def tokenizer() -> Json:
    """As Llama 2's: it starts each text with `<s>` and a space, and spells what it lacks in bytes."""
    merges = [["t", "h"], ["th", "e"], ["i", "n"], ["▁", "the"], ["▁", "in"]]
    words = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁theinra", *map("".join, merges)]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    start = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "version": "1.0",
        "truncation": {"max_length": 8, "stride": 0, "strategy": "LongestFirst", "direction": "Right"},
        "added_tokens": [{"id": i, "content": word} | flags for i, word in enumerate(SPECIAL)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": start,
            "pair": [*start, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ],
        },
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {word: i for i, word in enumerate(words)},
            "merges": merges,
        },
    }


def weights(case: Case) -> dict[str, Any]:
    config: Json = SIZES | case.config
    random, arrays = np.random.RandomState(1), {}
    words, width, inner = config["vocab_size"], config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    head = config.get("head_dim") or width // heads
    queries, keys = heads * head, (config.get("num_key_value_heads") or heads) * head

    def linear(name: str, inputs: int, outputs: int, bias: str = "") -> None:
        arrays[f"{name}.weight"] = random.randn(outputs, inputs) * 1.5 / inputs**0.5
        if config.get(bias):
            arrays[f"{name}.bias"] = random.randn(outputs) * 0.3

    linear("model.embed_tokens", width, words)
    arrays["model.norm.weight"] = random.uniform(0.5, 1.5, width)
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        for norm in ["input_layernorm", "post_attention_layernorm"]:
            arrays[f"{layer}.{norm}.weight"] = random.uniform(0.5, 1.5, width)
        for part, i, o in [
            ("q", width, queries),
            ("k", width, keys),
            ("v", width, keys),
            ("o", queries, width),
        ]:
            linear(f"{layer}.self_attn.{part}_proj", i, o, "attention_bias")
        for part, i, o in [("gate", width, inner), ("up", width, inner), ("down", inner, width)]:
            linear(f"{layer}.mlp.{part}_proj", i, o, "mlp_bias")
        if case.has_spare_keys:
            arrays[f"{layer}.self_attn.rotary_emb.inv_freq"] = np.ones(head // 2)
    if case.has_spare_keys or not config.get("tie_word_embeddings"):
        linear("lm_head", width, words)
    return arrays


def write_safetensors(file: Path, arrays: dict[str, Any], dtype: str = "F32") -> None:
    header: Json = {"__metadata__": {"format": "pt"}}
    data = b""
    for key, array in arrays.items():
        stored = array.astype("<f2" if dtype == "F16" else "<f4")
        own = (stored.view("<u2")[..., 1::2] if dtype == "BF16" else stored).tobytes()
        header[key] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + len(own)],
        }
        data += own
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


def write(folder: Path, case: Case) -> Path:
    arrays = weights(case)
    files = (
        [f"model-{n}.safetensors" for n in range(case.shards)] if case.shards > 1 else ["model.safetensors"]
    )
    places = {key: files[n % case.shards] for n, key in enumerate(arrays)}
    for file in files:
        write_safetensors(
            folder / file, {key: x for key, x in arrays.items() if places[key] == file}, case.dtype
        )
    tables = {
        "config.json": SIZES | case.config,
        "generation_config.json": case.generation,
        "tokenizer.json": tokenizer(),
        "tokenizer_config.json": case.tokenizer or {"tokenizer_class": "PreTrainedTokenizerFast"},
        "model.safetensors.index.json": {"metadata": {}, "weight_map": places} if case.shards > 1 else None,
    }
    for name, table in tables.items():
        if table is not None:
            (folder / name).write_text(json.dumps(table), encoding="utf-8")
    return folder


def scripted(folder: Path, chances: dict[str, dict[str, float]]) -> Path:
    """A model whose next word depends only on the last, with these chances."""
    case, ids = Case({"eos_token_id": 2}), tokenizer()["model"]["vocab"]
    arrays = {key: np.zeros_like(array) for key, array in weights(case).items()}
    norm, head = arrays["model.norm.weight"], arrays["lm_head.weight"]
    norm += len(norm) ** -0.5
    head -= 100
    for feature, (last, following) in enumerate(chances.items()):
        arrays["model.embed_tokens.weight"][ids[last], feature] = 1
        for word, chance in following.items():
            head[ids[word], feature] = np.log(chance)
    write_safetensors(write(folder, case) / "model.safetensors", arrays)
    return folder
