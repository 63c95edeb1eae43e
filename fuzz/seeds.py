"""Writes a target's first inputs and its dictionary, from the tests, docs and sources of this checkout.

Usage: seeds.py TARGET FOLDER
"""

import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def texts(*patterns: str) -> Iterator[str]:
    return (path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


def braced(text: str, opening: str) -> Iterator[str]:
    """Each match of `opening`, which ends in a brace, through the brace that closes it."""
    for match in re.finditer(opening, text):
        depth = 1
        for brace in re.finditer("[{}]", text[match.end() :]):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                yield text[match.start() : match.end() + brace.end()]
                break


def blocks() -> Iterator[bytes]:
    """Whole blocks, and each of their items alone."""
    sources = texts("tests/**/*.rs", "examples/**/*.rs", "docs/*.md")
    found = [block[8:-1] for text in sources for block in braced(text, r"graph! \{")]
    found += [block for text in texts("macros/src/tests.rs") for block in re.findall(r'(?s)r#"(.*?)"#', text)]
    for block in found:
        block = " ".join(re.sub("//.*", "", block).split())
        yield from (item.encode() for item in [block, *braced(block, r"\b(fn|graph|struct) [^{]*\{")])


def equations() -> Iterator[bytes]:
    for text in texts("tests/**/*.rs", "docs/*.md"):
        for equation in re.findall(r'"([a-zA-Z., ]*->[a-zA-Z. ]*|[a-z.]+(?:,[a-z.]+)+)"', text):
            yield from (equation.encode() + choices for choices in [b"\n", b"\n" + bytes(range(1, 25))])


def fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The number, contents and whole encoding of each field of a protobuf without fixed-width fields."""
    at = 0

    def varint() -> int:
        nonlocal at
        value, shift = 0, 0
        while True:
            value, shift, at = value | (message[at] & 127) << shift, shift + 7, at + 1
            if message[at - 1] < 128:
                return value

    while at < len(message):
        start, key, value = at, varint(), varint()
        contents = message[at : at + value] if key & 7 == 2 else b""
        at += len(contents)
        yield key >> 3, contents, message[start:at]


def graphs() -> Iterator[bytes]:
    """For each op of each recorded file, the smallest few graphs that end in it."""
    for path in sorted(ROOT.glob("tests/**/*.pb")):
        top = list(fields(path.read_bytes()))
        nodes: dict[bytes, tuple[bytes, list[bytes], bytes]] = {}
        for node, whole in ((node, whole) for number, node, whole in top if number == 1):
            name, op, inputs = ([text for number, text, _ in fields(node) if number == n] for n in (1, 2, 3))
            nodes[name[0]] = op[0], [edge.lstrip(b"^").split(b":")[0] for edge in inputs], whole
        by_op: dict[bytes, list[bytes]] = {}
        for last, (kind, _, _) in nodes.items():
            needed, waiting = set(), [last]
            while waiting:
                if (next_name := waiting.pop()) not in needed:
                    needed.add(next_name)
                    waiting += nodes[next_name][1]
            kept = b"".join(whole for name, (_, _, whole) in nodes.items() if name in needed)
            calls = any(op in kept for op in (b"While", b"If", b"Case", b"PartitionedCall"))
            rest = (whole for number, _, whole in top if number == 4 or number == 2 and calls)
            by_op.setdefault(kind, []).append(kept + b"".join(rest))
        for found in by_op.values():
            yield from sorted(found, key=len)[:2]


def arrays() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(ROOT.glob("tests/fixtures/**/*.np[yz]")))
    for metadata, shards in [({"total_size": 24}, {"w": "one", "n": "two"}), ({"n": "w"}, {"w": "./one"})]:
        yield b"I" + json.dumps({"metadata": metadata, "weight_map": shards}).encode()
    for real, whole, size, width in [("F64", "I64", 16, 8), ("BF16", "U8", 4, 1), ("F16", "U64", 4, 8)]:
        header = {
            "__metadata__": {"format": "pt"},
            "w": {"dtype": real, "shape": [2], "data_offsets": [0, size]},
            "n": {"dtype": whole, "shape": [], "data_offsets": [size, size + width]},
        }
        yield json.dumps(header).encode() + b"\n" + bytes(size + width - 1)


# The seeds of each target, and the sources whose short strings make its dictionary.
TARGETS: dict[str, tuple[Callable[[], Iterator[bytes]], list[str]]] = {
    "block": (blocks, ["macros/src/parse/*.rs", "macros/src/check/*.rs", "runtime/ir/src/function/*.rs"]),
    "einsum": (equations, []),
    "graphdef": (graphs, ["runtime/src/formats/graphdef/**/*.rs"]),
    "arrays": (arrays, ["runtime/src/formats/[fns]*/*.rs"]),
}


def main(target: str, folder: Path) -> None:
    seeds, sources = TARGETS[target]
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = {word for text in texts(*sources) for word in re.findall(r'"([!#-\[\]-~]{1,40})"', text)}
    words |= {"...", "->", ",", "4294967296", "9223372036854775807", "18446744073709551615"}
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
