"""Runs OpenVINO's PagedAttention on small seeded calls, and saves what goes in and what comes out.

Each case is two files in cmd/quire/internal/op/testdata, named as `quire op` reads and writes them.
The cases keep clear of the CPU plugin's faults, which docs/operator.md lists.
"""

import os
import zlib
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or the import reports itself over the network

import numpy as np
import openvino as ov
from openvino import opset13
from safetensors.numpy import save_file

TESTDATA = Path(__file__).resolve().parent.parent / "cmd/quire/internal/op/testdata"

BLOCK = 32  # the only size that the plugin takes
LUT_ROWS = 6

Tensors = dict[str, Any]


def ints(values: Any) -> Any:
    return np.array(values, np.int32)


def floats(values: Any) -> Any:
    return np.array(values, np.float32)


def offsets(sizes: list[int]) -> Any:
    return ints([0, *accumulate(sizes)])


# Inputs 0 to 8 are the model's parameters.
REQUIRED = [
    "query",
    "key",
    "value",
    "key_cache",
    "value_cache",
    "past_lens",
    "subsequence_begins",
    "block_indices",
    "block_indices_begins",
]

# Inputs 9 to 27 are constants, with these values when they are off.
OPTIONAL = {
    "scale": floats(0),
    "sliding_window": ints(0),
    "alibi_slopes": floats([]),
    "max_context_len": ints(0),
    "score_aggregation_window": ints([]),
    "rotated_block_indices": ints([]),
    "rotation_deltas": ints([]),
    "rotation_trig_lut": floats([]),
    "xattention_threshold": floats([]),
    "xattention_block_size": ints(64),
    "xattention_stride": ints(8),
    "sinks": floats([]),
    "adaptive_rkv_start_size": ints(0),
    "adaptive_rkv_evictable_sizes": ints([]),
    "adaptive_rkv_diversity_block_set_indices": ints([]),
    "adaptive_rkv_diversity_block_set_indices_begins": ints([]),
    "token_type_ids": ints([]),
    "qq_bias": np.array([], np.uint8),
    "qq_bias_begins": ints([]),
}


@dataclass
class Case:
    """The sizes and features of a call."""

    sequences: list[tuple[int, int]]  # cached and new tokens
    heads: int = 4
    kv_heads: int = 2
    key_dim: int = 8
    value_dim: int = 8
    cache: str = "f32"
    scale: float = 0
    window: int = 0
    alibi: bool = False
    sinks: bool = False
    score_windows: list[int] | None = None
    deltas_per_block: int = 0  # 1 or BLOCK rotates the full blocks of cached tokens
    xattention: tuple[float, int, int] | None = None  # threshold, block size and stride
    zones: tuple[int, list[int]] | None = None  # start and sizes
    images: list[tuple[int, int]] | None = None  # ranges of rows
    trees: list[bool] | None = None  # by sequence


MIXED = [(0, 9), (40, 1), (27, 7)]

CASES = {
    "prefill": Case([(0, 40)], heads=2),
    "decode": Case([(31, 1), (32, 1), (0, 1)], heads=6, value_dim=4),
    "long": Case([(290, 3)], heads=3, kv_heads=1, key_dim=4, value_dim=6, score_windows=[2]),
    "wide": Case([(20, 3)], heads=2, kv_heads=1, key_dim=64, value_dim=48),
    "scale": Case(MIXED, kv_heads=1, scale=0.7),
    "window": Case(MIXED, kv_heads=1, window=5),
    "alibi": Case(MIXED, alibi=True),
    "sinks": Case(MIXED, sinks=True),
    "scores": Case([*MIXED, (3, 4)], kv_heads=1, score_windows=[4, 8, 0, 8]),
    "rotate-blocks": Case([(70, 2)], key_dim=16, value_dim=4, deltas_per_block=1),
    "rotate-tokens": Case([(33, 1), (32, 3)], value_dim=4, deltas_per_block=BLOCK),
    "xattention": Case([(0, 203)], heads=2, kv_heads=1, value_dim=4, xattention=(0.6, 32, 8)),
    "xattention-64": Case(
        [(0, 300)], heads=2, kv_heads=1, key_dim=4, value_dim=2, xattention=(0.5, 64, 16)
    ),
    "diversity": Case([(100, 1), (60, 6)], value_dim=2, zones=(32, [64, 32])),
    "all-with-window": Case(
        [(66, 5), (0, 6), (35, 1)],
        value_dim=4,
        scale=0.5,
        window=37,
        sinks=True,
        score_windows=[3, 2, 1],
        deltas_per_block=1,
        zones=(0, [64, 0, 32]),
    ),
    "all-with-alibi": Case(
        [(60, 8), (33, 1)],
        value_dim=4,
        alibi=True,
        sinks=True,
        score_windows=[8, 1],
        deltas_per_block=BLOCK,
        zones=(0, [64, 32]),
    ),
    "all-with-xattention": Case(
        [(0, 170)],
        heads=2,
        kv_heads=1,
        key_dim=6,
        value_dim=3,
        alibi=True,
        sinks=True,
        score_windows=[170],
        xattention=(0.55, 32, 4),
        zones=(64, [96]),
    ),
    "f16-cache": Case(MIXED, key_dim=16, cache="f16"),
    "images": Case([(0, 75)], images=[(0, 4), (20, 70), (73, 75)]),
    "images-batched": Case([(0, 9), (40, 1), (27, 12)], images=[(3, 9), (10, 19)], sinks=True),
    "images-with-window": Case([(10, 60)], kv_heads=1, window=6, images=[(5, 45)]),
    "trees": Case([(40, 7), (5, 4), (30, 12)], trees=[True, False, True]),
}


def make_inputs(case: Case, rng: Any) -> Tensors:
    def normal(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32)

    pasts, news = [past for past, _ in case.sequences], [new for _, new in case.sequences]
    counts = [-(-(past + new) // BLOCK) for past, new in case.sequences]
    block_indices = ints(rng.permutation(sum(counts)))
    tables = np.split(block_indices, offsets(counts)[1:-1])

    def cache(dim: int) -> Any:
        """Leaves unused slots zero, since the plugin may clear them."""
        blocks = np.zeros((sum(counts), case.kv_heads, BLOCK, dim), np.float32)
        for table, past in zip(tables, pasts, strict=True):
            for j in range(past):
                blocks[table[j // BLOCK], :, j % BLOCK] = normal(case.kv_heads, dim)
        return blocks.astype(np.float16 if case.cache == "f16" else np.float32)

    inputs = {
        "query": normal(sum(news), case.heads * case.key_dim),
        "key": normal(sum(news), case.kv_heads * case.key_dim),
        "value": normal(sum(news), case.kv_heads * case.value_dim),
        "key_cache": cache(case.key_dim),
        "value_cache": cache(case.value_dim),
        "past_lens": ints(pasts),
        "subsequence_begins": offsets(news),
        "block_indices": block_indices,
        "block_indices_begins": offsets(counts),
        "max_context_len": ints(max(past + new for past, new in case.sequences)),
    }
    if case.scale:
        inputs["scale"] = floats(case.scale)
    if case.window:
        inputs["sliding_window"] = ints(case.window)
    if case.alibi:
        inputs["alibi_slopes"] = floats(0.125 ** np.arange(1, case.heads + 1))
    if case.sinks:
        inputs["sinks"] = 1 + normal(1, case.heads, 1, 1)
    if case.score_windows:
        inputs["score_aggregation_window"] = ints(case.score_windows)
    if case.deltas_per_block:
        full = [table[: past // BLOCK] for table, past in zip(tables, pasts, strict=True)]
        inputs |= rotation(case, np.concatenate(full), rng)
    if case.xattention:
        threshold, block_size, stride = case.xattention
        inputs["xattention_threshold"] = floats([threshold])
        inputs["xattention_block_size"] = ints(block_size)
        inputs["xattention_stride"] = ints(stride)
    if case.zones:
        inputs["adaptive_rkv_start_size"] = ints(case.zones[0])
        inputs["adaptive_rkv_evictable_sizes"] = ints(case.zones[1])
        inputs["adaptive_rkv_diversity_block_set_indices"] = block_indices
        inputs["adaptive_rkv_diversity_block_set_indices_begins"] = offsets(counts)
    if case.images:
        inputs["token_type_ids"] = ints([0] * sum(news))
        for first, end in case.images:
            inputs["token_type_ids"][first:end] = 1
    if case.trees:
        masks = [tree_mask(n if tree else 0, rng) for n, tree in zip(news, case.trees, strict=True)]
        inputs["qq_bias"] = np.concatenate(masks)
        inputs["qq_bias_begins"] = offsets([len(mask) for mask in masks])
    return inputs


def tree_mask(tokens: int, rng: Any) -> Any:
    """Each token sees itself, and what a random earlier one sees."""
    mask = np.eye(tokens, dtype=np.uint8)
    for token in range(1, tokens):
        mask[token] |= mask[rng.integers(token)]
    return mask.ravel()


def rotation(case: Case, blocks: Any, rng: Any) -> Tensors:
    """Row r of the table moves a key r blocks back."""
    frequencies = 10000 ** (-np.arange(0, case.key_dim, 2) / case.key_dim)
    angles = np.outer(np.arange(LUT_ROWS) * BLOCK, frequencies)
    return {
        "rotated_block_indices": blocks,
        "rotation_deltas": ints(rng.integers(1, LUT_ROWS, (len(blocks), case.deltas_per_block))),
        "rotation_trig_lut": floats(np.hstack([np.cos(angles), -np.sin(angles)])),
    }


def compile_model(inputs: Tensors) -> Any:
    parameters = []
    for name in REQUIRED:
        shape = [-1, *inputs[name].shape[1:]]
        parameters.append(opset13.parameter(shape, inputs[name].dtype, name=name))
    constants = [opset13.constant(inputs.get(name, off)) for name, off in OPTIONAL.items()]
    node = ov.op._PagedAttentionExtension([source.output(0) for source in parameters + constants])

    # The plugin derives the caches' shapes from these.
    for prefix, name in (("k", "key_cache"), ("v", "value_cache")):
        _, kv_heads, _, dim = inputs[name].shape
        node.set_rt_info(kv_heads, f"num_{prefix}_heads")
        node.set_rt_info(dim, f"{prefix}_head_size")

    settings = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}  # not u8
    return ov.Core().compile_model(ov.Model(node.outputs(), parameters), "CPU", settings)


def run(inputs: Tensors) -> Tensors:
    # Given f16 caches, the plugin on AVX2 updates an f32 copy and discards it. So it gets f32
    # caches, and keys and values that are already rounded as the real caches would round them.
    cache = inputs["key_cache"].dtype
    bound = {name: inputs[name] for name in REQUIRED}
    for name in ("key", "value", "key_cache", "value_cache"):
        bound[name] = inputs[name].astype(cache).astype(np.float32)

    request = compile_model(inputs | bound).create_infer_request()
    for index, array in enumerate(bound.values()):
        request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
    output, scores, diversity = request.infer().to_tuple()
    return {
        "output": output,
        "scores": scores,
        "diversity": diversity if "adaptive_rkv_evictable_sizes" in inputs else floats([]),
        "key_cache": bound["key_cache"].astype(cache),
        "value_cache": bound["value_cache"].astype(cache),
    }


def main() -> None:
    TESTDATA.mkdir(exist_ok=True)
    for name, case in CASES.items():
        inputs = make_inputs(case, np.random.default_rng(zlib.crc32(name.encode())))
        outputs = run(inputs)
        if case.xattention or case.images or case.trees:
            masks = ("xattention", "token_type_ids", "qq_bias")
            causal = run({key: x for key, x in inputs.items() if not key.startswith(masks)})
            change = np.abs(causal["output"] - outputs["output"]).max()
            assert change > 0.05, f"{name} masks nothing"
        save_file(inputs, TESTDATA / f"{name}.in.safetensors")
        save_file(outputs, TESTDATA / f"{name}.out.safetensors")
        print(name)


if __name__ == "__main__":
    main()
