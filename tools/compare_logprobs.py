"""Prints how far Quire's log-probabilities are from llama.cpp's, on the same GGUF files.

llama-server continues a prompt of random tokens by sampling, and `quire serve` scores that text.
One runs at a time, on 127.0.0.1, with an f32 cache.
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import measuring
from compare_servers import HOST, await_server, free_port
from measuring import Failure, Record

FIRST_ORDINARY_TOKEN, SMALLEST_VOCABULARY = 1000, 32000


@contextlib.contextmanager
def serving(command: list[object], url: str) -> Iterator[None]:
    """Runs a server, and waits until the URL answers."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        try:
            if not await_server(process, url):
                log.seek(0)
                reason = measuring.last_words(log.read().decode(errors="replace"))
                raise Failure(f"{measuring.spell(command)}: {reason}")
            yield
        finally:
            process.kill()
            process.wait()


def post(url: str, body: Record) -> Record:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/json"}
    with direct.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return dict(json.load(response))


def sample(server: Path, model: Path, threads: int, prompt: list[int], count: int) -> list[Record]:
    """Returns the id and log-probability of each token that llama.cpp draws."""
    port = free_port()
    url = f"http://{HOST}:{port}"
    command: list[object] = [
        *(server, "-m", model, "--host", HOST, "--port", port, "--offline", "-ngl", 0, "-np", 1),
        *("-t", threads, "-c", len(prompt) + count + 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off"),
        *("--no-warmup", "--no-repack", "--cache-ram", 0, "--chat-template", "chatml"),
    ]
    request = {"n_predict": 1, "n_probs": 20, "return_tokens": True}
    request |= {"top_k": 20, "top_p": 1, "min_p": 0, "temperature": 100}  # any of the 20 likeliest
    drawn: list[Record] = []
    with serving(command, f"{url}/health"):
        for seed in range(count):  # One at a time, since it reports none for a part of a character.
            tokens = prompt + [token["id"] for token in drawn]
            answer = post(f"{url}/completion", request | {"prompt": tokens, "seed": seed})
            reported = answer.get("completion_probabilities") or [{"id": answer["tokens"][0]}]
            drawn.append(reported[0])
    return drawn


def score(quire: Path, model: Path, threads: int, tokens: list[int]) -> list[float]:
    port = free_port()
    url = f"http://{HOST}:{port}"
    command: list[object] = [
        *(quire, "serve", "-m", model, "--listen", f"{HOST}:{port}"),
        *("--workers", threads, "--kv-type", "f32"),
    ]
    with serving(command, f"{url}/v1/models"):
        request = {"prompt": tokens, "echo": True, "logprobs": 0, "max_tokens": 0}
        answer = post(f"{url}/v1/completions", request)
    return list(answer["choices"][0]["logprobs"]["token_logprobs"])


def compare(arguments: argparse.Namespace, model: Path) -> list[str]:
    ordinary = range(FIRST_ORDINARY_TOKEN, SMALLEST_VOCABULARY)
    prompt = random.Random(0).choices(ordinary, k=arguments.prompt)
    drawn = sample(arguments.llama_server, model, arguments.threads, prompt, arguments.tokens)
    tokens = prompt + [token["id"] for token in drawn]
    scores = score(arguments.quire, model, arguments.threads, tokens)[len(prompt) :]
    differences = [
        abs(ours - theirs["logprob"])
        for ours, theirs in zip(scores, drawn, strict=True)
        if "logprob" in theirs
    ]
    figures = (statistics.median(differences), max(differences), statistics.stdev(scores))
    return [model.name, str(len(differences)), *(f"{figure:.1e}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quire", type=measuring.existing)
    parser.add_argument("llama_server", type=measuring.existing)
    parser.add_argument("models", type=measuring.existing, nargs="+")
    parser.add_argument("--prompt", type=measuring.positive, default=140, help="its tokens")
    parser.add_argument("--tokens", type=measuring.positive, default=24, help="to compare")
    parser.add_argument("--threads", type=measuring.positive, default=1)
    arguments = parser.parse_args()
    header = ["File", "Tokens", "Median difference", "Largest", "Deviation among tokens"]
    measuring.print_table(header, (compare(arguments, model) for model in arguments.models))


if __name__ == "__main__":
    main()
