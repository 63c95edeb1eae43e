"""Prints tests/data/migrating.json: what each Python spelling in docs/migrating.md gives.

It also runs the TensorFlow program in the comments of that page's Rust code. It needs `einops`, `jax`
and `tensorflow`.
"""

import json
import re
from pathlib import Path
from typing import Any

import einops
import jax
import numpy as np
import tensorflow as tf

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")

SHAPES = {
    "a": (3, 4),
    "b": (4, 5),
    "m": (4, 4),
    "v": (4,),
    "w": (2,),
    "x": (2, 3, 6),
    "image": (2, 4, 6, 3),
    "filters": (3, 3, 3, 2),
}


def record(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    inputs: dict[str, Any] = {name: rng.integers(-16, 17, shape) / 8 for name, shape in SHAPES.items()}
    inputs["ids"] = np.array([1, 3, 1])
    libraries = {**vars(einops), "np": np, "jax": jax, "jnp": jax.numpy, "lax": jax.lax, "tf": tf}

    results = {}
    for section in PAGE.split("\n## "):
        convert: Any = jax.numpy.asarray if section.startswith("JAX") else np.asarray
        names = libraries | {name: convert(array) for name, array in inputs.items()}
        for spelling in re.findall(r"^\| `(.*?)` \|", section, re.MULTILINE):
            results[spelling] = record(eval(spelling, names))
    print(json.dumps({"inputs": {name: record(x) for name, x in inputs.items()}, "results": results}))

    [rust] = re.findall(r"```rust(.*?)```", PAGE, re.DOTALL)
    with tf.Graph().as_default():
        exec("\n".join(re.findall(r" // (.*)", rust)), {"tf": tf.compat.v1})


if __name__ == "__main__":
    main()
