"""gpt-oss's experts in MXFP4, as it was published: 32 codes of 4 bits share a power of two."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel
from transformers.integrations.mxfp4 import FP4_VALUES, convert_moe_packed_tensors

BLOCK = 32
EXPONENT_BIAS = 127
STACKS = ("experts.gate_up_proj", "experts.down_proj")


def pack(stack: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the blocks and scales of a stack of [experts, inputs, outputs]."""
    blocks = stack.float().transpose(1, 2).unflatten(-1, (-1, BLOCK))
    exponents = (blocks.abs().amax(-1) / max(FP4_VALUES)).log2().ceil()
    scaled = blocks / exponents.exp2().unsqueeze(-1)
    codes = (scaled.unsqueeze(-1) - torch.tensor(FP4_VALUES)).abs().argmin(-1).to(torch.uint8)
    scales = (exponents + EXPONENT_BIAS).to(torch.uint8)
    return (codes[..., ::2] | codes[..., 1::2] << 4).contiguous(), scales.contiguous()


def round_experts(model: PreTrainedModel) -> None:
    for name, stack in model.named_parameters():
        if name.endswith(STACKS):
            stack.data = convert_moe_packed_tensors(*pack(stack.data), dtype=torch.float32)


def copy_packed(folder: Path, target: Path) -> None:
    """Copies a checkpoint whose experts were rounded, and checks that no weight changes."""
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith(STACKS)]:
        stack = tensors.pop(name)
        blocks, scales = tensors[f"{name}_blocks"], tensors[f"{name}_scales"] = pack(stack)
        assert torch.equal(convert_moe_packed_tensors(blocks, scales, dtype=stack.dtype), stack)
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    target.mkdir()
    save_file(tensors, target / "model.safetensors", metadata={"format": "pt"})
    (target / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
