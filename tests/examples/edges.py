"""Prints tests/data/models_edges.json: what transformers gives for awkward texts.

It needs `torch` and `transformers`.
"""

import json
from typing import Any

import torch
import transformers

CONTEXT = 1024


def counting(last: int) -> str:
    return " ".join(f"{n}," for n in range(1, last + 1))


SENTENCES = [
    "",
    "- Ünïcödé 🙂\tand a [SEP] in\nthe middle: Привет, 世界!",
    counting(90),  # past the 128 tokens at which tokenizer.json cuts
    counting(200),  # past 256
]

# Each with the most tokens to add.
PROMPTS = [
    ("", 8),
    ("東京は日本の", 13),  # characters that span tokens
    ("Thanks for reading, and see you next time!<|endoftext|>Follow me on Twitter @", 30),
    ("Copyright 2017 The Associated Press. All rights reserved. This material may not be published,", 30),
    (counting(29), 12),  # from 58 tokens, past the first 64
    (counting(487), 10),  # from 1,019 tokens, to the end of the context
]


def embed(name: str) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(SENTENCES, padding=True, truncation=True, max_length=256, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(name)(**batch).last_hidden_state
    mask = batch["attention_mask"][..., None]
    vectors = torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1)).tolist()
    return {"model": name, "sentences": SENTENCES, "vectors": [[round(x, 6) for x in v] for v in vectors]}


def generate(name: str) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    runs = []
    for prompt, limit in PROMPTS:
        given = tokenizer(prompt)["input_ids"] or [tokenizer.bos_token_id]
        ids, count = torch.tensor([given]), min(limit, CONTEXT + 1 - len(given))
        whole = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False
        )
        tokens = whole[0, len(given) :].tolist()
        text = tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        runs.append({"prompt": prompt, "limit": limit, "tokens": tokens, "text": text})
    return {"model": name, "runs": runs}


if __name__ == "__main__":
    with torch.no_grad():
        vectors = embed("sentence-transformers/all-MiniLM-L6-v2")
        print(json.dumps({"embed": vectors, "generate": generate("openai-community/gpt2")}))
