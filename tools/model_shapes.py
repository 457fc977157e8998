"""Published models' shapes, as the keys and tensors of a GGUF file. random_model.py fills them in.

The first two have all their layers. The others have their real width and a few layers, of every
kind that the model has. A slice also has a vocabulary that is smaller in the same proportion, so
that its time is divided as the whole model's is.
"""

from dataclasses import dataclass, field, replace
from typing import Any

Size = tuple[int, ...]
Sizes = dict[str, Size]  # by a tensor's name, less ".weight"
Keys = dict[str, Any]  # less the architecture's name


@dataclass(frozen=True)
class Shape:
    architecture: str
    width: int
    vocabulary: int
    keys: Keys
    layers: list[Sizes]
    tied: bool = True
    final_norm: str = "output_norm"
    others: Sizes = field(default_factory=dict)


def norms(size: int, *names: str) -> Sizes:
    return {name: (size,) for name in names}


def heads(queries: int, kv: int | list[int], size: int) -> Keys:
    return {
        "attention.head_count": queries,
        "attention.head_count_kv": kv,
        "attention.key_length": size,
        "attention.value_length": size,
    }


def attention(width: int, queries: int, kv: int, size: int, *, head_norms: bool = False) -> Sizes:
    return {
        "attn_norm": (width,),
        "attn_q": (queries * size, width),
        "attn_k": (kv * size, width),
        "attn_v": (kv * size, width),
        "attn_output": (width, queries * size),
        **(norms(size, "attn_q_norm", "attn_k_norm") if head_norms else {}),
    }


def mlp(width: int, inner: int, suffix: str = "", stack: Size = ()) -> Sizes:
    return {
        "ffn_norm": (width,),
        f"ffn_gate{suffix}": (*stack, inner, width),
        f"ffn_up{suffix}": (*stack, inner, width),
        f"ffn_down{suffix}": (*stack, width, inner),
    }


def experts(width: int, inner: int, count: int) -> Sizes:
    return {"ffn_gate_inp": (count, width), **mlp(width, inner, "_exps", (count,))}


def expert_keys(inner: int, count: int, used: int) -> Keys:
    return {"expert_feed_forward_length": inner, "expert_count": count, "expert_used_count": used}


def yarn(factor: float) -> Keys:
    return {
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": factor,
        "rope.scaling.original_context_length": 4096,
        "context_length": int(4096 * factor),
    }


def without(sizes: Sizes, *names: str) -> Sizes:
    return {name: size for name, size in sizes.items() if name not in names}


def qwen3() -> Shape:
    keys = {**heads(16, 8, 128), "feed_forward_length": 3072, "rope.freq_base": 1e6}
    layer = attention(1024, 16, 8, 128, head_norms=True) | mlp(1024, 3072)
    return Shape("qwen3", 1024, 151936, keys, [layer] * 28)


def lfm2_mixers(width: int, queries: int, kinds: str) -> tuple[Keys, list[Sizes]]:
    """The kinds are a for attention, and c for a short convolution."""
    convolution = {
        "attn_norm": (width,),
        "shortconv.in_proj": (3 * width, width),
        "shortconv.conv": (width, 3),
        "shortconv.out_proj": (width, width),
    }
    mixers = {"a": attention(width, queries, 8, 64, head_norms=True), "c": convolution}
    keys = heads(queries, [8 * (kind == "a") for kind in kinds], 64)
    return keys | {"shortconv.l_cache": 3, "rope.freq_base": 1e6}, [mixers[k] for k in kinds]


def lfm2() -> Shape:
    keys, mixers = lfm2_mixers(1024, 16, "ccaccaccacacacac")
    keys["feed_forward_length"] = 4608
    layers = [mixer | mlp(1024, 4608) for mixer in mixers]
    return Shape("lfm2", 1024, 65536, keys, layers, final_norm="token_embd_norm")


def lfm2_moe() -> Shape:
    keys, mixers = lfm2_mixers(2048, 32, "cac")
    keys |= expert_keys(1792, 32, 4) | {"feed_forward_length": 7168}
    keys |= {"leading_dense_block_count": 1, "expert_gating_func": 2}
    sparse = experts(2048, 1792, 32) | {"exp_probs_b.bias": (32,)}
    layers = [mixers[0] | mlp(2048, 7168), mixers[1] | sparse, mixers[2] | sparse]
    return Shape("lfm2moe", 2048, 65536, keys, layers, final_norm="token_embd_norm")


def qwen3_moe() -> Shape:
    keys = heads(32, 4, 128) | expert_keys(768, 128, 8)
    keys |= {"feed_forward_length": 6144, "rope.freq_base": 1e6}
    layer = attention(2048, 32, 4, 128, head_norms=True) | experts(2048, 768, 128)
    return Shape("qwen3moe", 2048, 151936, keys, [layer] * 2, tied=False)


def mistral() -> Shape:
    keys = {**heads(32, 8, 128), "feed_forward_length": 14336, "rope.freq_base": 1e6}
    layer = attention(4096, 32, 8, 128) | mlp(4096, 14336)
    return Shape("llama", 4096, 32768, keys, [layer] * 2, tied=False)


def gpt_oss() -> Shape:
    keys = heads(64, 8, 64) | expert_keys(2880, 32, 4) | yarn(32.0)
    keys |= {"feed_forward_length": 2880, "attention.sliding_window": 128, "rope.freq_base": 1.5e5}
    keys["rope.scaling.yarn_truncate"] = True  # as older llama.cpp does, whatever the file says
    layer = without(attention(2880, 64, 8, 64) | experts(2880, 2880, 32), "ffn_norm")
    layer |= {f"{name}.bias": size[:-1] for name, size in layer.items() if len(size) > 1}
    layer |= {"post_attention_norm": (2880,), "attn_sinks": (64,)}
    return Shape("gpt-oss", 2880, 201088, keys, [layer] * 2, tied=False)


def gemma2() -> Shape:
    keys = {**heads(8, 4, 256), "feed_forward_length": 9216, "attention.sliding_window": 4096}
    keys |= {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    layer = attention(2304, 8, 4, 256) | mlp(2304, 9216)
    layer |= norms(2304, "post_attention_norm", "post_ffw_norm")
    return Shape("gemma2", 2304, 256000, keys | {"context_length": 8192}, [layer] * 2)


def gemma4_keys(queries: int, kv: int | list[int], window: int, slides: list[bool]) -> Keys:
    return heads(queries, kv, 512) | {
        "attention.key_length_swa": 256,
        "attention.value_length_swa": 256,
        "rope.dimension_count": 512,
        "rope.dimension_count_swa": 256,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "attention.sliding_window": window,
        "attention.sliding_window_pattern": slides,
        "final_logit_softcapping": 30.0,
    }


def gemma4_layer(width: int, queries: int, kv: int, size: int, inner: int) -> Sizes:
    layer = attention(width, queries, kv, size, head_norms=True) | mlp(width, inner)
    return (
        layer | norms(width, "post_attention_norm", "post_ffw_norm") | {"layer_output_scale": (1,)}
    )


def gemma4_e2b() -> Shape:
    """Its last two layers share keys and values, and as published have unused weights for them."""
    inners = [6144, 6144, 12288, 12288]
    keys = gemma4_keys(8, 1, 512, [True, False, True, False]) | {"feed_forward_length": inners}
    keys |= {"attention.shared_kv_layers": 2, "embedding_length_per_layer_input": 256}
    embedded = {"inp_gate": (256, 1536), "proj": (1536, 256), "post_norm": (1536,)}
    layers = [
        gemma4_layer(1536, 8, 1, size, inner) | embedded
        for size, inner in zip([256, 512] * 2, inners, strict=True)
    ]
    others = {
        "rope_freqs": (256,),
        "per_layer_token_embd": (262144, 4 * 256),
        "per_layer_model_proj": (4 * 256, 1536),
        "per_layer_proj_norm": (256,),
    }
    return Shape("gemma4", 1536, 262144, keys, layers, others=others)


def gemma4_moe() -> Shape:
    keys = gemma4_keys(16, [8, 2], 1024, [True, False]) | expert_keys(704, 128, 8)
    keys |= {"feed_forward_length": 2112, "embedding_length_per_layer_input": 0}
    sparse = {
        "ffn_gate_inp": (128, 2816),
        "ffn_gate_inp.scale": (2816,),
        "ffn_gate_up_exps": (128, 2 * 704, 2816),
        "ffn_down_exps": (128, 2816, 704),
        "ffn_down_exps.scale": (128,),
        **norms(2816, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"),
    }
    windowed = gemma4_layer(2816, 16, 8, 256, 2112)
    full = without(gemma4_layer(2816, 16, 2, 512, 2112), "attn_v")
    layers = [windowed | sparse, full | sparse]
    return Shape("gemma4", 2816, 262144, keys, layers, others={"rope_freqs": (256,)})


def granite() -> Shape:
    inner, channels = 3072, 3072 + 2 * 128
    keys = heads(12, [0, 4, 0], 128) | {
        "feed_forward_length": 512,
        "expert_count": 64,
        "expert_used_count": 6,
        "expert_shared_feed_forward_length": 1024,
        "attention.scale": 1 / 128,
        "embedding_scale": 12.0,
        "residual_scale": 0.22,
        "logit_scale": 6.0,
        "rope.scaling.finetuned": False,
        "ssm.conv_kernel": 4,
        "ssm.state_size": 128,
        "ssm.group_count": 1,
        "ssm.inner_size": inner,
        "ssm.time_step_rank": 48,
    }
    mamba = {
        "attn_norm": (1536,),
        "ssm_in": (inner + channels + 48, 1536),
        "ssm_conv1d": (channels, 4),
        "ssm_conv1d.bias": (channels,),
        "ssm_dt.bias": (48,),
        "ssm_a": (48, 1),
        "ssm_d": (48, 1),
        "ssm_norm": (1, inner),
        "ssm_out": (1536, inner),
    }
    sparse = experts(1536, 512, 64) | mlp(1536, 1024, "_shexp")
    layers = [mixer | sparse for mixer in (mamba, attention(1536, 12, 4, 128), mamba)]
    return Shape("granitehybrid", 1536, 100352, keys, layers)


def deepseek(
    width: int, queries: int, inner: int, expert_inner: int, count: int, shared: int
) -> tuple[Keys, list[Sizes]]:
    """Returns a dense layer and one with experts, without their queries and up-projections."""
    keys = yarn(40.0) | {
        "attention.head_count": queries,
        "attention.kv_lora_rank": 512,
        "rope.dimension_count": 64,
        "feed_forward_length": inner,
        "leading_dense_block_count": 1,
        "expert_shared_count": shared,
    }
    latent = {
        "attn_norm": (width,),
        "attn_kv_a_mqa": (576, width),
        "attn_kv_a_norm": (512,),
        "attn_output": (width, queries * 128),
    }
    sparse = experts(width, expert_inner, count) | mlp(width, shared * expert_inner, "_shexp")
    return keys, [latent | mlp(width, inner), latent | sparse]


def deepseek_v3() -> Shape:
    """It has 32 of the 256 experts, since all would take 22 GB a layer in F16."""
    keys, layers = deepseek(7168, 128, 18432, 2048, 32, 1)
    keys |= expert_keys(2048, 32, 8) | {
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": 1536,
        "attention.key_length": 576,
        "attention.value_length": 512,
        "attention.key_length_mla": 192,
        "attention.value_length_mla": 128,
        "rope.scaling.yarn_log_multiplier": 0.1,
        "expert_gating_func": 2,
        "expert_group_count": 8,
        "expert_group_used_count": 4,
        "expert_weights_norm": True,
        "expert_weights_scale": 2.5,
    }
    projections = {
        "attn_q_a": (1536, 7168),
        "attn_q_a_norm": (1536,),
        "attn_q_b": (128 * 192, 1536),
        "attn_k_b": (128, 512, 128),
        "attn_v_b": (128, 128, 512),
    }
    layers = [layers[0] | projections, layers[1] | projections | {"exp_probs_b.bias": (32,)}]
    return Shape("deepseek2", 7168, 129280, keys, layers, tied=False)


def deepseek_v2_lite() -> Shape:
    """It is in the converter's older form, with attn_kv_b."""
    keys, layers = deepseek(2048, 16, 10944, 1408, 64, 2)
    keys |= expert_keys(1408, 64, 6) | {
        "attention.head_count_kv": 16,
        "attention.q_lora_rank": 0,
        "attention.key_length": 192,
        "attention.value_length": 128,
        "rope.scaling.yarn_log_multiplier": 0.0707,
    }
    projections = {"attn_q": (16 * 192, 2048), "attn_kv_b": (16 * 256, 512)}
    return Shape("deepseek2", 2048, 102400, keys, [x | projections for x in layers], tied=False)


def qwen3_moe_slice() -> Shape:
    """It has 2 of the 48 layers."""
    return replace(qwen3_moe(), vocabulary=6400)


def qwen35_slice() -> Shape:
    """It has 4 of the 24 layers of Qwen3.5-0.8B."""
    keys = heads(8, 2, 256) | {
        "feed_forward_length": 3584,
        "full_attention_interval": 4,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": 128,
        "ssm.group_count": 16,
        "ssm.time_step_rank": 16,
        "ssm.inner_size": 2048,
    }
    delta = {
        "attn_norm": (1024,),
        "attn_qkv": (6144, 1024),
        "attn_gate": (2048, 1024),
        "ssm_conv1d": (6144, 4),
        "ssm_alpha": (16, 1024),
        "ssm_beta": (16, 1024),
        "ssm_a": (16,),
        "ssm_dt.bias": (16,),
        "ssm_norm": (128,),
        "ssm_out": (1024, 2048),
    }
    gated = attention(1024, 8, 2, 256, head_norms=True) | {"attn_q": (2 * 8 * 256, 1024)}
    rest = without(mlp(1024, 3584), "ffn_norm") | norms(1024, "post_attention_norm")
    return Shape("qwen35", 1024, 41472, keys, [delta | rest] * 3 + [gated | rest])


def deepseek_v2_lite_slice() -> Shape:
    """It has 2 of the 27 layers, in the converter's newer form.

    Its queries go through a rank of 768, without which ik_llama.cpp wants all 27 layers.
    """
    older = deepseek_v2_lite()
    keys = older.keys | {
        "attention.head_count_kv": 1,
        "attention.key_length": 576,
        "attention.value_length": 512,
        "attention.key_length_mla": 192,
        "attention.value_length_mla": 128,
        "attention.q_lora_rank": 768,
        "expert_weights_scale": 1.0,
    }
    projections = {
        "attn_q_a": (768, 2048),
        "attn_q_a_norm": (768,),
        "attn_q_b": (16 * 192, 768),
        "attn_k_b": (16, 512, 128),
        "attn_v_b": (16, 128, 512),
    }
    layers = [without(layer, "attn_q", "attn_kv_b") | projections for layer in older.layers]
    return replace(older, keys=keys, layers=layers, vocabulary=7680)


SHAPES = {
    "qwen3-0.6b": qwen3(),
    "lfm2-350m": lfm2(),
    "qwen3-30b-a3b": qwen3_moe(),
    "lfm2-8b-a1b": lfm2_moe(),
    "mistral-7b": mistral(),
    "gpt-oss-20b": gpt_oss(),
    "gemma2-2b": gemma2(),
    "gemma4-e2b": gemma4_e2b(),
    "gemma4-26b-a4b": gemma4_moe(),
    "granite4-h-tiny": granite(),
    "deepseek-v3": deepseek_v3(),
    "deepseek-v2-lite": deepseek_v2_lite(),
    "qwen3-30b-a3b-slice": qwen3_moe_slice(),
    "qwen3.5-0.8b-slice": qwen35_slice(),
    "deepseek-v2-lite-slice": deepseek_v2_lite_slice(),
}
