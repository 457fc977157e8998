package model

import (
	"bytes"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/source"
)

// embedding is a table of tokens times a scale, plus an optional one of positions.
type embedding struct {
	tokens, positions *asm.Matrix
	scale             float32
}

// embed starts the residual stream.
func (p *pass) embed(e *embedding) {
	p.x.resize(p.rows, e.tokens.In)
	p.normed.resize(p.rows, e.tokens.In)
	p.eachRow(e)
}

func (e *embedding) apply(p *pass, row int) {
	x := p.x.row(row)
	p.kernels.Unpack(x, e.tokens, int(p.tokens[row]))
	p.kernels.Scale(x, x, e.scale)
	if e.positions != nil {
		p.kernels.Unpack(p.normed.row(row), e.positions, p.step.Positions()[row])
		p.kernels.Add(x, p.normed.row(row))
	}
}

// unembed turns the narrowed residual stream into logits. Without an output layer it only normalizes.
func (p *pass) unembed(final *norm, head *projection) {
	normed := p.norm(final)
	if head.parts != nil {
		p.project(&p.logits, head, normed)
	}
}

// embeddings loads the table of tokens and the output layer, which are one
// matrix if tied. Like transformers, it unties two tensors that differ.
func (l *loader) embeddings(name string, hidden int, tied bool) (table embedding, head projection) {
	headName := l.base("lm_head.weight", "", "language_model.") + "lm_head.weight"
	l.info.Vocabulary = l.Size("vocab_size", 0)
	table = embedding{tokens: l.table(name, l.info.Vocabulary, hidden), scale: 1}
	if l.info.Task != source.Generation {
		l.source.Ignore(headName, "output.weight")
		return table, projection{}
	}
	if tied && (!l.source.Has(headName) || l.sameMatrix(name, headName, l.info.Vocabulary, hidden)) {
		return table, project(linear{weights: table.tokens})
	}
	return table, project(linear{weights: l.table(headName, l.info.Vocabulary, hidden)})
}

func (l *loader) sameMatrix(name, otherName string, rows, columns int) bool {
	t, _ := l.tensor(name, rows, columns)
	other, ok := l.tensor(otherName, rows, columns)
	if !ok || t.Type != other.Type {
		return false
	}
	if t.IsStub() { // The settings that tie them are all there is to go by.
		return true
	}
	size := t.Bytes()
	x, y := make([]byte, min(size, 1<<20)), make([]byte, min(size, 1<<20))
	for at := int64(0); at < size && bytes.Equal(x, y); at += int64(len(x)) {
		x, y = x[:min(int64(len(x)), size-at)], y[:min(int64(len(y)), size-at)]
		l.Fail(t.Read(x, at))
		l.Fail(other.Read(y, at))
	}
	return bytes.Equal(x, y)
}
