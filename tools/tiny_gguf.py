"""Writes llm/testdata/<name>/model.gguf: each tiny checkpoint in F32, by llama.cpp's converter.

The converter drops some of the settings that these checkpoints test. So that expected.json
holds for the result too, each is restated: folded into the weights, spelled in a way that the
converter knows, or added under GGUF's own key for it.

Usage: python tools/tiny_gguf.py path/to/convert_hf_to_gguf.py [name ...]
"""

import importlib
import json
import math
import runpy
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import load_file, save_file

import reference
import tiny_models

Settings = dict[str, Any]
Tensors = dict[str, torch.Tensor]


def fold_gemma_scale(config: Settings, tensors: Tensors) -> None:
    """GGUF implies a scale of 1/sqrt(head size), so the queries' norm takes the difference."""
    config = config.get("text_config", config)
    factor = math.sqrt(config["head_dim"] / config["query_pre_attn_scalar"])
    for name in tensors:
        if name.endswith("q_norm.weight"):
            tensors[name] = (1 + tensors[name].float()) * factor - 1


def fold_gemma2_scale(config: Settings, tensors: Tensors) -> None:
    """Gemma 2 has no such norm, so the queries' projection takes it."""
    factor = math.sqrt(config["head_dim"] / config["query_pre_attn_scalar"])
    for name in tensors:
        if name.endswith("q_proj.weight"):
            tensors[name] = tensors[name].float() * factor


def name_granite_layers(config: Settings, _: Tensors) -> None:
    """The converter knows only the names that Granite was published with."""
    tiny_models.granite_as_published(config)


def name_gemma4(config: Settings, _: Tensors) -> None:
    """The converter knows this text model only inside a multimodal one, or by this name."""
    config["architectures"] = ["Gemma4ForCausalLM"]


def padded(tensor: torch.Tensor, axis: int, size: int) -> torch.Tensor:
    """Adds zeros along an axis."""
    shape = list(tensor.shape)
    shape[axis] = size - shape[axis]
    return torch.cat([tensor, tensor.new_zeros(shape)], axis)


def restate_gpt2(config: Settings, tensors: Tensors) -> None:
    """The queries take a scale that differs by layer, and the MLP gets the usual width."""
    config["n_ctx"] = config["n_positions"]  # as in the published checkpoints
    for name, tensor in tensors.items():
        if config["scale_attn_by_inverse_layer_idx"] and ".c_attn." in name:
            layer = int(name.split(".")[-4])
            tensor[..., : config["n_embd"]] /= layer + 1
        elif ".mlp.c_fc." in name or name.endswith("mlp.c_proj.weight"):
            tensors[name] = padded(tensor, -1 if ".c_fc." in name else 0, 4 * config["n_embd"])


def share_dense_layers(config: Settings, tensors: Tensors) -> None:
    """GGUF has experts in every layer, so a dense MLP becomes the shared one beside idle ones."""
    mixture = {name: t for name, t in tensors.items() if name.startswith("model.layers.0.mlp.")}
    for layer in config.pop("mlp_only_layers"):
        at = f"model.layers.{layer}.mlp."
        for name, tensor in mixture.items():
            tensors[at + name.partition(".mlp.")[2]] = torch.zeros_like(tensor)
        for part, factor in (("gate", 1), ("up", 1), ("down", 2)):  # sigmoid(0) halves it
            name = f"{part}_proj.weight"
            tensors[f"{at}shared_expert.{name}"] = factor * tensors.pop(at + name)
    width = config["shared_expert_intermediate_size"] = config["intermediate_size"]
    for name, tensor in tensors.items():
        if ".shared_expert." in name:
            tensors[name] = padded(tensor, 1 if ".down_proj." in name else 0, width)


def mscale_as_attn_factor(name: str) -> float:
    """The converter drops both mscales. llama.cpp has a key that multiplies YaRN's usual gain."""
    rope = json.loads((reference.TESTDATA / name / "config.json").read_text())["rope_parameters"]
    over, under, usual = (
        1 + 0.1 * float(strength) * math.log(rope["factor"])
        for strength in (rope["mscale"], rope["mscale_all_dim"], 1)
    )
    return over / under / usual


def widen_convolution_bias(_: Settings, tensors: Tensors) -> None:
    """The converter takes an axis off this bias, as it does off the weights, or else fails."""
    for name in tensors:
        if name.endswith("conv.conv.bias"):
            tensors[name] = tensors[name].unsqueeze(1)


@dataclass(frozen=True)
class Recipe:
    restate: Callable[[Settings, Tensors], None] | None = None
    keys: Settings = field(default_factory=dict)  # by what follows "add_" in gguf.GGUFWriter
    options: tuple[str, ...] = ()  # Some choose a rarer layout, so that each has a test.


RECIPES = {
    "gemma2": Recipe(fold_gemma2_scale, {"rope_freq_base": 1000.0}),
    "gemma4-dense": Recipe(name_gemma4),
    "gemma4-moe": Recipe(options=("--fuse-qkv",)),
    "granite-dense": Recipe(name_granite_layers),
    "lfm2-moe": Recipe(keys={"expert_weights_scale": 1.5}),
    "qwen3-moe": Recipe(keys={"sliding_window": 37, "sliding_window_pattern": [True, True]}),
    "gemma3": Recipe(fold_gemma_scale, {"sliding_window_pattern": [True, False, True, True]}),
    "gemma3-nested": Recipe(fold_gemma_scale, {"sliding_window_pattern": 3}),
    "gpt2": Recipe(restate_gpt2),
    "gpt2-scaled": Recipe(restate_gpt2),
    "lfm2": Recipe(widen_convolution_bias),
    "llama-yarn": Recipe(options=("--fuse-qkv",)),
    "llama-yarn-mscale": Recipe(
        keys={"rope_scaling_attn_factors": mscale_as_attn_factor("llama-yarn-mscale")}
    ),
    "qwen2": Recipe(options=("--fuse-qkv",)),
    "qwen3-next": Recipe(share_dense_layers, {"expert_weights_norm": False}, ("--no-mtp",)),
    "qwen3-window": Recipe(
        keys={"sliding_window": 37, "sliding_window_pattern": [False, True, True]}
    ),
    "qwen3.5": Recipe(options=("--no-mtp",)),
    "qwen3.5-moe": Recipe(options=("--no-mtp", "--fuse-gate-up-exps")),
    "qwen3.5-nested": Recipe(options=("--no-mtp", "--fuse-qkv")),
}


def copy_restated(name: str, recipe: Recipe, folder: Path) -> None:
    shutil.copytree(reference.TESTDATA / name, folder)
    if name.startswith(("gemma3-", "gemma4")):  # The converter counts tokens though it writes none.
        shutil.copy(reference.TESTDATA / "gemma3" / "tokenizer.json", folder)
    if recipe.restate:
        config = json.loads((folder / "config.json").read_text())
        stored = load_file(folder / "model.safetensors")
        tensors = {key: tensor.clone() for key, tensor in stored.items()}
        recipe.restate(config, tensors)
        (folder / "config.json").write_text(json.dumps(config))
        save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def convert(converter: Path, name: str) -> None:
    recipe, target = RECIPES.get(name, Recipe()), reference.TESTDATA / name / "model.gguf"
    base = importlib.import_module("conversion.base").TextModel
    write = base.write

    def write_tiny(model: Any) -> None:
        # The converter knows tokenizers by checksum. These split text as GPT-2's does.
        model.get_vocab_base_pre = lambda _: "gpt-2"
        if not target.with_name("tokenizer.json").exists():
            model.set_vocab = model._set_vocab_none
        for key, value in recipe.keys.items():
            getattr(model.gguf_writer, f"add_{key}")(value)
        write(model)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / Path(name).name
        copy_restated(name, recipe, folder)
        arguments = [str(folder), "--outtype=f32", f"--outfile={target}", *recipe.options]
        with (
            mock.patch.object(base, "write", write_tiny),
            mock.patch.object(sys, "argv", [str(converter), *arguments]),
        ):
            runpy.run_path(str(converter), run_name="__main__")
    print(f"{name}: {target.stat().st_size} bytes")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    converter = Path(sys.argv[1]).resolve()
    sys.path[1:1] = [str(converter.parent), str(converter.parent / "gguf-py")]
    configs = reference.TESTDATA.rglob("config.json")
    checkpoints = sorted(str(path.parent.relative_to(reference.TESTDATA)) for path in configs)
    for name in sys.argv[2:] or checkpoints:
        convert(converter, name)
