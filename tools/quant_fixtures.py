"""Writes random blocks of every quantized type, with the gguf package's weights for them.

It also writes floats as that package quantizes them, the grids of the IQ types, which it defines,
and pairs of codes and scales as safetensors files have them, with the weights that transformers and
PyTorch make of those.

Usage: python tools/quant_fixtures.py
"""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch
from safetensors.numpy import save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

PACKAGE = Path(__file__).parent.parent / "llm/internal/quant"
ROWS, COLUMNS = 3, 512

# Where each type's blocks have an f16, which must not be left to chance: it could be NaN.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "MXFP4": [],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "IQ3_S": [0],
    "IQ3_XXS": [0],
    "IQ2_S": [0],
    "IQ2_XS": [0],
    "IQ2_XXS": [0],
    "IQ1_M": [],
    "IQ1_S": [0],
    "TQ2_0": [64],
    "TQ1_0": [52],
}

GRIDS = ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ1_S"]


def grid_bytes(name: str) -> bytes:
    """Packs each point in 16 bits, as the numbers of its weights' levels, the first lowest."""
    kind = getattr(gguf.quants, name)
    kind.init_grid()
    levels = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    shifts = np.arange(0, 16, 16 // levels.shape[1])
    return bytes((levels << shifts).sum(axis=1).astype("<u2"))


def pairs() -> dict[str, torch.Tensor]:
    """Returns stacks of two matrices. Those in FP8 end in partial blocks, and have every number."""
    torch.manual_seed(1)
    blocks = torch.randint(256, (2, 6, 3, 16), dtype=torch.uint8)
    exponents = torch.randint(110, 140, (2, 6, 3), dtype=torch.uint8)
    widened = convert_moe_packed_tensors(blocks, exponents, dtype=torch.float32)
    codes = (torch.randperm(2 * 6 * 40) % 256).to(torch.uint8).reshape(2, 6, 40)
    codes[codes % 128 == 127] = 0  # NaN
    fp8, scales = codes.view(torch.float8_e4m3fn), torch.rand(2, 2, 3)
    spread = scales.repeat_interleave(4, dim=1).repeat_interleave(16, dim=2)[:, :6, :40]
    return {
        "mx_blocks": blocks,
        "mx_scales": exponents,
        "mx_weights": widened.transpose(1, 2).contiguous(),
        "fp8": fp8,
        "fp8_scale_inv": scales,
        "fp8_weights": (fp8.float() * spread).bfloat16(),
    }


def roundings() -> dict[str, Any]:
    """Returns floats, and what quantizing leaves of them. Some are zero, tiny, or at a tie."""
    rng = np.random.default_rng(2)
    floats = rng.normal(size=(32, 32)) * 10.0 ** rng.integers(-9, 3, (32, 1))
    floats[0] = 0
    floats[1] = np.append(np.arange(-15, 16) + 0.5, 127)
    floats[2] = np.append(np.arange(-15, 15) / 2, [8, -8])
    floats = floats.astype(np.float32)
    kinds = {name: gguf.GGMLQuantizationType[name] for name in ("Q8_0", "Q4_0")}
    rounded = {name: gguf.dequantize(gguf.quantize(floats, k), k) for name, k in kinds.items()}
    return {"floats": floats, **rounded}


def main() -> None:
    rng = np.random.default_rng(1)
    tensors = {}
    for name, offsets in HALVES.items():
        kind = gguf.GGMLQuantizationType[name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = rng.integers(0, 256, (ROWS * COLUMNS // weights, size), dtype=np.uint8)
        for at in offsets:
            shape = (len(blocks), 1)
            halves = rng.normal(size=shape) * 10.0 ** rng.integers(-6, 2, shape)  # subnormal too
            blocks[:, at : at + 2] = halves.astype(np.float16).view(np.uint8)
        if name == "MXFP4":  # Every exponent that gives normal, finite weights.
            blocks[:, 0] = rng.integers(2, 252, len(blocks))
        if name == "IQ1_M":  # The top bit of its scale's exponent.
            blocks[:, -1] &= 0xBF
        tensors[f"{name}.blocks"] = blocks.reshape(ROWS, -1)
        tensors[f"{name}.weights"] = gguf.dequantize(blocks.reshape(ROWS, -1), kind)
    save_file(tensors, PACKAGE / "testdata/blocks.safetensors")
    save_file(roundings(), PACKAGE / "testdata/roundings.safetensors")
    (PACKAGE / "grids.bin").write_bytes(b"".join(map(grid_bytes, GRIDS)))
    safetensors.torch.save_file(pairs(), PACKAGE.parent / "weights/testdata/pairs.safetensors")


if __name__ == "__main__":
    main()
