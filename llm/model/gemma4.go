package model

import (
	"fmt"
	"math"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
)

// gemma4 has Gemma 3's layers, with larger heads in those that see everything. In the small models the last
// layers have no keys and values of their own, and each layer has an embedding of the token. Another has experts.
type gemma4 struct {
	fullRoPE, windowRoPE *rope
	embedding            embedding
	perLayer             *perLayerEmbedding // optional
	layers               []gemma4Layer
	lastStoring          int // the last layer with keys and values of its own
	finalNorm            norm
	head                 projection

	dense buffer // scratch: [hidden], the MLP's output
}

type gemma4Layer struct {
	attentionNorm, outputNorm, mlpNorm, mlpOutputNorm norm

	attention *gemma4Attention
	mlp       *mlp
	mixture   *gemma4Mixture // optional
	input     *perLayerInput // optional
	scale     streamScale
}

// gemma4Mixture is experts beside the MLP. Each of the two has its own norms.
type gemma4Mixture struct {
	denseNorm, routerNorm, inputNorm, outputNorm norm
	experts                                      *experts
}

func (m *gemma4) forward(p *pass) {
	p.embed(&m.embedding)
	if m.perLayer != nil {
		p.embedPerLayer(m.perLayer)
	}
	p.computeAngles(m.fullRoPE)
	p.computeAngles(m.windowRoPE)
	for i := range m.layers {
		l := &m.layers[i]
		p.addNormedProjection(&l.outputNorm, &l.attention.output, l.attention.attend(p, i, p.norm(&l.attentionNorm)))
		if i == m.lastStoring {
			m.narrow(p)
		}
		fed := p.project(&m.dense, &l.mlp.down, l.mlp.inner(p, p.norm(&l.mlpNorm)))
		if l.mixture != nil {
			l.mixture.addTo(p, fed)
		}
		p.addNormed(&l.mlpOutputNorm, fed)
		if l.input != nil {
			l.input.add(p, m.perLayer.inputs.from(i*m.perLayer.size))
		}
		p.eachRow(&l.scale)
	}
	p.unembed(&m.finalNorm, &m.head)
}

// narrow leaves only the wanted rows. Once all keys and values are stored, no row depends on another.
func (m *gemma4) narrow(p *pass) {
	p.narrow()
	m.fullRoPE.angles.keep(p.want)
	m.windowRoPE.angles.keep(p.want)
	if m.perLayer != nil {
		m.perLayer.inputs.keep(p.want)
	}
}

func (g *gemma4Mixture) addTo(p *pass, dense *buffer) {
	p.normInPlace(&g.denseNorm, dense)
	p.route(&g.experts.router, p.norm(&g.routerNorm))
	mixed := p.normInPlace(&g.outputNorm, p.mix(g.experts, p.norm(&g.inputNorm)))
	p.combine(asm.Kernels.Add, dense.from(0), mixed.from(0), dense.width)
}

// streamScale multiplies the residual stream.
type streamScale float32

func (s *streamScale) apply(p *pass, row int) {
	p.kernels.Scale(p.x.row(row), p.x.row(row), float32(*s))
}

// gemma4Defaults are transformers'.
var gemma4Defaults = map[string]float64{
	"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
	"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
	"max_position_embeddings": 131072, "sliding_window": 512, "rms_norm_eps": 1e-6,
	"vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256,
}

// gemma4UnifiedDefaults are for Gemma 4 12B, which has a model_type of its own but the same text model.
var gemma4UnifiedDefaults = map[string]float64{
	"max_position_embeddings": 262144, "sliding_window": 1024, "hidden_size_per_layer_input": 0,
}

// loadMultimodalGemma4 loads the text model alone.
func loadMultimodalGemma4(l *loader) network {
	l.source.Ignore("model.vision_tower.", "model.embed_vision.", "model.vision_embedder.",
		"model.audio_tower.", "model.embed_audio.")
	tied := l.flag("tie_word_embeddings", true) // The outer model owns the output layer.
	l.Object = l.Inner("text_config")
	l.Only("model_type", l.config.ModelType+"_text")
	l.Only("is_causal", true)
	return loadGemma4Text(l, tied)
}

func loadGemma4(l *loader) network { return loadGemma4Text(l, l.flag("tie_word_embeddings", true)) }

func loadGemma4Text(l *loader, tied bool) network {
	if strings.Contains(l.config.ModelType, "unified") {
		l.SetDefaults(gemma4UnifiedDefaults)
	}
	l.SetDefaults(gemma4Defaults)
	l.SetDefault("rope_parameters", map[string]map[string]any{
		settings.FullAttention:    {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
		settings.SlidingAttention: {"rope_theta": 1e4},
	})
	l.Only("hidden_activation", "gelu_pytorch_tanh", "gelu_new")
	l.Only("use_bidirectional_attention", "vision")
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden, inner := l.Size("hidden_size", 0), l.Size("intermediate_size", 0)
	epsilon := l.Positive("rms_norm_eps", 0)
	layout := l.gemma4Layout()

	m := &gemma4{fullRoPE: layout.full.rope, windowRoPE: layout.windowed.rope, lastStoring: layout.firstShared - 1}
	base := l.base("embed_tokens.weight", "model.", "model.language_model.")
	m.embedding, m.head = l.gemmaEmbeddings(base, hidden, tied, l.softCap("final_logit_softcapping", 0))
	if size := l.Count("hidden_size_per_layer_input", 0); size > 0 {
		m.perLayer = l.perLayerEmbedding(base, hidden, size, epsilon)
	}
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := gemma4Layer{
			attentionNorm: l.rmsNorm(at+"input_layernorm", hidden, epsilon),
			outputNorm:    l.rmsNorm(at+"post_attention_layernorm", hidden, epsilon),
			mlpNorm:       l.rmsNorm(at+"pre_feedforward_layernorm", hidden, epsilon),
			mlpOutputNorm: l.rmsNorm(at+"post_feedforward_layernorm", hidden, epsilon),
			attention:     layout.load(l, i, at+"self_attn.", hidden, epsilon),
			scale:         streamScale(l.scalar(at + "layer_scalar")),
		}
		width := inner
		if i >= layout.firstShared && l.flag("use_double_wide_mlp", false) {
			width *= 2
		}
		layer.mlp = l.mlp(at+"mlp.", geGLU, hidden, width)
		if l.flag("enable_moe_block", false) {
			layer.mixture = l.gemma4Mixture(at, hidden, epsilon)
		}
		if m.perLayer != nil {
			layer.input = l.perLayerInput(at, hidden, m.perLayer.size, epsilon)
		}
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, layer.attention.declared)
	}
	m.finalNorm = l.rmsNorm(base+"norm", hidden, epsilon)
	return m
}

func (l *loader) gemma4Mixture(at string, hidden int, epsilon float64) *gemma4Mixture {
	r := l.router(at+"router.proj", hidden, false, "num_experts", "top_k_experts")
	r.renormalize, r.scales = true, l.vector(at+"router.per_expert_scale", r.count)
	routerNorm := norm{gain: l.vector(at+"router.scale", hidden), epsilon: float32(epsilon)}
	return &gemma4Mixture{
		denseNorm:  l.rmsNorm(at+"post_feedforward_layernorm_1", hidden, epsilon),
		routerNorm: routerNorm.times(1 / math.Sqrt(float64(hidden))),
		inputNorm:  l.rmsNorm(at+"pre_feedforward_layernorm_2", hidden, epsilon),
		outputNorm: l.rmsNorm(at+"post_feedforward_layernorm_2", hidden, epsilon),
		experts:    l.expertsAt(at+"experts.", r, geGLU, hidden, l.Size("moe_intermediate_size", 0)),
	}
}
