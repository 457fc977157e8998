"""Writes a GGUF file with a published model's shape and random weights.

The tokenizer and chat template come from another GGUF file, such as SmolLM2's, and are padded
to the shape's vocabulary. llama-quantize makes further types from the one in F16.
"""

import argparse
import functools
import math
import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from model_shapes import SHAPES, Shape, Size, Sizes

TYPES = ("F16", "Q8_0", "Q4_0")
BLOCK = 32  # values
POOL_BLOCKS = 1 << 15
WITHOUT_WEIGHT_SUFFIX = (".bias", ".scale", "ssm_a", "ssm_d")
TABLES = ("token_embd.weight", "output.weight")


def add_settings(writer: Any, shape: Shape) -> None:
    usual = {
        "block_count": len(shape.layers),
        "context_length": 32768,
        "vocab_size": shape.vocabulary,
        "embedding_length": shape.width,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in (usual | shape.keys).items():
        adders[type(value)](f"{shape.architecture}.{key}", value)


def add_tokenizer(writer: Any, donor: Path, vocabulary: int) -> list[str]:
    """Copies the donor's tokenizer, and returns the tokens with their padding."""
    fields = gguf.GGUFReader(donor).fields
    values = {key: f.contents() for key, f in fields.items() if key.startswith("tokenizer.")}
    tokens: list[str] = values["tokenizer.ggml.tokens"]
    if len(tokens) > vocabulary:
        raise SystemExit(f"{donor} needs a tokenizer of at most {vocabulary} tokens")
    padding = [f"[PAD{i}]" for i in range(len(tokens), vocabulary)]
    tokens += padding
    values["tokenizer.ggml.token_type"] += [int(gguf.TokenType.UNUSED)] * len(padding)
    if "tokenizer.ggml.scores" in values:
        values["tokenizer.ggml.scores"] += [0.0] * len(padding)
    for key, value in values.items():
        writer.add_key_value(key, value, *fields[key].types)
    return tokens


def tensor_sizes(shape: Shape) -> Sizes:
    sizes = {"token_embd": (shape.vocabulary, shape.width), shape.final_norm: (shape.width,)}
    if not shape.tied:
        sizes["output"] = sizes["token_embd"]
    for block, layer in enumerate(shape.layers):
        sizes |= {f"blk.{block}.{name}": size for name, size in layer.items()}
    return {
        name if name.endswith(WITHOUT_WEIGHT_SUFFIX) else f"{name}.weight": size
        for name, size in (sizes | shape.others).items()
    }


def type_of(shape: Shape, name: str, size: Size, wanted: str) -> Any:
    """Keeps in F32 what llama-quantize does. Quantized, gpt-oss has its experts in MXFP4."""
    small = len(size) == 1 or size[-1] < BLOCK or name.endswith((".bias", "norm.weight"))
    if small or "ffn_gate_inp" in name:
        wanted = "F32"
    elif shape.architecture == "gpt-oss" and "_exps" in name and wanted != "F16":
        wanted = "MXFP4"
    return gguf.GGMLQuantizationType[wanted]


def floats(rng: Any, shape: Shape, name: str, size: Size) -> Any:
    noise = rng.standard_normal(size, np.float32)
    if name == "rope_freqs.weight":  # Gemma 4 rotates a quarter of the pairs.
        return np.where(np.arange(size[0]) < size[0] // 4, 1, 1e30)
    if name.endswith("ssm_a"):
        return -np.exp(noise - 2)
    if name.endswith(".bias"):
        return 0.1 * noise
    if shape.architecture == "gemma4" and name.endswith(("q_norm.weight", "k_norm.weight")):
        return 0.3 + 0.03 * noise  # Nothing else scales its scores.
    if len(size) == 1 or name.endswith(("norm.weight", "ssm_d")):
        return 1 + 0.1 * noise
    return noise * size[-1] ** -0.5


@functools.cache
def pool(kind: Any, deviation: float) -> Any:
    """Returns random blocks as bytes. To draw from them is far quicker than to quantize."""
    values = np.random.default_rng(1).standard_normal((POOL_BLOCKS, BLOCK), np.float32)
    return gguf.quants.quantize(values * deviation, kind).view(np.uint8)


def matrix(rng: Any, size: Size, kind: Any, gain: float = 1) -> Any:
    """Returns the bytes of a matrix that multiplies the deviation of its input by a gain."""
    drawn = rng.integers(POOL_BLOCKS, size=math.prod(size) // BLOCK, dtype=np.int32)
    return pool(kind, gain * size[-1] ** -0.5).take(drawn, axis=0).reshape(*size[:-1], -1)


def table(rng: Any, tokens: list[str], width: int, kind: Any) -> Any:
    """Favours whole words, so that an answer is valid text that splits into the same tokens."""
    rows = matrix(rng, (len(tokens), width), kind)
    words = [bool(re.fullmatch("[Ġ▁][a-z]{3,}", token)) for token in tokens]
    rows[words] = matrix(rng, (sum(words), width), kind, gain=2)
    return rows


def write(name: str, donor: Path, output: Path, wanted: str) -> None:
    shape, rng = SHAPES[name], np.random.default_rng(0)
    writer = gguf.GGUFWriter(output, shape.architecture)
    writer.add_name(f"{name} with random weights")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{wanted}"])
    add_settings(writer, shape)
    tokens = add_tokenizer(writer, donor, shape.vocabulary)

    sizes = tensor_sizes(shape)
    kinds = {tensor: type_of(shape, tensor, size, wanted) for tensor, size in sizes.items()}
    for tensor, size in sizes.items():
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kinds[tensor]]
        stored_bytes = math.prod(size) // block_values * block_bytes
        writer.add_tensor_info(tensor, size, np.float32, stored_bytes, kinds[tensor])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor, size in sizes.items():
        if kinds[tensor] == gguf.GGMLQuantizationType.F32:
            writer.write_tensor_data(floats(rng, shape, tensor, size).astype(np.float32))
        elif tensor in TABLES:
            writer.write_tensor_data(table(rng, tokens, shape.width, kinds[tensor]))
        else:
            writer.write_tensor_data(matrix(rng, size, kinds[tensor]))
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("donor", type=Path, help="the GGUF file whose tokenizer to take")
    parser.add_argument("output", type=Path)
    parser.add_argument("--type", choices=TYPES, default="F16")
    arguments = parser.parse_args()
    write(arguments.shape, arguments.donor, arguments.output, arguments.type)


if __name__ == "__main__":
    main()
