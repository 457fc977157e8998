"""Writes llm/testdata/<name>/: tiny seeded checkpoints, and transformers' results for them.

Their sizes are no multiples of 8, so every kernel meets a ragged tail.

Usage: python tools/tiny_models.py [name ...]
"""

import copy
import json
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedModel,
)

import mxfp4
import reference
from sample_text import TEXT

Settings = dict[str, Any]

VOCAB = 301
PROMPT_TOKENS = 12
TOLERANCE = 2e-3  # of the Go tests

FULL, SLIDING = "full_attention", "sliding_attention"
LINEAR_ATTENTION, CONVOLUTION = "linear_attention", "conv"
END_OF_TEXT, TURN_START, TURN_END = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Variant:
    settings: Settings
    dtype: torch.dtype = torch.float32
    max_shard_size: str = "1GB"
    # If set, config.json is spelled as before transformers 5, with this key for the RoPE type.
    old_rope_type_key: str | None = None
    bare_tensor_names: bool = False  # without "transformer.", as GPT-2 was published
    special_tokens: tuple[str, ...] = ()  # if any, the folder gets a tokenizer
    chat: bool = False
    fused_experts: bool = False  # one tensor for all experts, not one for each
    mxfp4: bool = False  # whether the experts are exact in MXFP4, and a subfolder has them so
    published: Callable[[Settings], None] | None = None  # respells config.json as it was published
    beams: bool = False  # whether to record a beam search


def decoder(
    model_type: str, *, hidden: int, heads: int, kv_heads: int, rope: Settings, **more: Any
) -> Settings:
    return {
        "model_type": model_type,
        "vocab_size": VOCAB,
        "hidden_size": hidden,
        "intermediate_size": 53,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 512,
        "rms_norm_eps": 0.03,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0, **rope},
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": 2,
        **more,
    }


def gemma3(*, scaling: Settings, **more: Any) -> Settings:
    rope = {
        FULL: {"rope_type": "default", "rope_theta": 5000.0, **scaling},
        SLIDING: {"rope_type": "default", "rope_theta": 100.0},
    }
    return decoder("gemma3_text", rope={}, **more) | {"rope_parameters": rope}


def multimodal(text: Settings) -> Settings:
    vision = {
        "hidden_size": 6,
        "intermediate_size": 5,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 4,
        "patch_size": 2,
        "vision_use_head": False,
    }
    return {
        "model_type": "gemma3",
        "text_config": text,
        "vision_config": vision,
        "mm_tokens_per_image": 4,
        "eos_token_id": text["eos_token_id"],
    }


def lfm2(model_type: str = "lfm2", **more: Any) -> Settings:
    settings = decoder(model_type, rope={}, max_position_embeddings=2048, norm_eps=0.03, **more)
    return without(settings, "rms_norm_eps")


def qwen_hybrid(model_type: str, *, key_heads: int, value_heads: int, **more: Any) -> Settings:
    delta_net: Settings = {
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": value_heads,
        "linear_key_head_dim": 7,
        "linear_value_head_dim": 9,
    }
    return decoder(model_type, max_position_embeddings=2048, **(delta_net | more))


def multimodal_qwen(text: Settings) -> Settings:
    vision = {
        "depth": 1,
        "hidden_size": 8,
        "intermediate_size": 5,
        "num_heads": 2,
        "patch_size": 2,
        "out_hidden_size": text["hidden_size"],
        "num_position_embeddings": 4,
    }
    return {
        "model_type": "qwen3_5",
        "text_config": text,
        "vision_config": vision,
        "tie_word_embeddings": text["tie_word_embeddings"],
    }


def gemma4(model_type: str = "gemma4_text", *, global_head_dim: int, **more: Any) -> Settings:
    full = {"rope_type": "proportional", "rope_theta": 50.0, "partial_rotary_factor": 0.4}
    rope = {FULL: full, SLIDING: {"rope_type": "default", "rope_theta": 100.0}}
    settings = decoder(model_type, rope={}, intermediate_size=21, **more)
    return settings | {"rope_parameters": rope, "global_head_dim": global_head_dim}


def multimodal_gemma4(text: Settings) -> Settings:
    vision = {
        "hidden_size": 4,
        "intermediate_size": 5,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 4,
        "patch_size": 2,
        "position_embedding_size": 4,
    }
    return {
        "model_type": "gemma4",
        "text_config": text,
        "vision_config": vision,
        "eos_token_id": text["eos_token_id"],
    }


def gemma4_as_published(config: Settings) -> None:
    text = config.get("text_config", config)
    full = next(iter(text.pop("per_layer_config").values()))
    text["global_head_dim"] = full["head_dim"]
    text["num_global_key_value_heads"] = full.get("num_key_value_heads")


def granite(layer_types: list[str], **more: Any) -> Settings:
    settings: Settings = {
        "layer_types": layer_types,
        "num_hidden_layers": len(layer_types),
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.6,
        "attention_multiplier": 0.4,
        "logits_scaling": 0.7,
        "shared_intermediate_size": 19,
        "intermediate_size": 19,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "position_embedding_type": "nope",
        "mamba_n_heads": 6,
        "mamba_d_state": 11,
    }
    return decoder("granitemoehybrid", rope={}, **(settings | more))


def granite_as_published(config: Settings) -> None:
    former = {LINEAR_ATTENTION: "mamba", FULL: "attention"}
    config["layer_types"] = [former[kind] for kind in config["layer_types"]]


def deepseek(model_type: str, *, heads: int, **more: Any) -> Settings:
    latent: Settings = {
        "kv_lora_rank": 19,
        "qk_nope_head_dim": 7,
        "qk_rope_head_dim": 10,
        "v_head_dim": 9,
        "first_k_dense_replace": 1,
        "intermediate_size": 21,
        "moe_intermediate_size": 7,
        "max_position_embeddings": 2048,
    }
    rope = YARN | {"mscale": 0.7, "mscale_all_dim": 0.7}
    return decoder(model_type, heads=heads, kv_heads=heads, rope=rope, **(latent | more))


def without(settings: Settings, key: str) -> Settings:
    return {k: v for k, v in settings.items() if k != key}


def gpt2(*, hidden: int, heads: int, **more: Any) -> Settings:
    return {
        "model_type": "gpt2",
        "vocab_size": VOCAB,
        "n_embd": hidden,
        "n_layer": 2,
        "n_head": heads,
        "n_positions": 512,
        "layer_norm_epsilon": 0.03,
        "bos_token_id": 0,
        "eos_token_id": 0,
        **more,
    }


# Base and lengths put some frequencies in each band: kept, blended and scaled.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 6.0,
    "original_max_position_embeddings": 128,
}
LINEAR = {"rope_type": "linear", "factor": 2.5}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
YARN_OPTIONS = {
    "mscale": 1.3,
    "mscale_all_dim": 0.6,
    "beta_fast": 12.0,
    "beta_slow": 3.0,
    "truncate": False,
}
MROPE = {"mrope_section": [2, 2, 1], "mrope_interleaved": True, "partial_rotary_factor": 0.4}
EXPERTS = {
    "num_experts": 5,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 13,
    "shared_expert_intermediate_size": 19,
}

SETTINGS_WITH_DEFAULTS = (
    "norm_eps",
    "norm_topk_prob",
    "rms_norm_eps",
    "layer_norm_epsilon",
    "scale_attn_by_inverse_layer_idx",
    "query_pre_attn_scalar",
    "sliding_window",  # The default is longer than the text.
    "sliding_window_pattern",
    "max_window_layers",
    "layer_types",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "swiglu_alpha",
    "swiglu_limit",
    "routed_scaling_factor",
    "embedding_multiplier",
    "residual_multiplier",
    "attention_multiplier",
    "logits_scaling",
)

# fmt: off
VARIANTS = {
    "llama": Variant(
        decoder("llama", hidden=42, heads=6, kv_heads=2, head_dim=10, rope={},
                attention_bias=True, mlp_bias=True),
        special_tokens=(END_OF_TEXT, TURN_START, TURN_END), chat=True, beams=True),
    "llama-llama3": Variant(
        decoder("llama", hidden=60, heads=3, kv_heads=1, rope=LLAMA3, tie_word_embeddings=True),
        dtype=torch.bfloat16, old_rope_type_key="rope_type"),
    "llama-linear": Variant(
        decoder("llama", hidden=30, heads=3, kv_heads=3, rope=LINEAR),
        dtype=torch.float16, max_shard_size="30KB", old_rope_type_key="type"),
    "llama-yarn": Variant(
        decoder("llama", hidden=34, heads=2, kv_heads=1, head_dim=20, rope=YARN,
                max_position_embeddings=2048)),
    "llama-yarn-mscale": Variant(
        decoder("llama", hidden=52, heads=2, kv_heads=2, rope=YARN | YARN_OPTIONS,
                max_position_embeddings=2048),
        dtype=torch.bfloat16),
    "qwen2": Variant(
        decoder("qwen2", hidden=60, heads=6, kv_heads=2, rope={}, tie_word_embeddings=True),
        dtype=torch.bfloat16),
    "qwen3": Variant(
        decoder("qwen3", hidden=35, heads=6, kv_heads=2, head_dim=26, rope={}),
        dtype=torch.bfloat16),
    "qwen3-window": Variant(
        decoder("qwen3", hidden=33, heads=4, kv_heads=2, head_dim=14, rope={}, num_hidden_layers=3,
                use_sliding_window=True, sliding_window=37, max_window_layers=1),
        dtype=torch.bfloat16),
    "gemma3": Variant(
        gemma3(hidden=42, heads=3, kv_heads=1, head_dim=18, scaling={},
               num_hidden_layers=4, layer_types=[SLIDING, FULL, SLIDING, SLIDING],
               sliding_window=64, query_pre_attn_scalar=7, max_position_embeddings=1024,
               attention_bias=True),
        dtype=torch.bfloat16, special_tokens=(END_OF_TEXT, TURN_START, TURN_END), chat=True),
    "gemma3-nested": Variant(
        multimodal(gemma3(hidden=28, heads=4, kv_heads=2, head_dim=10, scaling=LINEAR,
                          num_hidden_layers=4, sliding_window_pattern=3, sliding_window=21,
                          query_pre_attn_scalar=5, tie_word_embeddings=True)),
        dtype=torch.bfloat16, old_rope_type_key="rope_type"),
    "gpt2": Variant(
        gpt2(hidden=27, heads=3),
        bare_tensor_names=True, special_tokens=(END_OF_TEXT,)),
    "gpt2-scaled": Variant(
        gpt2(hidden=26, heads=2, n_inner=45, scale_attn_by_inverse_layer_idx=True)),
    "lfm2": Variant(
        lfm2(hidden=42, heads=3, kv_heads=1, num_hidden_layers=4, full_attn_idxs=[1, 3],
             conv_bias=True, intermediate_size=70, block_ffn_dim_multiplier=1.1,
             block_multiple_of=11),
        dtype=torch.bfloat16, special_tokens=(END_OF_TEXT, TURN_START, TURN_END), chat=True,
        beams=True),
    "qwen3-next": Variant(
        qwen_hybrid("qwen3_next", hidden=35, heads=4, kv_heads=2, head_dim=26, rope={},
                    key_heads=2, value_heads=6, num_hidden_layers=4, full_attention_interval=3,
                    mlp_only_layers=[1], norm_topk_prob=False, **EXPERTS),
        dtype=torch.bfloat16),
    "qwen3.5": Variant(
        qwen_hybrid("qwen3_5_text", hidden=37, heads=3, kv_heads=1, head_dim=26, rope=MROPE,
                    key_heads=2, value_heads=4, linear_key_head_dim=11, linear_value_head_dim=19,
                    num_hidden_layers=3, full_attention_interval=2, attention_bias=True),
        dtype=torch.bfloat16),
    "qwen3.5-nested": Variant(
        multimodal_qwen(qwen_hybrid("qwen3_5_text", hidden=30, heads=2, kv_heads=2, head_dim=26,
                                    rope=MROPE, key_heads=3, value_heads=3,
                                    linear_conv_kernel_dim=2, full_attention_interval=2,
                                    tie_word_embeddings=True)),
        dtype=torch.bfloat16),
    "qwen3.5-moe": Variant(
        qwen_hybrid("qwen3_5_moe_text", hidden=27, heads=2, kv_heads=1, head_dim=26, rope=MROPE,
                    key_heads=1, value_heads=2, full_attention_interval=2, **EXPERTS),
        dtype=torch.bfloat16, fused_experts=True),
    "qwen3-moe": Variant(
        decoder("qwen3_moe", hidden=27, heads=4, kv_heads=2, head_dim=10, rope={},
                use_sliding_window=True, sliding_window=37, norm_topk_prob=True,
                **without(EXPERTS, "shared_expert_intermediate_size")),
        dtype=torch.bfloat16),
    "lfm2-moe": Variant(
        lfm2("lfm2_moe", hidden=28, heads=2, kv_heads=1, num_hidden_layers=3,
             layer_types=[CONVOLUTION, FULL, CONVOLUTION], intermediate_size=21, num_dense_layers=1,
             num_experts=5, num_experts_per_tok=2, moe_intermediate_size=11,
             routed_scaling_factor=1.5, tie_word_embeddings=True),
        dtype=torch.bfloat16),
    "mistral": Variant(
        decoder("mistral", hidden=27, heads=4, kv_heads=2, head_dim=10, rope={}, sliding_window=70,
                intermediate_size=21),
        dtype=torch.bfloat16),
    "gpt-oss": Variant(
        decoder("gpt_oss", hidden=32, heads=4, kv_heads=2, head_dim=10, intermediate_size=64,
                rope=YARN | {"truncate": False}, max_position_embeddings=2048, sliding_window=21,
                num_local_experts=3, num_experts_per_tok=2),
        dtype=torch.bfloat16, mxfp4=True),
    "gemma2": Variant(
        decoder("gemma2", hidden=36, heads=4, kv_heads=2, head_dim=10, rope={},
                intermediate_size=21, num_hidden_layers=3, sliding_window=21,
                query_pre_attn_scalar=5, attn_logit_softcapping=4.0, final_logit_softcapping=5.0,
                tie_word_embeddings=True),
        dtype=torch.bfloat16),
    "gemma4": Variant(
        multimodal_gemma4(gemma4(hidden=30, heads=3, kv_heads=1, head_dim=10, global_head_dim=18,
                                 num_hidden_layers=5, num_kv_shared_layers=2, sliding_window=21,
                                 layer_types=[SLIDING, SLIDING, FULL, SLIDING, FULL],
                                 hidden_size_per_layer_input=5, vocab_size_per_layer_input=VOCAB,
                                 use_double_wide_mlp=True, final_logit_softcapping=5.0,
                                 tie_word_embeddings=True)),
        dtype=torch.bfloat16, published=gemma4_as_published),
    "gemma4-moe": Variant(
        gemma4(hidden=26, heads=4, kv_heads=2, head_dim=10, global_head_dim=18, sliding_window=21,
               num_global_key_value_heads=1, attention_k_eq_v=True, hidden_size_per_layer_input=0,
               use_bidirectional_attention="vision", enable_moe_block=True, num_experts=5,
               top_k_experts=2, moe_intermediate_size=11),
        dtype=torch.bfloat16),
    "gemma4-dense": Variant(
        gemma4("gemma4_unified_text", hidden=30, heads=4, kv_heads=2, head_dim=10,
               global_head_dim=18, sliding_window=21, num_global_key_value_heads=1,
               attention_k_eq_v=True, final_logit_softcapping=5.0),
        dtype=torch.bfloat16, published=gemma4_as_published),
    "granite-moe": Variant(
        granite([LINEAR_ATTENTION, FULL], hidden=30, heads=3, kv_heads=3,
                mamba_n_groups=2, mamba_d_state=7, num_local_experts=5, num_experts_per_tok=2,
                intermediate_size=11),
        dtype=torch.bfloat16, published=granite_as_published),
    "granite-dense": Variant(
        granite([FULL, LINEAR_ATTENTION], hidden=30, heads=3, kv_heads=3, mamba_d_conv=3,
                mamba_conv_bias=False, mamba_proj_bias=True, attention_bias=True),
        dtype=torch.bfloat16),
    "granite-rope": Variant(
        granite([FULL, FULL], hidden=30, heads=3, kv_heads=1, position_embedding_type="rope"),
        dtype=torch.bfloat16, published=granite_as_published),
    "deepseek-v3": Variant(
        deepseek("deepseek_v3", hidden=27, heads=3, q_lora_rank=13, n_routed_experts=12, n_group=4,
                 topk_group=2, num_experts_per_tok=3, routed_scaling_factor=1.5,
                 scoring_func="sigmoid", attention_bias=True),
        dtype=torch.bfloat16),
    "deepseek-v2": Variant(
        deepseek("deepseek_v2", hidden=26, heads=2, q_lora_rank=None, n_routed_experts=5,
                 num_experts_per_tok=2, n_shared_experts=2, kv_lora_rank=18, qk_nope_head_dim=6),
        dtype=torch.bfloat16, old_rope_type_key="type"),
}
# fmt: on


def build(settings: Settings) -> PreTrainedModel:
    config = AutoConfig.for_model(**copy.deepcopy(settings))
    # For this type AutoModelForCausalLM would leave out the vision tower.
    auto = AutoModelForImageTextToText if config.model_type == "qwen3_5" else AutoModelForCausalLM
    return auto.from_config(
        config, attn_implementation="eager", experts_implementation="eager"
    ).eval()


def randomize(model: PreTrainedModel) -> None:
    """Replaces the usual initialization, under which attention is flat and biases are zero."""
    config = model.config.get_text_config()
    zero_centred = config.model_type.startswith(("qwen3_next", "qwen3_5"))
    is_gemma4 = config.model_type.startswith("gemma4")
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            mean, deviation = 0.0, 0.2
        elif name.endswith("sinks"):  # as high as the highest scores
            mean, deviation = 3.0, 1.0
        elif name.endswith("A_log"):  # slow decay, so that old tokens matter
            mean, deviation = -2.5, 1.0
        elif name.endswith(("conv.weight", "conv1d.weight")):
            mean, deviation = 0.0, 0.6
        elif parameter.dim() == 1 and zero_centred and "linear_attn" not in name:  # a gain less 1
            mean, deviation = 0.0, 0.25
        elif parameter.dim() == 1 and config.model_type in ("gemma2", "gemma3_text"):
            # A norm's gain less 1. Outputs are louder than tokens, or a tied head repeats them.
            mean, deviation = 2.0 if "post_" in name else 0.0, 0.25
        elif is_gemma4 and name.endswith(("q_norm.weight", "k_norm.weight")):
            mean, deviation = 0.5, 0.1  # Nothing else scales its scores.
        elif parameter.dim() == 1 and is_gemma4 and "post_" in name:
            mean, deviation = 2.0, 0.25
        elif config.model_type == "gpt_oss" and name.endswith("gate_up_proj"):  # past the clamp
            mean, deviation = 0.0, 4 / config.hidden_size**0.5
        elif config.model_type == "gpt_oss" and name.endswith("down_proj"):
            mean, deviation = 0.0, 0.1 / config.hidden_size**0.5
        elif parameter.dim() == 1:  # a norm's gain
            mean, deviation = 1.0, 0.25
        elif "wpe" in name:  # louder than the tokens, or a tied head repeats its input
            mean, deviation = 0.0, 0.6
        elif any(part in name for part in ("embed_tokens", "wte", "lm_head")):
            mean, deviation = 0.0, 0.2
        else:
            sharpness = 1.6 if any(part in name for part in ("q_proj", "k_proj", "c_attn")) else 1
            mean, deviation = 0.0, sharpness / config.hidden_size**0.5
        torch.nn.init.normal_(parameter, mean, deviation)
    for name, buffer in model.named_buffers():
        if name.endswith(("expert_bias", "e_score_correction_bias")):
            torch.nn.init.normal_(buffer, 0.0, 0.2)
        elif name.endswith("layer_scalar"):
            torch.nn.init.uniform_(buffer, 0.5, 0.9)


def save(variant: Variant, folder: Path) -> None:
    model = build(variant.settings)
    randomize(model)
    if variant.mxfp4:
        mxfp4.round_experts(model)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(variant.dtype).save_pretrained(
        folder,
        max_shard_size=variant.max_shard_size,
        save_original_format=not variant.fused_experts,
    )
    if variant.old_rope_type_key:
        respell_config(folder / "config.json", variant.old_rope_type_key)
    if variant.published:
        config = json.loads((folder / "config.json").read_text())
        variant.published(config)
        write_json(folder / "config.json", config)
    if variant.mxfp4:
        mxfp4.copy_packed(folder, folder / "mxfp4")
    if variant.bare_tensor_names:
        strip_tensor_prefix(folder / "model.safetensors")
    if variant.special_tokens:
        train_tokenizer(folder / "tokenizer.json", variant.special_tokens)
    if variant.chat:
        tokenizer_config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": END_OF_TEXT,
            "eos_token": TURN_END,
            "chat_template": CHAT_TEMPLATE,
        }
        write_json(folder / "tokenizer_config.json", tokenizer_config)
    else:
        (folder / "generation_config.json").unlink()


def respell_config(path: Path, rope_type_key: str) -> None:
    config = json.loads(path.read_text())
    text = config.get("text_config", config)
    scaling = text.pop("rope_parameters")
    if text["model_type"] == "gemma3_text":
        text["rope_local_base_freq"] = scaling[SLIDING]["rope_theta"]
        text["sliding_window_pattern"] = text.pop("_sliding_window_pattern")
        scaling = scaling[FULL]
        del text["layer_types"], text["hidden_activation"], text["tie_word_embeddings"]
    else:
        del text["head_dim"]
    scaling[rope_type_key] = scaling.pop("rope_type")
    text["rope_theta"] = scaling.pop("rope_theta")
    text["rope_scaling"] = scaling
    config["torch_dtype"] = config.pop("dtype")
    del config["transformers_version"]
    write_json(path, config)


def strip_tensor_prefix(path: Path) -> None:
    tensors = {name.removeprefix("transformer."): t.clone() for name, t in load_file(path).items()}
    save_file(tensors, path, metadata={"format": "pt"})


def train_tokenizer(path: Path, special_tokens: tuple[str, ...]) -> None:
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [TEXT], vocab_size=VOCAB, special_tokens=list(special_tokens), show_progress=False
    )
    assert tokenizer.get_vocab_size() == VOCAB
    tokenizer.save(str(path))


def write_json(path: Path, value: Settings) -> None:
    path.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n")


def oversights(settings: Settings) -> Iterator[tuple[str, Settings]]:
    """Yields the settings as a loader would see them if it overlooked one."""
    if "text_config" in settings:
        for name, text in oversights(settings["text_config"]):
            yield name, settings | {"text_config": text}
    for key in SETTINGS_WITH_DEFAULTS:
        # Elsewhere layer_types decides the tensors' shapes, so it cannot be overlooked.
        if key in settings and (key != "layer_types" or settings["model_type"] == "gemma3_text"):
            yield key, without(settings, key)
    if "n_group" in settings:
        yield "the groups", settings | {"topk_group": settings["n_group"]}
    if "sliding_window" in settings:
        yield "the window's edge", settings | {"sliding_window": settings["sliding_window"] + 1}
    if settings.get("position_embedding_type") != "nope":
        for name, rope in rope_oversights(settings.get("rope_parameters", {})):
            yield name, settings | {"rope_parameters": rope}


def rope_oversights(rope: Settings) -> Iterator[tuple[str, Settings]]:
    for layer_type in (FULL, SLIDING):
        if layer_type in rope:
            for name, changed in rope_oversights(rope[layer_type]):
                yield f"{name} in {layer_type}", rope | {layer_type: changed}
    if rope.get("rope_type", "default") != "default":
        yield "RoPE scaling", {"rope_type": "default", "rope_theta": rope["rope_theta"]}
    if "rope_theta" in rope:
        yield "rope_theta", rope | {"rope_theta": 10000.0}
    for key in ("partial_rotary_factor", *YARN_OPTIONS):
        if key in rope:
            yield key, without(rope, key)


def check_settings_matter(model: PreTrainedModel, settings: Settings, tokens: list[int]) -> None:
    """Asserts that the folder loads as meant, and that a test would notice each oversight."""
    expected = reference.logprobs(reference.log_softmax(model, tokens), tokens)

    def deviation(changed: Settings) -> float:
        other = build(changed)
        other.get_decoder().load_state_dict(model.get_decoder().state_dict())
        other.lm_head.load_state_dict(model.lm_head.state_dict())
        got = reference.logprobs(reference.log_softmax(other, tokens), tokens)
        return max(abs(a - b) for a, b in zip(got, expected, strict=True))

    assert deviation(settings) < TOLERANCE / 20, "the folder does not load as it was meant"
    for name, changed in oversights(settings):
        change = deviation(changed)
        assert change > 50 * TOLERANCE, f"{name} changes log-probabilities by only {change}"


def choose_prompt(model: PreTrainedModel, rng: random.Random) -> tuple[list[int], list[int]]:
    """Finds a prompt whose greedy continuation is varied, never ends, and has no near tie."""
    eos = model.config.eos_token_id
    for _ in range(200):
        prompt = rng.choices(range(VOCAB), k=PROMPT_TOKENS)
        greedy = reference.greedy(model, prompt, eos)
        best = reference.log_softmax(model, prompt + greedy)[len(prompt) - 1 : -1].topk(2).values
        lead = float((best[:, 0] - best[:, 1]).min())
        if eos not in greedy and len(set(greedy)) > len(greedy) / 2 and lead > 25 * TOLERANCE:
            return prompt, greedy
    raise AssertionError("no prompt has a clear and varied continuation")


def choose_beams(model: PreTrainedModel, prompt: list[int]) -> Settings:
    """Finds an end token with which some beams end early and others do not."""
    unended = reference.beams(model, prompt, model.config.eos_token_id)["sequences"]
    for eos in dict.fromkeys(token for ids in unended for token in ids[3:-1]):
        beams = reference.beams(model, prompt, eos)
        early = any(len(ids) < reference.BEAM_TOKENS for ids in beams["sequences"])
        if early and any(eos not in ids for ids in beams["sequences"]):
            return beams
    raise AssertionError("no token ends only some of the beams")


def write(name: str) -> None:
    variant, folder = VARIANTS[name], reference.TESTDATA / name
    rng = random.Random(name)
    torch.manual_seed(rng.getrandbits(32))
    save(variant, folder)

    model = reference.load(folder)
    tokens = rng.choices(range(VOCAB), k=reference.TEXT_TOKENS)
    check_settings_matter(model, variant.settings, tokens)
    table = reference.log_softmax(model, tokens)
    prompt, greedy = choose_prompt(model, rng)
    reference.write_expected(
        folder / "expected.json",
        {
            "tokens": tokens,
            "logprobs": reference.logprobs(table, tokens),
            "last": reference.rounded(table[-1]),
            "prompt": prompt,
            "greedy": greedy,
            **({"beams": choose_beams(model, prompt)} if variant.beams else {}),
        },
    )
    print(
        f"{name}: {sum(file.stat().st_size for file in folder.rglob('*') if file.is_file())} bytes"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)  # the same sums on every run
    for name in sys.argv[1:] or VARIANTS:
        write(name)
