"""Prints tests/data/llama.json: what transformers gives for SmolLM2, and for the checkpoints of `llamas.py`.

It needs `torch` and `transformers`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import llamas
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Each with the most tokens to add.
PROMPTS = [
    # Special tokens, and spaces before digits, which tokenizer.json would split otherwise.
    ("<|im_start|>user\nWhat is\n\n2 +  2?<|im_end|>\n<|im_start|>assistant\n", 40),
    ("Fruit: 🍎🍌🍇, 東京, 🍎🍌", 16),  # characters that span tokens
]


def run(model: str, prompt: str, limit: int) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    net = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    ids = tokenizer(prompt, return_tensors="pt")["input_ids"]
    given = ids.shape[1]
    done = net.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=min(limit, net.config.max_position_embeddings + 1 - given),
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = torch.cat(done.logits).topk(2).values
    assert (best[:, 0] - best[:, 1]).min() > 2e-4, f"rounding could change a token after {prompt!r}"
    tokens = done.sequences[0].tolist()
    before, whole = (tokenizer.decode(part, skip_special_tokens=True) for part in (tokens[:given], tokens))
    return {"prompt": prompt, "limit": limit, "tokens": tokens[given:], "text": whole.removeprefix(before)}


def tiny(case: llamas.Case) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        llamas.write(Path(folder), case)
        return run(folder, case.prompt, llamas.TOKENS)["tokens"]


if __name__ == "__main__":
    runs = [run(MODEL, prompt, limit) for prompt, limit in PROMPTS]
    print(json.dumps({"llama": {"runs": runs, "tiny": {name: tiny(x) for name, x in llamas.CASES.items()}}}))
