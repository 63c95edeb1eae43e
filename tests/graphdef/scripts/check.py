"""Checks GraphDef export and import against TensorFlow itself.

    check.py samples RUN_GRAPH FOLDER   RUN_GRAPH reproduces the runs that FOLDER/index.json records
    check.py exports RUN_GRAPH FOLDER   TensorFlow runs the exports that `cargo test` left in FOLDER
    check.py imports RUN_GRAPH          RUN_GRAPH runs the graphs of control.py, models.py and ops.py
    check.py keep FOLDER                writes those graphs and their results, for `cargo test`
    check.py keep-extremes FOLDER       writes those of extremes.py

RUN_GRAPH is the path of the built `run_graph` example.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import control  # noqa: F401
import models  # noqa: F401
import numpy as np
import ops  # noqa: F401
import tensorflow as tf
from case import GRAPHS, Array, Case, Run, build, results, tf1
from extremes import EXTREMES, without_gradients
from tensorflow.python.ops import script_ops

# Relative and absolute, by the bytes of a float. Other element types must be equal.
TOLERANCES = {4: 1e-4, 8: 1e-12}

# The kernels of control.rs. TensorFlow calls them by the names in a file, as it does a `py_func`.
KERNELS: dict[str, Callable[[Array], Any]] = {
    "sort<f64>": lambda x: (np.sort(x), np.int64(x.size)),
    "twice": lambda x: 2 * x,
}


def differences(where: str, names: list[str], ours: list[Array], theirs: list[Array]) -> Iterator[str]:
    for name, a, b in zip(names, ours, theirs, strict=True):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            yield f"{where}: {name} is {a.dtype}{a.shape}, and in TensorFlow {b.dtype}{b.shape}"
            continue
        if a.dtype.kind in "fc":
            tolerance = TOLERANCES[a.real.dtype.itemsize]
            agree = np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            agree = np.equal(a, b)
        if not agree.all():
            yield f"{where}: {name} has {a[~agree][:4]}, and in TensorFlow {b[~agree][:4]}"


def run_graph(program: str, graph_def: Any, runs: list[Run], *flags: str) -> tuple[str, list[list[Array]]]:
    """What the example prints, and what it fetches in each run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
        command = [program, str(folder / "graph.pb"), *flags]
        for r, run in enumerate(runs):
            for n, (tensor, array) in enumerate(run.feeds.items()):
                np.save(folder / f"in.{r}.{n}.npy", array)
                command += ["--feed", f"{tensor}={folder}/in.{r}.{n}.npy"]
            for n, tensor in enumerate(run.fetches):
                command += ["--fetch", f"{tensor}={folder}/out.{r}.{n}.npy"]
            command += [f"--target={target}" for target in run.targets] + ["--then"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        outputs = [
            [folder / f"out.{r}.{n}.npy" for n in range(len(run.fetches))] for r, run in enumerate(runs)
        ]
        return done.stdout, [[np.load(path) for path in paths] for paths in outputs]


def compare(
    name: str, runs: list[Run], ours: list[list[Array]], theirs: Iterable[list[Array]]
) -> Iterator[str]:
    for number, (run, a, b) in enumerate(zip(runs, ours, theirs, strict=True)):
        yield from differences(f"{name}, run {number}", run.fetches, a, b)
    print(f"{name}: compared {sum(len(run.fetches) for run in runs)} results", flush=True)


def check_imports(program: str) -> Iterator[str]:
    for define in GRAPHS:
        graph, runs = build(define)
        try:
            _, ours = run_graph(program, graph.as_graph_def(), runs)
        except RuntimeError as error:
            yield f"{define.__name__}: {error}"
            continue
        yield from compare(define.__name__, runs, ours, results(graph, runs))


def imported(graph_def: Any, prefix: str) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name=prefix)
    return graph


def on_one_machine(graph_def: Any) -> Any:
    copy = tf1.GraphDef.FromString(graph_def.SerializeToString())
    for node in copy.node:
        node.device = tf.DeviceSpec.from_string(node.device).replace(job=None, task=None).to_string()
    return copy


def recorded(folder: Path) -> Iterator[tuple[str, Any, list[Run], list[list[Array]]]]:
    """The name, GraphDef, runs and results of each graph in an index."""
    for case in json.loads((folder / "index.json").read_text())["graphs"]:
        runs, fetched = [], []
        for run in case["runs"]:
            feeds = {tensor: np.load(folder / file) for tensor, file in run["feeds"].items()}
            runs.append(Run(feeds, list(run["fetches"]), run["targets"]))
            fetched.append([np.load(folder / file) for file in run["fetches"].values()])
        yield case["name"], tf1.GraphDef.FromString((folder / case["graph"]).read_bytes()), runs, fetched


def check_samples(program: str, folder: Path) -> Iterator[str]:
    for name, graph_def, runs, theirs in recorded(folder):
        yield from compare(name, runs, run_graph(program, graph_def, runs)[1], theirs)


def check_exports(program: str, folder: Path) -> Iterator[str]:
    script_ops._py_funcs._funcs.update(KERNELS)
    for name, graph_def, runs, ours in recorded(folder):
        if any(node.name == ".init" for node in graph_def.node):
            runs, ours = [Run(targets=[".init"]), *runs], [[], *ours]
        try:
            yield from compare(name, runs, ours, results(imported(on_one_machine(graph_def), ""), runs))
            if any(node.op == "PyFuncStateless" for node in graph_def.node):
                continue  # RUN_GRAPH has no kernels to import it with.
            listing, _ = run_graph(program, graph_def, [], "--list")
            for prefix, again in [("", imported(graph_def, "")), ("tf/", imported(graph_def, "tf"))]:
                relisted, _ = run_graph(program, again.as_graph_def(), [], "--list")
                if (relisted.replace(prefix, "") if prefix else relisted) != listing:
                    yield f"{name}: TensorFlow's export under the prefix {prefix!r} gives another graph"
        except (tf.errors.OpError, RuntimeError, ValueError) as error:
            yield f"{name}: {error}"


def inline(array: Array) -> dict[str, Any]:
    numbers = array.ravel().view(array.real.dtype)
    text = " ".join(str(number) for number in (numbers * 1 if array.dtype == bool else numbers))
    return {"dtype": array.dtype.name, "shape": array.shape, "values": text}


def without_configs(graph: Any) -> Any:
    """The tests that edit a file read its strings as text, and the configuration of a call is binary."""
    graph_def = graph.as_graph_def()
    for nodes in [graph_def.node, *(function.node_def for function in graph_def.library.function)]:
        for node in nodes:
            node.attr.pop("config_proto", None)
    return graph_def


def keep(folder: Path, graphs: list[Callable[[Case], None]], graph_def: Callable[[Any], Any]) -> None:
    lines = []
    for define in graphs:
        graph, runs = build(define)
        name = define.__name__
        (folder / f"{name}.pb").write_bytes(graph_def(graph).SerializeToString(deterministic=True))
        kept = [
            {
                "feeds": {tensor: inline(array) for tensor, array in run.feeds.items()},
                "targets": run.targets,
                "fetches": {tensor: inline(array) for tensor, array in zip(run.fetches, arrays, strict=True)},
            }
            for run, arrays in zip(runs, results(graph, runs), strict=True)
        ]
        lines.append(json.dumps({"name": name, "graph": f"{name}.pb", "runs": kept}, separators=(",", ":")))
    listed = ",\n".join(lines)
    (folder / "index.json").write_text(f'{{"tensorflow": "{tf.__version__}", "graphs": [\n{listed}\n]}}\n')


def main() -> int:
    match sys.argv[1:]:
        case ["samples", program, folder]:
            faults = list(check_samples(program, Path(folder)))
        case ["exports", program, folder]:
            faults = list(check_exports(program, Path(folder)))
        case ["imports", program]:
            faults = list(check_imports(program))
        case ["keep", folder]:
            keep(Path(folder), GRAPHS, without_configs)
            faults = []
        case ["keep-extremes", folder]:
            keep(Path(folder), EXTREMES, without_gradients)
            faults = []
        case _:
            faults = [str(__doc__)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
