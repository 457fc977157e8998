"""Prints the tokens a second at which OpenVINO GenAI runs a case, for compare_models.py.

It needs an environment of its own, with openvino-genai, which converts the GGUF file as it loads.
A step includes greedy sampling, which the pipeline cannot leave out.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or the import reports itself over the network

import numpy as np
import openvino as ov
import openvino_genai as genai

BLOCK = 32


def prompt_length(arguments: argparse.Namespace) -> int:
    return int(arguments.depth + (arguments.tokens if arguments.phase == "prefill" else 1))


def open_pipeline(arguments: argparse.Namespace) -> Any:
    scheduler = genai.SchedulerConfig()
    own = (arguments.tokens + (0 if arguments.shared else arguments.depth)) // BLOCK + 3
    scheduler.num_kv_blocks = (
        arguments.shared * arguments.depth // BLOCK + arguments.sequences * own
    )
    scheduler.max_num_seqs = arguments.sequences
    # All prompts fit in one step, so that the sequences start decoding together.
    scheduler.max_num_batched_tokens = arguments.sequences * prompt_length(arguments)
    scheduler.enable_prefix_caching = arguments.shared
    settings = {
        "INFERENCE_NUM_THREADS": arguments.threads,
        "INFERENCE_PRECISION_HINT": arguments.precision,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": arguments.group,
        "KV_CACHE_PRECISION": "f16",
    }
    return genai.ContinuousBatchingPipeline(arguments.model, scheduler, "CPU", settings)


def measure(arguments: argparse.Namespace) -> float:
    pipeline, rng = open_pipeline(arguments), np.random.default_rng(0)
    vocabulary = len(pipeline.get_tokenizer().get_vocab())

    def submit(number: int, prompt: Any, tokens: int) -> Any:
        config = genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True)
        return pipeline.add_request(number, ov.Tensor(prompt[None].copy()), config)

    prompts = rng.integers(vocabulary, size=(arguments.sequences, prompt_length(arguments)))
    if arguments.phase == "prefill":
        handles = []
        for number in range(2):  # The first is to warm up.
            handles.append(submit(number, prompts[0], 1))
            start = time.perf_counter()
            pipeline.step()
        seconds = time.perf_counter() - start
        if handles[-1].get_status() != genai.GenerationStatus.FINISHED:
            raise SystemExit("one step did not take the whole prompt")
        return float(arguments.tokens / seconds)
    if arguments.shared:
        prompts[:, :-1] = prompts[0, :-1]
        first = submit(len(prompts), prompts[0], 1)
        while first.get_status() == genai.GenerationStatus.RUNNING:
            pipeline.step()
    handles = [submit(i, prompt, arguments.tokens + 2) for i, prompt in enumerate(prompts)]
    pipeline.step()  # the prompts
    pipeline.step()  # to warm up
    start = time.perf_counter()
    for _ in range(arguments.tokens):
        pipeline.step()
    seconds = time.perf_counter() - start
    if any(handle.get_status() != genai.GenerationStatus.FINISHED for handle in handles):
        raise SystemExit("some steps did not decode every sequence")
    return float(arguments.sequences * arguments.tokens / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    for name in ("threads", "tokens", "depth", "sequences"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--phase", choices=("prefill", "decode"), default="decode")
    parser.add_argument("--precision", default="f32")
    parser.add_argument("--group", type=int, default=32, help="of inputs that are rounded, or 0")
    parser.add_argument("--version", action="version", version=genai.get_version())
    parser.add_argument("--shared", action="store_true")
    print(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
