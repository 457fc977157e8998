"""Writes an F16 GGUF file with a published model's shape and random weights, for timing.

The tokenizer and chat template come from another GGUF file, such as SmolLM2's, and are padded
to the shape's vocabulary. llama-quantize makes the other types from the result.
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

CONVOLUTION = 3  # taps


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: str  # a for attention, c for a short convolution
    head_dim: int
    feed_forward: int
    vocabulary: int
    final_norm: str
    width: int = 1024
    heads: int = 16
    kv_heads: int = 8


SHAPES = {
    "qwen3-0.6b": Shape("qwen3", "a" * 28, 128, 3072, 151936, "output_norm"),
    "lfm2-350m": Shape("lfm2", "ccaccaccacacacac", 64, 4608, 65536, "token_embd_norm"),
}


def add_settings(writer: Any, shape: Shape) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(len(shape.layers))
    writer.add_context_length(32768)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)
    if "c" in shape.layers:
        writer.add_head_count_kv([shape.kv_heads * (kind == "a") for kind in shape.layers])
        writer.add_shortconv_l_cache(CONVOLUTION)
    else:
        writer.add_head_count_kv(shape.kv_heads)


def add_tokenizer(writer: Any, donor: Path, vocabulary: int) -> list[str]:
    """Copies the donor's tokenizer, and returns the tokens with their padding."""
    fields = gguf.GGUFReader(donor).fields
    values = {key: f.contents() for key, f in fields.items() if key.startswith("tokenizer.")}
    tokens: list[str] = values["tokenizer.ggml.tokens"]
    if values["tokenizer.ggml.model"] != "gpt2" or len(tokens) > vocabulary:
        raise SystemExit(f"{donor} needs a byte-level tokenizer of at most {vocabulary} tokens")
    padding = [f"[PAD{i}]" for i in range(len(tokens), vocabulary)]
    tokens += padding
    values["tokenizer.ggml.token_type"] += [int(gguf.TokenType.UNUSED)] * len(padding)
    for key, value in values.items():
        writer.add_key_value(key, value, *fields[key].types)
    return tokens


def layer_sizes(shape: Shape, kind: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, queries = shape.width, shape.heads * shape.head_dim
    yield "attn_norm", (width,)
    if kind == "a":
        yield "attn_q", (queries, width)
        yield "attn_k", (shape.kv_heads * shape.head_dim, width)
        yield "attn_v", (shape.kv_heads * shape.head_dim, width)
        yield "attn_q_norm", (shape.head_dim,)
        yield "attn_k_norm", (shape.head_dim,)
        yield "attn_output", (width, queries)
    else:
        yield "shortconv.in_proj", (3 * width, width)
        yield "shortconv.conv", (width, CONVOLUTION)
        yield "shortconv.out_proj", (width, width)
    yield "ffn_norm", (width,)
    yield "ffn_gate", (shape.feed_forward, width)
    yield "ffn_up", (shape.feed_forward, width)
    yield "ffn_down", (width, shape.feed_forward)


def weights(rng: Any, size: tuple[int, ...]) -> Any:
    """Returns a norm of ones, or a matrix that keeps the variance of its input."""
    if len(size) == 1:
        return np.ones(size, np.float32)
    matrix = rng.standard_normal(size, np.float32) * size[1] ** -0.5
    return matrix if size[1] == CONVOLUTION else matrix.astype(np.float16)


def embeddings(rng: Any, tokens: list[str], width: int) -> Any:
    """Favours whole words, so that an answer is valid text that splits into the same tokens."""
    table = weights(rng, (len(tokens), width))
    table[[bool(re.fullmatch("Ġ[a-z]{3,}", token)) for token in tokens]] *= 2
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("donor", type=Path, help="the GGUF file whose tokenizer to take")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    shape, rng = SHAPES[arguments.shape], np.random.default_rng(0)

    writer = gguf.GGUFWriter(arguments.output, shape.architecture)
    writer.add_name(f"{arguments.shape} with random weights")
    add_settings(writer, shape)
    tokens = add_tokenizer(writer, arguments.donor, shape.vocabulary)
    writer.add_tensor("token_embd.weight", embeddings(rng, tokens, shape.width))
    writer.add_tensor(f"{shape.final_norm}.weight", weights(rng, (shape.width,)))
    for layer, kind in enumerate(shape.layers):
        for name, size in layer_sizes(shape, kind):
            writer.add_tensor(f"blk.{layer}.{name}.weight", weights(rng, size))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
