"""Embeds the same texts with Quire, llama.cpp and ONNX Runtime, in turns, and prints a table.

Quire, at its defaults, and llama-server get them in one request to /v1/embeddings on 127.0.0.1.
ONNX Runtime runs in this process, on batches sorted by length so that it pads little. All three
tokenize within the time. Each peer runs with the file and the settings that did best in a trial.
The model must pool by the mean and normalize, as all-MiniLM-L6-v2 does.
"""

import argparse
import base64
import json
import random
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy
import onnxruntime
from tokenizers import Tokenizer

import measuring
from compare_servers import HOST, await_server, free_port
from measuring import QUIRE, Failure, Knob, Record, Results
from sample_text import TEXT

LLAMA, ONNX = "llama.cpp", "ONNX Runtime"
WARM_UP_TEXTS = 16

Vectors = Any  # a numpy array with a row for each text


@dataclass
class Run:
    speed: float  # in texts a second
    vectors: Vectors


def make_texts(count: int, words: int) -> list[str]:
    """Returns runs of prose of half to one and a half times that many words."""
    rng, prose = random.Random(0), TEXT.split() * (2 + words // 100)
    texts = []
    for _ in range(count):
        length = rng.randint(-(-words // 2), words * 3 // 2)
        start = rng.randrange(len(prose) - length)
        texts.append(" ".join(prose[start : start + length]))
    return texts


def timed(embed: Callable[[list[str]], Vectors], texts: list[str]) -> Run:
    embed(texts[:WARM_UP_TEXTS])
    started = time.perf_counter()
    vectors = embed(texts)
    return Run(len(texts) / (time.perf_counter() - started), vectors)


def request_vectors(url: str, texts: list[str]) -> Vectors:
    body = json.dumps({"input": texts, "encoding_format": "base64"}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=600) as reply:
            data = sorted(json.load(reply)["data"], key=lambda each: each["index"])
    except OSError as error:
        raise Failure(f"{url}: {error}") from error
    packed = (base64.b64decode(each["embedding"]) for each in data)
    return numpy.stack([numpy.frombuffer(vector, "<f4") for vector in packed])


def run_server(command: list[object], port: int, texts: list[str]) -> Run:
    url = f"http://{HOST}:{port}"
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        try:
            if not await_server(process, url + "/health"):
                log.seek(0)
                reason = measuring.last_words(log.read().decode(errors="replace"))
                raise Failure(f"{measuring.spell(command)}: {reason}")
            return timed(partial(request_vectors, url + "/v1/embeddings"), texts)
        finally:
            process.kill()
            process.wait()


@dataclass
class Bench:
    arguments: argparse.Namespace
    texts: list[str]

    def quire(self, _: list[str]) -> Run:
        a, port = self.arguments, free_port()
        command = [a.quire, "serve", "-m", a.model, "--workers", a.threads]
        return run_server([*command, "--listen", f"{HOST}:{port}"], port, self.texts)

    def llama(self, flags: list[str]) -> Run:
        a, port = self.arguments, free_port()
        file = next(path for path in a.gguf if path.name == flags[0])
        command = [a.llama / "llama-server", "-m", file, "--embeddings", "--offline", "-ngl", 0]
        command += ["--host", HOST, "--port", port, "-t", a.threads, "--cache-ram", 0, *flags[1:]]
        return run_server(command, port, self.texts)

    def llama_knobs(self) -> list[Knob]:
        slots = [f"-np {count} -c {512 * count}" for count in (8, 2, 32)]
        files = [path.name for path in self.arguments.gguf]
        return [files, slots, ("-fa on", "-fa off"), ("-b 512 -ub 512", "-b 2048 -ub 2048")]

    def onnx(self, flags: list[str]) -> Run:
        a, batch = self.arguments, int(flags[2])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = a.threads
        file = next(path for path in a.onnx if path.name == flags[0])
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(str(a.tokenizer))
        tokenizer.no_padding()
        tokenizer.no_truncation()

        def embed(texts: list[str]) -> Vectors:
            encoded = [each.ids for each in tokenizer.encode_batch_fast(texts)]
            order = sorted(range(len(texts)), key=lambda i: len(encoded[i]))
            pooled = []
            for first in range(0, len(order), batch):
                rows = [encoded[i] for i in order[first : first + batch]]
                ids, mask, types = numpy.zeros((3, len(rows), len(rows[-1])), numpy.int64)
                for i, row in enumerate(rows):
                    ids[i, : len(row)], mask[i, : len(row)] = row, 1
                inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
                states = session.run(None, inputs)[0]
                pooled.append((mask[:, None, :].astype(numpy.float32) @ states)[:, 0])
            vectors = numpy.concatenate(pooled)[numpy.argsort(order)]
            return vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)

        return timed(embed, self.texts)

    def onnx_knobs(self) -> list[Knob]:
        files = [path.name for path in self.arguments.onnx]
        return [files, [f"batch {size}" for size in (8, 1, 4, 16, 32)]]


def print_report(runs: list[Record]) -> None:
    rows, speeds = [], {}
    for program in measuring.distinct(runs, "program"):
        own = [run for run in runs if run["program"] == program]
        speeds[program] = statistics.median(run["speed"] for run in own)
        spread = measuring.spread([run["speed"] for run in own])
        rows.append([program, spread, f"{own[-1]['difference']:.0e}", " ".join(own[-1]["flags"])])
    measuring.print_table(["Program", "Texts a second", "Differs from Quire by", "Settings"], rows)
    if (ours := speeds.pop(QUIRE)) and speeds:
        print(f"Quire has {ours / max(speeds.values()):.2f}× the speed of the faster peer.")


def parse() -> argparse.Namespace:
    parser, count, path = measuring.new_parser(__doc__), measuring.positive, measuring.existing
    add = parser.add_argument
    add("model", type=path, help="Quire's: a folder or a GGUF file")
    add("--llama", type=path, metavar="BIN_DIR")
    add("--gguf", type=path, nargs="+", default=[], help="the files that llama.cpp may choose from")
    add("--onnx", type=path, nargs="+", default=[], help="likewise for ONNX Runtime")
    add("--tokenizer", type=path, metavar="JSON", help="for ONNX Runtime")
    add("--texts", type=count, default=256, help="default: %(default)s")
    add("--words", type=count, default=15, help="in a text, on average; default: %(default)s")
    add("--rounds", type=count, default=5)
    add("--retune", action="store_true", help="repeat the trials of the peers' settings")
    arguments = parser.parse_args()
    if bool(arguments.llama) != bool(arguments.gguf):
        parser.error("--llama and --gguf go together")
    if bool(arguments.onnx) != bool(arguments.tokenizer):
        parser.error("--onnx and --tokenizer go together")
    return arguments


def main() -> None:
    arguments = parse()
    bench = Bench(arguments, make_texts(arguments.texts, arguments.words))
    trial = Bench(arguments, bench.texts[: -(-len(bench.texts) // 2)])
    results = Results(arguments.results)
    key = {name: getattr(arguments, name) for name in ("texts", "words", "threads")}

    def best_flags(name: str, knobs: list[Knob], run: Callable[[list[str]], Run]) -> list[str]:
        def search() -> Record:
            return measuring.tune(knobs, lambda flags: run(flags).speed)

        return results.settings(search, arguments.retune, program=name, files=knobs[0], **key)

    programs: list[tuple[str, Callable[[list[str]], Run], list[str]]] = [(QUIRE, bench.quire, [])]
    if arguments.llama:
        programs.append((LLAMA, bench.llama, best_flags(LLAMA, bench.llama_knobs(), trial.llama)))
    if arguments.onnx:
        programs.append((ONNX, bench.onnx, best_flags(ONNX, bench.onnx_knobs(), trial.onnx)))
    results.add("setup", machine=measuring.machine(), onnxruntime=onnxruntime.__version__)
    ours = None
    for turn in range(arguments.rounds):
        for name, run, flags in measuring.in_turn(programs, turn):
            done = run(flags)
            ours = done.vectors if ours is None else ours  # Quire goes first in the first round.
            difference = float(numpy.abs(done.vectors - ours).max())
            fields = {"flags": flags, "speed": done.speed, "difference": difference}
            results.add("embed", program=name, model=arguments.model.name, **fields, **key)
            measuring.progress(f"{name}: {done.speed:.1f}")
    print_report(results.latest("embed"))


if __name__ == "__main__":
    main()
