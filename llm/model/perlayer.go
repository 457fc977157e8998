package model

import (
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// perLayerEmbedding gives each layer a small input of its own: a row of a table plus a projection of the
// token's embedding, over √2.
type perLayerEmbedding struct {
	size       int // of a layer's input
	table      *asm.Matrix
	projection projection
	norm       norm // of a layer's part of the projection

	inputs buffer // scratch: [layers][size]
}

// embedPerLayer computes all layers' inputs. The residual stream must still be the embedding.
func (p *pass) embedPerLayer(e *perLayerEmbedding) {
	p.project(&e.inputs, &e.projection, &p.x)
	p.normEach(&e.norm, e.inputs.from(0), e.inputs.from(0), e.inputs.width/e.size)
	p.inner.resize(p.rows, e.inputs.width)
	p.eachRow(e)
}

func (e *perLayerEmbedding) apply(p *pass, row int) {
	lookedUp := p.inner.row(row)
	p.kernels.Unpack(lookedUp, e.table, int(p.tokens[row]))
	p.kernels.Scale(lookedUp, lookedUp, float32(math.Sqrt(float64(e.size)/2)))
	p.kernels.Add(e.inputs.row(row), lookedUp)
}

// perLayerInput is the block with which a layer takes in its embedding.
type perLayerInput struct {
	gate, output projection
	norm         norm
}

func (b *perLayerInput) add(p *pass, input messages.Rows) {
	gates := p.project(&p.inner, &b.gate, &p.x)
	p.combine(asm.Kernels.Mul, gates.from(0), input, gates.width)
	p.addNormedProjection(&b.norm, &b.output, gates)
}

func (l *loader) perLayerEmbedding(base string, hidden, size int, epsilon float64) *perLayerEmbedding {
	width, rows := l.Size("num_hidden_layers", 0)*size, l.Size("vocab_size_per_layer_input", 0)
	if rows < l.info.Vocabulary {
		l.Refuse("vocab_size_per_layer_input", "it must cover the vocabulary of %d", l.info.Vocabulary)
	}
	// Transformers divides the projection by √hidden first. To the norm that is the same as a larger epsilon.
	n := l.rmsNorm(base+"per_layer_projection_norm", size, epsilon*float64(hidden))
	return &perLayerEmbedding{
		size: size, norm: n.times(1 / math.Sqrt2),
		table:      l.table(base+"embed_tokens_per_layer.weight", rows, width),
		projection: project(l.linear(base+"per_layer_model_projection", width, hidden, false)),
	}
}

func (l *loader) perLayerInput(at string, hidden, size int, epsilon float64) *perLayerInput {
	b := &perLayerInput{
		gate:   project(l.linear(at+"per_layer_input_gate", size, hidden, false)),
		output: project(l.linear(at+"per_layer_projection", hidden, size, false)),
		norm:   l.rmsNorm(at+"post_per_layer_input_norm", hidden, epsilon),
	}
	b.gate.activation = asm.Kernels.GELU
	return b
}
