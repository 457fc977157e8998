"""Writes random blocks of every quantized type, with the gguf package's weights for them.

Usage: python tools/quant_fixtures.py
"""

from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

OUTPUT = Path(__file__).parent.parent / "llm/internal/quant/testdata/blocks.safetensors"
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
}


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
        tensors[f"{name}.blocks"] = blocks.reshape(ROWS, -1)
        tensors[f"{name}.weights"] = gguf.dequantize(blocks.reshape(ROWS, -1), kind)
    OUTPUT.parent.mkdir(exist_ok=True)
    save_file(tensors, OUTPUT)


if __name__ == "__main__":
    main()
