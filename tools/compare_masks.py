"""Runs a sample of MaskBench through Quire's grammars and llguidance, and prints a table.

It needs the folder maskbench/data of guidance-ai/jsonschemabench, and Llama 3's tokenizer.model,
which is in the package llama-models. As in MaskBench, a schema passes if it compiles, every valid
instance is accepted token by token and every invalid one is refused; here an instance must also be
allowed to end. A mask's time includes taking the token. Each instance gets a new matcher.
"""

import argparse
import base64
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import llguidance
import llguidance.tiktoken
import numpy as np
import tiktoken

Record = dict[str, Any]

LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def load_encoding(path: Path) -> Any:
    lines = [line.split() for line in path.read_text().splitlines()]
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    end = {"<|endoftext|>": len(ranks)}
    return tiktoken.Encoding(
        "llama3", pat_str=LLAMA3_SPLIT, mergeable_ranks=ranks, special_tokens=end
    )


def load_case(path: Path, encoding: Any) -> Record:
    case = json.loads(path.read_text())
    instances = [
        {
            "valid": test["valid"],
            "tokens": encoding.encode_ordinary(json.dumps(test["data"], ensure_ascii=False)),
        }
        for test in case["tests"]
    ]
    return {"name": path.name, "schema": json.dumps(case["schema"]), "instances": instances}


def run_llguidance(cases: list[Record], encoding: Any) -> list[Record]:
    tokenizer = llguidance.tiktoken.lltokenizer_from_encoding(encoding)
    mask = np.zeros((encoding.n_vocab + 31) // 32, np.uint32)
    address = mask.ctypes.data
    results = []
    for case in cases:
        grammar = '{"grammars": [{"json_schema": ' + case["schema"] + "}]}"
        start = time.perf_counter_ns()
        compiled = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        result: Record = {
            "compile_ns": time.perf_counter_ns() - start,
            "mask_ns": [],
            "accepted": [],
        }
        results.append(result)
        if compiled.is_error():
            result["error"] = compiled.get_error()
            continue
        for instance in case["instances"]:
            matcher = compiled.deep_copy()
            accepted = True
            for token in instance["tokens"]:
                start = time.perf_counter_ns()
                matcher.unsafe_compute_mask_ptr(address, mask.nbytes)
                masked = time.perf_counter_ns()
                accepted = bool(mask[token // 32] >> (token % 32) & 1)
                checked = time.perf_counter_ns()
                accepted = accepted and matcher.consume_token(token)
                result["mask_ns"].append(masked - start + time.perf_counter_ns() - checked)
                if not accepted:
                    break
            result["accepted"].append(accepted and matcher.is_accepting())
    return results


def run_quire(cases: list[Record], encoding: Any) -> list[Record]:
    tokens = [encoding.decode_single_token_bytes(i) for i in range(encoding.n_vocab - 1)]
    with tempfile.TemporaryDirectory() as folder:
        work = {"tokens": [base64.b64encode(t).decode() for t in tokens], "cases": cases}
        Path(folder, "cases.json").write_text(json.dumps(work))
        command = [
            "go",
            "test",
            "./llm/internal/schema",
            "-count=1",
            "-timeout=1h",
            "-run=MaskBench",
        ]
        # One core, as for llguidance, so that collecting garbage counts too.
        environment = os.environ | {"QUIRE_MASKBENCH": folder, "GOMAXPROCS": "1"}
        subprocess.run(command, cwd=Path(__file__).parent.parent, env=environment, check=True)
        results: list[Record] = json.loads(Path(folder, "results.json").read_text())
    return results


def verdict(case: Record, result: Record) -> str:
    if result.get("error"):
        return "refused"
    pairs = [(i["valid"], a) for i, a in zip(case["instances"], result["accepted"], strict=True)]
    if (False, True) in pairs:
        return "accept an invalid instance"
    return "refuse a valid instance" if (True, False) in pairs else "pass"


def figures(cases: list[Record], results: list[Record], common: list[int]) -> dict[str, str]:
    verdicts = [verdict(case, result) for case, result in zip(cases, results, strict=True)]
    kinds = ["pass", "refused", "refuse a valid instance", "accept an invalid instance"]
    row = {f"Schemas: {kind}": str(verdicts.count(kind)) for kind in kinds}
    for name, indices in [("all its schemas", range(len(cases))), ("those both pass", common)]:
        masks = [ns / 1e3 for i in indices for ns in results[i]["mask_ns"] or []]
        row[f"Mask on {name}, mean µs"] = f"{statistics.fmean(masks):.1f}"
        row[f"Mask on {name}, p99 µs"] = f"{np.percentile(masks, 99):.0f}"
    compiles = [results[i]["compile_ns"] / 1e3 for i in common]
    row["Compiling those both pass, mean µs"] = f"{statistics.fmean(compiles):.0f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder maskbench/data")
    parser.add_argument("tokenizer", type=Path, help="Llama 3's tokenizer.model")
    parser.add_argument("--schemas", type=int, default=2000, help="the size of the sample")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--failures", action="store_true", help="list what Quire does not pass")
    args = parser.parse_args()

    encoding = load_encoding(args.tokenizer)
    paths = sorted(args.data.glob("*.json"))
    sample = random.Random(args.seed).sample(paths, min(args.schemas, len(paths)))
    cases = [load_case(path, encoding) for path in sample]
    ours, theirs = run_quire(cases, encoding), run_llguidance(cases, encoding)

    common = []
    for i, case in enumerate(cases):
        if verdict(case, ours[i]) == verdict(case, theirs[i]) == "pass":
            common.append(i)
        elif args.failures and verdict(case, ours[i]) != "pass":
            print(case["name"], verdict(case, ours[i]), ours[i].get("error", ""), sep="\t")
    left, right = figures(cases, ours, common), figures(cases, theirs, common)
    print(f"| {len(cases)} schemas | Quire | llguidance {llguidance.__version__} |\n|---|---|---|")
    for name in left:
        print(f"| {name} | {left[name]} | {right[name]} |")


if __name__ == "__main__":
    main()
