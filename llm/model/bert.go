package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/messages"
)

// bert is BERT and RoBERTa: encoders, whose tokens see the whole text. A text goes through in one step, so no layer's
// keys and values are read again. All layers therefore take turns in one layer of the cache.
type bert struct {
	heads     heads
	embedding bertEmbedding
	layers    []bertLayer

	lastQuery, lastKeysValues projection // the parts of the last layer's qkv
}

type bertLayer struct {
	qkv, output, up, down  projection
	attentionNorm, mlpNorm postNorm
}

func (m *bert) forward(p *pass) {
	m.embedding.embed(p)
	for i := range m.layers {
		l := &m.layers[i]
		if i == len(m.layers)-1 && len(p.want) < p.rows {
			m.attendWanted(p)
		} else {
			p.project(&p.qkv, &l.qkv, &p.x)
			p.attend(0, m.heads)
		}
		p.addProjection(&l.output, &p.attended)
		p.eachRow(&l.attentionNorm)
		p.addProjection(&l.down, p.projectInner(&l.up, &l.down, &p.x))
		p.eachRow(&l.mlpNorm)
	}
}

// attendWanted is the last layer's attention for only the wanted rows. Of the others it needs just keys and values.
func (m *bert) attendWanted(p *pass) {
	hidden := p.x.width
	p.project(&p.qkv, &m.lastKeysValues, &p.x)
	if p.err == nil {
		p.err = p.step.AttendWith(messages.Attend{Key: p.qkv.from(0), Value: p.qkv.from(hidden)})
	}
	p.narrowAfter(len(m.layers)-1, len(m.layers))
	p.project(&p.qkv, &m.lastQuery, &p.x)
	p.attended.resize(p.rows, hidden)
	if p.err == nil {
		p.err = p.step.AttendWith(messages.Attend{Query: p.qkv.from(0), Output: p.attended.from(0), Only: p.want})
	}
}

// Reserve sizes an encoder's scratch memory for steps of a number of tokens, so that it never grows, and a limit
// on the heap can allow for it. Only what steps use of it becomes resident. For any other model it does nothing.
func (m *Model) Reserve(rows int) {
	encoder, is := m.network.(*bert)
	if !is {
		return
	}
	p, hidden := &m.pass, encoder.embedding.tokens.In
	p.x.resize(rows, hidden)
	p.normed.resize(rows, hidden)
	p.attended.resize(rows, hidden)
	p.qkv.resize(rows, 3*hidden)
	w := encoder.scratchWidths()
	p.inner.resize(rows, w.inner)
	p.rounded.pairs.resize(rows, w.pairs)
	if w.codes > 0 {
		p.rounded.codes.Resize(rows, w.codes)
	}
	if w.innerCodes > 0 {
		p.rounded.inner.Resize(rows, w.innerCodes)
	}
}

// scratchWidths is the widths of the buffers that only some types of weights need, or 0.
type scratchWidths struct{ inner, pairs, codes, innerCodes int }

func (m *bert) scratchWidths() (w scratchWidths) {
	for i := range m.layers {
		l := &m.layers[i]
		for _, j := range []*projection{&l.qkv, &l.output, &l.up, &l.down} {
			in := j.parts[0].weights.In
			if j.paired() {
				w.pairs = max(w.pairs, in/2)
			}
			switch {
			case j == &l.down && j.needsFloats():
				w.inner = in
			case j == &l.down:
				w.innerCodes = in
			case j.quantized():
				w.codes = in
			}
		}
	}
	return w
}

// rowBytes returns what Reserve takes for each token.
func (m *bert) rowBytes() int64 {
	hidden, w := m.embedding.tokens.In, m.scratchWidths()
	return int64(4*(6*hidden+w.inner+w.pairs) + asm.QuantizedBytes(w.codes+w.innerCodes))
}

// postNorm normalizes the residual stream in place.
type postNorm struct{ norm }

func (n *postNorm) apply(p *pass, row int) { n.normalize(p.kernels, p.x.row(row), p.x.row(row)) }

// bertEmbedding is the normalized sum of the embeddings of a token, its type and its position.
type bertEmbedding struct {
	tokens, positions *asm.Matrix
	types             buffer
	norm              postNorm
	// padding is the token after whose id RoBERTa's positions begin, and which takes none itself. BERT has −1.
	padding int

	rows []bertRow // of the step
}

// bertRow is a token's type and position.
type bertRow struct{ kind, position int }

func (e *bertEmbedding) embed(p *pass) {
	e.rows = e.rows[:0]
	for _, text := range p.texts {
		next := e.padding + 1
		for i, token := range p.tokens[text.From:text.To] {
			row := bertRow{position: e.padding}
			if int(token) != e.padding {
				row.position = next
				next++
			}
			if text.Types != nil {
				row.kind = int(text.Types[i])
			}
			e.rows = append(e.rows, row)
		}
	}
	p.x.resize(p.rows, e.tokens.In)
	p.normed.resize(p.rows, e.tokens.In)
	p.eachRow(e)
}

func (e *bertEmbedding) apply(p *pass, row int) {
	k, x, position := p.kernels, p.x.row(row), p.normed.row(row)
	k.Unpack(x, e.tokens, int(p.tokens[row]))
	k.Add(x, e.types.row(e.rows[row].kind))
	k.Unpack(position, e.positions, e.rows[row].position)
	k.Add(x, position)
	e.norm.apply(p, row)
}

func loadBERT(l *loader) network { return loadEncoder(l, "bert.", -1) }

func loadRoBERTa(l *loader) network {
	padding := settings.Get(l.Object, "pad_token_id", 1)
	if positions := l.Size("max_position_embeddings", 512); padding < 0 || padding >= positions-1 {
		l.Refuse("pad_token_id", "positions begin after it, and there are %d", positions)
	}
	return loadEncoder(l, "roberta.", padding)
}

func loadEncoder(l *loader, prefix string, padding int) network {
	hidden, inner := l.Size("hidden_size", 0), l.Size("intermediate_size", 0)
	count := l.Size("num_attention_heads", 0)
	if hidden%count != 0 {
		l.Refuse("num_attention_heads", "it must divide %s, which is %d", l.Name("hidden_size"), hidden)
	}
	l.Only("position_embedding_type", "absolute")
	l.Only("is_decoder", false)
	l.Only("add_cross_attention", false)
	l.Only("hidden_act", "gelu", "gelu_new", "gelu_pytorch_tanh")
	activation := asm.Kernels.ExactGELU
	if settings.Get(l.Object, "hidden_act", "gelu") != "gelu" {
		activation = asm.Kernels.GELU
	}
	epsilon := float32(l.Positive("layer_norm_eps", 1e-12))
	layerNorm := func(name string) postNorm {
		gain, bias := name+".weight", name+".bias"
		if l.source.Has(name + ".gamma") { // as in the first BERTs
			gain, bias = name+".gamma", name+".beta"
		}
		return postNorm{norm{gain: l.vector(gain, hidden), bias: l.vector(bias, hidden), epsilon: epsilon}}
	}
	dense := func(name string, out, in int) linear { return l.linear(name, out, in, true) }

	base := l.base("embeddings.word_embeddings.weight", prefix)
	positions := l.Size("max_position_embeddings", 512)
	l.info.Context = positions - padding - 1
	l.info.Vocabulary = l.Size("vocab_size", 0)
	l.info.TokenTypes = l.Size("type_vocab_size", 2)
	types, _ := l.tensor(base+"embeddings.token_type_embeddings.weight", l.info.TokenTypes, hidden)
	m := &bert{heads: heads{count, count, hidden / count}}
	m.embedding = bertEmbedding{
		tokens:    l.table(base+"embeddings.word_embeddings.weight", l.info.Vocabulary, hidden),
		positions: l.exactMatrix(base+"embeddings.position_embeddings.weight", positions, hidden),
		types:     buffer{l.floats(types), hidden},
		norm:      layerNorm(base + "embeddings.LayerNorm"),
		padding:   padding,
	}
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%sencoder.layer.%d.", base, i)
		layer := bertLayer{
			qkv: project(
				dense(at+"attention.self.query", hidden, hidden),
				dense(at+"attention.self.key", hidden, hidden),
				dense(at+"attention.self.value", hidden, hidden),
			),
			output:        project(dense(at+"attention.output.dense", hidden, hidden)),
			attentionNorm: layerNorm(at + "attention.output.LayerNorm"),
			up:            project(dense(at+"intermediate.dense", inner, hidden)),
			down:          project(dense(at+"output.dense", hidden, inner)),
			mlpNorm:       layerNorm(at + "output.LayerNorm"),
		}
		layer.up.activation = activation
		m.layers = append(m.layers, layer)
		m.lastQuery, m.lastKeysValues = project(layer.qkv.parts[0]), project(layer.qkv.parts[1:]...)
	}
	if l.Err() == nil {
		l.info.RowBytes = m.rowBytes()
	}
	l.info.Layers = []messages.Layer{m.heads.layer()}

	// Buffers of older versions of transformers, and the heads for pretraining.
	l.source.Ignore(base+"embeddings.position_ids", base+"embeddings.token_type_ids",
		"cls.predictions.", "cls.seq_relationship.", "lm_head.")
	if l.info.Task == source.Reranking {
		l.classifier(base, hidden)
	} else {
		l.source.Ignore(base + "pooler.")
	}
	return m
}

// classifier loads the two layers that turn the first token's row into a logit. BERT calls the first its pooler.
func (l *loader) classifier(base string, hidden int) {
	first, second := base+"pooler.dense", "classifier"
	if l.source.Has(source.ClassifierLayer + ".weight") {
		l.source.Ignore(base + "pooler.")
		first, second = "classifier.dense", source.ClassifierLayer
	}
	if l.config.Header != nil && !l.source.Has(first+".weight") {
		l.Fail(fmt.Errorf("%s has no tensor cls.weight, so its scores would be wrong: llama.cpp's converter "+
			"drops the pooler of a BERT reranker. Open the model's safetensors instead", l.config.Path))
	}
	if len(settings.Get[map[string]any](l.Object, "id2label", nil)) > 1 {
		l.Refuse("id2label", "only a reranker with one label is implemented")
	}
	l.stages = append(l.stages, l.dense(first, hidden, hidden, math.Tanh), l.dense(second, 1, hidden, identity))
}
