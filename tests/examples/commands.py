"""Checks the examples by their command lines, at small sizes.

    commands.py FOLDER [unittest's arguments, such as the name of a class]

FOLDER holds the built examples. Those that run pretrained models download them on the first run.
"""

import gzip
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import llamas
import numpy as np
import pictures

EXAMPLES = Path(sys.argv[1])
DATA = Path(__file__).parent.parent / "data"
LAUNCH = Path(__file__).parent.parent / "cluster" / "launch.sh"


def references(example: str, file: str) -> Any:
    return json.loads((DATA / file).read_text(encoding="utf-8"))[example]


class Example(unittest.TestCase):
    """A subclass checks the example of its own name."""

    def command(self, *arguments: object) -> list[str]:
        return [str(EXAMPLES / type(self).__name__.lower()), *map(str, arguments)]

    def output(self, *arguments: object) -> str:
        done = subprocess.run(self.command(*arguments), capture_output=True)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done.stdout.decode()

    def last_line(self, word: str, *arguments: object) -> list[float]:
        first, *numbers = self.output(*arguments).splitlines()[-1].split()
        self.assertEqual(first, word)
        return [float(number) for number in numbers]

    def refuses(self, reason: str, *arguments: object) -> None:
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, f"^error: .*{re.escape(reason)}")

    def check_manners(self, *arguments: object) -> None:
        """Help, an unknown option, and a run with these arguments whose reader has gone."""
        self.assertIn("Usage:", self.output("--help"))
        self.refuses("--colour", "--colour")
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run(self.command(*arguments), stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        self.assertEqual((done.returncode, done.stderr), (0, b""))

    def folder(self) -> Path:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)


class Circuit(Example):
    SMALL = ("--rows", 4, "--columns", 4, "--memory", "128K")

    def test_slices_agree_with_a_state_vector(self) -> None:
        self.assertRegex(self.output(*self.SMALL, "--plan"), r"sum of \d+ slices")
        self.assertIn("a state vector agrees", self.output(*self.SMALL))

    def test_odd_grids_agree_with_a_state_vector(self) -> None:
        for rows, columns, depth in [(1, 1, 0), (1, 1, 3), (1, 7, 9), (5, 1, 2), (3, 3, 20)]:
            output = self.output("--rows", rows, "--columns", columns, "--depth", depth)
            self.assertIn("a state vector agrees", output)

    def test_only_the_seed_changes_the_amplitude(self) -> None:
        size = ("--rows", 5, "--columns", 5, "--memory", "4M")
        runs = [(1, 1), (1, 3), (2, 3)]
        one, three, other = (self.last_line("amplitude", *size, "--seed", s, "--threads", t) for s, t in runs)
        self.assertEqual(one, three)
        self.assertNotEqual(one, other)

    def test_the_default_is_sliced_and_takes_about_ten_seconds(self) -> None:
        """The work depends on the planner's search. One core does about 2e10 of these flops a second."""
        plan = self.output("--plan")
        self.assertRegex(plan, r"sum of \d\d+ slices")
        [flops] = re.findall(r"planned: (\S+) flops", plan)
        self.assertTrue(12e10 < float(flops) < 30e10, f"choose another default size: this has {flops} flops")

    def test_manners(self) -> None:
        self.check_manners(*self.SMALL)
        self.refuses("--threads takes", "--threads", 0)
        self.refuses("--seed takes", "--seed", "x")
        self.refuses("--device takes", "--device", "abacus")
        self.refuses("--memory takes", "--memory", "99999999999G")
        self.refuses("memory limit", "--rows", 2, "--columns", 2, "--memory", 1)


class Dmrg(Example):
    def test_energies_agree_with_numpy(self) -> None:
        pair = np.array([[1, 0, 0, 0], [0, -1, 2, 0], [0, 2, -1, 0], [0, 0, 0, 1]]) / 4
        for sites in [2, 3, 6, 11]:
            terms = (
                np.kron(np.kron(np.eye(2**i), pair), np.eye(2 ** (sites - i - 2))) for i in range(sites - 1)
            )
            exact = np.linalg.eigvalsh(sum(terms, np.zeros(())))[0]
            [energy] = self.last_line("energy", "--sites", sites, "--bond", 32)
            self.assertAlmostEqual(energy, exact, delta=1e-9)

    def test_more_states_lower_the_energy(self) -> None:
        [few], [more], [most] = (
            self.last_line("energy", "--sites", 16, "--bond", bond) for bond in [1, 8, 16]
        )
        self.assertTrue(few > more > most > more - 1e-3, (few, more, most))

    def test_manners(self) -> None:
        self.check_manners("--sites", 4)
        self.refuses("--sites takes", "--sites", 1)
        self.refuses("--bond takes", "--bond", 0)


class Ode(Example):
    RATES = (1.5, 1.0, 1.0, 3.0)

    def test_exact_counts_give_the_rates_back(self) -> None:
        np.testing.assert_allclose(self.last_line("rates", "--noise", 0), self.RATES, atol=1e-5)

    def test_noisy_counts_give_rates_nearby(self) -> None:
        found = self.last_line("rates", "--seed", 3)
        np.testing.assert_allclose(found, self.RATES, rtol=0.05)
        self.assertNotEqual(tuple(found), self.RATES)

    def test_manners(self) -> None:
        self.check_manners("--plan")
        self.refuses("--noise takes", "--noise", 2)


class Train(Example):
    def test_it_learns_and_resumes_to_the_same_bits(self) -> None:
        whole, parts = self.folder(), self.folder()
        [accuracy] = self.last_line("accuracy", "--out", whole, "--seed", 7, "--steps", 250)
        self.assertGreater(accuracy, 0.7)
        self.output("--out", parts, "--seed", 7, "--steps", 1)
        for steps in [130, 130, 250]:
            self.output("--out", parts, "--resume", "--steps", steps)
        for file in ["checkpoint.safetensors", "loss.svg"]:
            self.assertTrue((whole / file).read_bytes() == (parts / file).read_bytes(), f"{file} differs")
        [line] = ElementTree.parse(whole / "loss.svg").findall("{*}polyline")
        self.assertEqual(len(line.attrib["points"].split()), 250)

    def test_a_checkpoint_of_release_0_1_goes_on_as_it_did_there(self) -> None:
        out = self.folder()
        stored = DATA.parent / "fixtures" / "train_v1.safetensors.gz"
        (out / "checkpoint.safetensors").write_bytes(gzip.decompress(stored.read_bytes()))
        self.output("--out", out, "--resume", "--seed", 7, "--steps", 8)
        file = (out / "checkpoint.safetensors").read_bytes()
        start = 8 + int.from_bytes(file[:8], "little")
        offset = start + json.loads(file[8:start])["losses"]["data_offsets"][0]
        expected = [1.595521, 1.768346, 1.624623, 1.614224, 1.60542, 1.626115, 1.608978, 1.605217]
        np.testing.assert_allclose(np.frombuffer(file, "<f4", 8, offset), expected, rtol=0, atol=2e-5)

    def test_manners(self) -> None:
        out = self.folder()
        self.refuses("checkpoint.safetensors", "--out", out, "--resume")
        self.check_manners("--out", out, "--steps", 101)
        self.refuses("--steps takes", "--steps", 0)
        self.refuses("has done 101", "--out", out, "--resume", "--steps", 1)
        self.refuses("checkpoint's is 0", "--out", out, "--resume", "--seed", 1)
        self.refuses("cannot make", "--out", out / "loss.svg")


class Classify(Example):
    def model(self, **changes: object) -> Path:
        """A folder with the pretrained weights, and these changes to their preprocessing."""
        self.output(self.image())
        hub = (
            os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME", "~/.cache/huggingface")) / "hub"
        )
        cache = Path(hub).expanduser() / f"models--{pictures.MODEL.replace('/', '--')}"
        source, folder = cache / "snapshots" / (cache / "refs" / "main").read_text(), self.folder()
        config = json.loads((source / "config.json").read_text())
        config["pretrained_cfg"] |= changes
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "model.safetensors").symlink_to(source / "model.safetensors")
        return folder

    def image(self) -> Path:
        path = self.folder() / "plain.png"
        pictures.scene(320, 250).save(path)
        return path

    def check_chances(self, report: Any, expected: dict[str, float]) -> None:
        found = {str(entry["class"]): entry["chance"] for entry in report["classes"]}
        self.assertEqual(list(found), list(expected), report["file"])
        # JPEG decoders may round differently.
        tolerance = 2e-3 if report["file"].endswith(".jpg") else 2e-5
        np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=0, atol=tolerance)

    def test_chances_agree_with_timm(self) -> None:
        expected = references("files", "resnet.json")
        reports = json.loads(self.output("--json", *pictures.draw(self.folder())))
        for report, chances in zip(reports, expected.values(), strict=True):
            self.check_chances(report, chances)

    def test_the_config_gives_the_preprocessing(self) -> None:
        for changes, chances in zip(pictures.SETTINGS, references("settings", "resnet.json"), strict=True):
            [report] = json.loads(self.output("--json", "--model", self.model(**changes), self.image()))
            self.check_chances(report, chances)

    def test_damaged_files_are_named_and_cost_no_other_result(self) -> None:
        files = {path.name: path for path in pictures.draw(self.folder())}
        cut = [files[name] for name in ["plain.png", "turned.jpg", "grey.jpg", "palette.gif"]]
        for path in cut:
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        bad = [*cut, Path(__file__), self.folder() / "absent.png"]
        done = subprocess.run(self.command("--json", *bad, files["tiny.png"]), capture_output=True, text=True)
        *failures, last = json.loads(done.stdout)
        self.assertEqual(done.returncode, 1)
        for path, failure in zip(bad, failures, strict=True):
            self.assertIn(f"error: cannot read `{path}`", done.stderr)
            self.assertEqual(set(failure), {"file", "error"})
        self.check_chances(last, references("files", "resnet.json")["tiny.png"])

    def test_labels_as_editors_save_them(self) -> None:
        image, labels = self.image(), self.folder() / "labels.txt"
        for encoding, end in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n")]:
            labels.write_bytes("".join(f"nº {number}{end}" for number in range(1000)).encode(encoding))
            lines = self.output("--labels", labels, "--top", 1000, image).splitlines()
            self.assertEqual(lines[:2], [str(image), "  80.42%  nº 417"])
            self.assertEqual({line[10:] for line in lines[1:]}, {f"nº {number}" for number in range(1000)})
        labels.write_bytes("nº 0\n".encode("latin-1"))
        self.refuses("not UTF-8", "--labels", labels, image)
        labels.write_text("cat\ndog\n")
        self.refuses("has 2 lines with a name, but the model has 1000", "--labels", labels, image)

    def test_it_fine_tunes_and_reads_the_result(self) -> None:
        images, out = self.folder(), self.folder() / "new"
        pictures.stripes(images, 10)
        for stray in [".DS_Store", "notes.txt", "level/._0.png", "level/cut.png", ".git/HEAD", "empty/a.txt"]:
            (images / stray).parent.mkdir(exist_ok=True)
            (images / stray).write_text("no image")
        tune = ("--tune", images, "--out", out, "--batch", 8)
        model = self.model(input_size=[3, 64, 64])
        self.assertEqual(self.last_line("accuracy", *tune, "--model", model), [1.0])
        self.assertEqual(sorted(path.name for path in out.iterdir()), ["config.json", "model.safetensors"])
        files = sorted(images.glob("*/[0-2].png"))
        reports = json.loads(self.output("--json", "--model", out, *files))
        self.assertEqual(
            [report["classes"][0]["label"] for report in reports], [f.parent.name for f in files]
        )

        weights = (out / "model.safetensors").read_bytes()
        self.refuses("add --overwrite", *tune, "--model", out)
        self.assertTrue((out / "model.safetensors").read_bytes() == weights)
        self.output(*tune, "--model", out, "--overwrite", "--epochs", 1, "--batch", 2, "--rate", 0)
        self.assertFalse((out / "model.safetensors").read_bytes() == weights)

    def test_manners(self) -> None:
        image, folder = self.image(), self.folder()
        self.check_manners(image)
        self.refuses("no image")
        self.refuses("--top takes", "--top", 0, image)
        self.refuses("--epochs needs --tune", "--epochs", 1, image)
        self.refuses("--tune needs --out", "--tune", folder)
        self.refuses("two or more classes", "--tune", folder, "--out", folder)
        self.refuses("config.json", "--model", folder, image)
        self.refuses("`lanczos`", "--model", self.model(interpolation="lanczos"), image)
        (folder / "config.json").write_text('{"architecture": "resnet50"}')
        self.refuses('is "resnet50"', "--model", folder, image)


class Cluster(Example):
    """The examples under `mpirun`, which needs them built with the feature `mpi`."""

    def job(self, ranks: int, transport: str, example: str, *arguments: object) -> str:
        command = [LAUNCH, ranks, transport, EXAMPLES / example, "--device", "cluster", *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_circuit_shares_its_slices(self) -> None:
        size = ("--rows", 4, "--columns", 4, "--depth", 16, "--memory", "512K")
        for ranks, transport in [(2, "shared"), (3, "tcp")]:
            output = self.job(ranks, transport, "circuit", *size)
            self.assertIn(f"shared by {ranks} workers", output)
            self.assertIn("a state vector agrees", output)
            self.assertEqual(output.count("amplitude"), 1)

    def test_train_resumes_to_the_same_bits_and_on_other_ranks(self) -> None:
        whole, parts = self.folder(), self.folder()
        output = self.job(2, "shared", "train", "--out", whole, "--steps", 40)
        self.assertIn("2 workers share each step", output)
        self.job(2, "shared", "train", "--out", parts, "--steps", 15)
        self.job(2, "shared", "train", "--out", parts, "--steps", 40, "--resume")
        first, second = ((folder / "checkpoint.safetensors").read_bytes() for folder in (whole, parts))
        self.assertTrue(first == second, "the checkpoints differ")
        output = self.job(3, "tcp", "train", "--out", parts, "--steps", 200, "--resume")
        self.assertGreater(float(output.split()[-1]), 0.7)

    def test_run_graph_agrees_with_numpy(self) -> None:
        import tensorflow as tf

        folder = self.folder()
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [None, None], "x")
            with tf.device("/job:worker/task:1"):
                tf.reduce_sum(tf.tanh(x @ x), 0, name="y")
        (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        array = np.random.default_rng(0).standard_normal((40, 40), dtype=np.float32)
        np.save(folder / "x.npy", array)
        files = (folder / "graph.pb", "--feed", f"x={folder}/x.npy", "--fetch", f"y={folder}/y.npy")
        self.assertIn("worker 1: ", self.job(2, "tcp", "run_graph", *files, "--profile"))
        np.testing.assert_allclose(np.load(folder / "y.npy"), np.tanh(array @ array).sum(0), atol=1e-4)

        (folder / "y.npy").unlink()
        self.assertRegex(
            self.job(1, "shared", "run_graph", *files, "--profile", "--device", "gpu"), r"y +gpu"
        )
        np.testing.assert_allclose(np.load(folder / "y.npy"), np.tanh(array @ array).sum(0), atol=1e-4)


class Gpu(Example):
    """The examples on the first GPU, which needs them built with the feature `gpu`."""

    def on(self, device: str, example: str, *arguments: object) -> str:
        command = [EXAMPLES / example, "--device", device, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def check_plan(self, plan: str, products: int) -> None:
        self.assertGreaterEqual(plan.count("  gpu  contract"), products)
        self.assertNotIn("  cpu  ", plan)

    def test_minilm_agrees_with_the_cpu(self) -> None:
        self.check_plan(self.on("gpu", "embed", "--plan", "A cat sleeps."), 48)
        found, expected = (json.loads(self.on(d, "embed", "--json", "A cat sleeps.")) for d in ["gpu", "cpu"])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)

    def test_train_agrees_with_the_cpu(self) -> None:
        arguments = ("train", "--out", self.folder(), "--steps", 3)
        self.check_plan(self.on("gpu", *arguments, "--plan"), 10)
        found, expected = (self.on(device, *arguments).split("loss ")[1][:5] for device in ["gpu", "cpu"])
        self.assertAlmostEqual(float(found), float(expected), delta=0.003)


class Embed(Example):
    def test_vectors_agree_with_pytorch(self) -> None:
        for file in ["models.json", "models_edges.json"]:
            expected = references("embed", file)
            vectors = json.loads(self.output("--json", "--", *expected["sentences"]))
            np.testing.assert_allclose(vectors, expected["vectors"], rtol=0, atol=1e-4)

    def test_several_batches_keep_their_order(self) -> None:
        expected = references("embed", "models.json")
        vectors = json.loads(self.output("--json", *expected["sentences"] * 12))
        np.testing.assert_allclose(vectors, expected["vectors"] * 12, rtol=0, atol=1e-4)

    def test_the_table_holds_cosines(self) -> None:
        expected = references("embed", "models.json")
        rows = [line.split()[1:4] for line in self.output(*expected["sentences"]).splitlines()[1:]]
        vectors = np.array(expected["vectors"])
        np.testing.assert_allclose(np.array(rows, dtype=float), vectors @ vectors.T, rtol=0, atol=0.006)

    def test_manners(self) -> None:
        self.check_manners("Hello")
        self.refuses("no sentence")
        self.refuses("tokenizer.json", "--model", self.folder(), "Hello")


class Generate(Example):
    def test_tokens_and_text_are_those_of_pytorch(self) -> None:
        for file in ["models.json", "models_edges.json"]:
            for run in references("generate", file)["runs"]:
                with self.subTest(prompt=run["prompt"][:40]):
                    arguments = ("--tokens", run.get("limit", len(run["tokens"])), "--", run["prompt"])
                    self.assertEqual(json.loads(self.output("--json", *arguments)), run["tokens"])
                    self.assertEqual(self.output(*arguments), run["text"] + "\n")

    def test_manners(self) -> None:
        self.check_manners("Hello")
        self.assertEqual(self.output("--json", "--tokens", 0, "Hello"), "[]\n")
        self.refuses("no prompt")
        self.refuses("several prompts", "Hello", "world")
        self.refuses("--tokens takes", "--tokens", -1, "Hello")
        self.refuses("has 1025 tokens", " a" * 1025)
        self.refuses("tokenizer.json", "--model", self.folder(), "Hello")


class Llama(Example):
    def test_smollm2_gives_the_tokens_and_text_of_pytorch(self) -> None:
        chat, spanning = references("llama", "llama.json")["runs"]
        tokens = json.loads(self.output("--json", "--tokens", chat["limit"], chat["prompt"]))
        self.assertEqual(tokens, chat["tokens"])
        self.assertEqual(
            self.output("--tokens", spanning["limit"], spanning["prompt"]), spanning["text"] + "\n"
        )

    def test_each_kind_of_checkpoint_gives_the_tokens_of_pytorch(self) -> None:
        expected = references("llama", "llama.json")["tiny"]
        for name, case in llamas.CASES.items():
            with self.subTest(name):
                model = llamas.write(self.folder(), case)
                output = self.output("--json", "--tokens", llamas.TOKENS, "--model", model, case.prompt)
                self.assertEqual(json.loads(output), expected[name])

    def test_text_keeps_its_spaces_and_whole_characters(self) -> None:
        words = ["a", "▁the", "<0xE6>", "<0x9D>", "<0xB1>", "<s>", "▁in", "▁", "th", "<0xC3>", "</s>"]
        model = llamas.scripted(self.folder(), {a: {b: 1.0} for a, b in itertools.pairwise(words)})
        self.assertEqual(self.output("--model", model, "a"), " the東 in th\ufffd\n")

    def test_draws_follow_their_chances_and_their_seed(self) -> None:
        chances = {"a": 0.5, "e": 0.3, "i": 0.15, "n": 0.05}
        model = llamas.scripted(self.folder(), dict.fromkeys(chances, chances))

        def draw(count: int, *options: object) -> str:
            return self.output("--model", model, "--tokens", count, *options, "a").strip()

        p = np.array(list(chances.values()))
        for options, weights in [(("--temperature", 2), p**0.5), (("--top-p", 0.7), p * [1, 1, 0, 0])]:
            text = draw(600, *options)
            shares = np.array([text.count(letter) / 600 for letter in chances])
            np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.05)
            np.testing.assert_array_equal(shares > 0, weights > 0)
        first, again, other = (draw(30, "--temperature", 1, "--seed", seed) for seed in [1, 1, 2])
        self.assertTrue(first == again != other, (first, again, other))
        self.assertEqual(draw(30, "--seed", 1), "a" * 30)

    def test_a_config_that_would_give_other_tokens_is_refused(self) -> None:
        configs: dict[str, dict[str, Any]] = {
            'is "gemma", but must be one that is implemented: llama': {"model_type": "gemma"},
            "`hidden_act` in": {"hidden_act": "gelu"},
            "`quantization_config` in": {"quantization_config": {"bits": 4}},
            "`rope_scaling.type` in": {"rope_scaling": {"type": "longrope"}},
            "`rope_parameters.factor` in": {"rope_parameters": {"rope_type": "linear"}},
            "`partial_rotary_factor` in": {"partial_rotary_factor": 0.5},
            "does not divide the 4 heads": {"num_key_value_heads": 3},
            "`head_dim` in": {"head_dim": 7},
            "`num_attention_heads` in": {"num_attention_heads": 0},
            "`tie_word_embeddings` in": {"tie_word_embeddings": "yes"},
            "`eos_token_id` in": {"eos_token_id": [2, -1]},
            "the model knows only 100": {"vocab_size": 100},
            "has 3 tokens, but the model reads only 2": {"max_position_embeddings": 2},
            "does not fit": {"num_hidden_layers": 1},
        }
        model = llamas.write(self.folder(), llamas.Case())
        for reason, config in configs.items():
            (model / "config.json").write_text(json.dumps(llamas.SIZES | config))
            self.refuses(reason, "--model", model, "a")

    def test_damaged_and_missing_files_are_named(self) -> None:
        for name in ["config.json", "tokenizer.json", "model.safetensors.index.json", "model-1.safetensors"]:
            model = llamas.write(self.folder(), llamas.Case(shards=2))
            (model / name).write_bytes((model / name).read_bytes()[:-9])
            self.refuses(name, "--model", model, "a")
            (model / name).unlink()
            self.refuses(f"cannot find {name.removesuffix('.index.json')}", "--model", model, "a")
        self.refuses("is no folder", "--model", self.folder() / "absent", "a")
        self.refuses("not finite", "--model", llamas.scripted(self.folder(), {"a": {"a": np.nan}}), "a")

    def test_manners(self) -> None:
        model = llamas.write(self.folder(), llamas.Case())
        self.check_manners("--model", model, "a")
        self.assertEqual(self.output("--model", model, "--json", "--tokens", 0, "a"), "[]\n")
        self.refuses("the prompt is empty", "")
        self.refuses("--temperature takes", "--temperature", "nan", "a")
        self.refuses("--top-p takes", "--top-p", 2, "a")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)
