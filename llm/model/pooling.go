package model

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/modelfile"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/source"
)

// Text is the rows of a step with which a text ends. In an encoder they are all of it.
type Text struct {
	From, To int
	Types    []int32 // one for each row, or nil for zeros
	Skipped  int     // leading rows that are left out of the pooling
}

// Pool is Forward for a model that embeds or reranks. For each text it returns Dimensions values: a vector,
// or the logit of a score. The texts are in the order of their rows, and in an encoder they cover all rows.
func (m *Model) Pool(step *actors.Step, tokens []int32, texts []Text) ([]float32, error) {
	if m.Task == source.Generation {
		return nil, errors.New("the model generates, so it has nothing to pool")
	}
	if len(m.Pipeline.Pooling) == 0 {
		return nil, errors.New("the model's file names no pooling: call SetPooling")
	}
	if err := m.checkTexts(len(tokens), texts); err != nil {
		return nil, err
	}
	p, h := &m.pass, &m.head
	h.chooseRows(texts)
	p.texts = texts
	defer func() { p.texts = nil }()
	if err := m.run(step, tokens, h.want); err != nil {
		return nil, err
	}
	h.states = &p.normed
	if m.Encoder {
		h.states = &p.x
	}
	h.outputs.resize(len(texts), m.Dimensions)
	h.scratch.resize(2*step.Workers(), h.widest)
	return h.outputs.data, step.Parallel(len(texts), h.task)
}

// CheckPooling says whether [Model.SetPooling] would take a mode.
func (i Info) CheckPooling(mode string) error {
	modes := []string{source.PoolFirst, source.PoolMean, source.PoolLast}
	switch {
	case !i.Encoder || i.Task != source.Embedding || len(i.Pipeline.Pooling) > 1:
		return errors.New("a pooling can be chosen only for an encoder that embeds, and that does not join several")
	case !slices.Contains(modes, mode):
		return fmt.Errorf("the pooling is %q, but must be one of %v", mode, modes)
	}
	return nil
}

// SetPooling replaces an encoder's pooling with "cls", "mean" or "lasttoken". A model whose Pipeline has none needs it.
func (m *Model) SetPooling(mode string) error {
	if err := m.CheckPooling(mode); err != nil {
		return err
	}
	m.Pipeline.Pooling = []string{mode}
	m.head.pooling = m.Pipeline.Pooling
	return nil
}

func (m *Model) checkTexts(rows int, texts []Text) error {
	end, covered := 0, 0
	unknown := func(kind int32) bool { return kind < 0 || int(kind) >= m.TokenTypes }
	for i, t := range texts {
		switch {
		case t.From < end || t.To > rows || t.Skipped < 0 || t.From+t.Skipped >= t.To:
			return fmt.Errorf("text %d must have rows to pool, from %d up to %d at most", i, end, rows)
		case t.Types != nil && (len(t.Types) != t.To-t.From || slices.ContainsFunc(t.Types, unknown)):
			return fmt.Errorf("text %d must have a type below %d for each token", i, m.TokenTypes)
		}
		end = t.To
		covered += t.To - t.From
	}
	if m.Encoder && covered < rows {
		return fmt.Errorf("the texts have %d of the %d rows, but an encoder takes only whole texts", covered, rows)
	}
	return nil
}

// head turns the last layer's rows into an output for each text.
type head struct {
	kernels asm.Kernels
	pooling []string
	stages  []stage
	widest  int // of the pooled vector and the stages' outputs
	task    func(worker, text int)

	// Of the step.
	texts   []Text
	want    []int   // the rows that the pooling reads
	ends    []int   // for each text, where its rows end among those
	states  *buffer // has those rows
	outputs buffer
	scratch buffer // two rows for each worker
}

// loadHead follows the architecture, which may have added stages of its own.
func (l *loader) loadHead(h *head) {
	pipeline := &l.info.Pipeline
	if !l.info.Encoder && !slices.Equal(pipeline.Pooling, []string{source.PoolLast}) {
		l.Fail(fmt.Errorf("%s: the pooling is %v, but only %s is implemented for %s",
			l.config.Path, pipeline.Pooling, source.PoolLast, l.info.Architecture))
	}
	hidden := l.Size("hidden_size", 0)
	if !l.info.Encoder && l.info.Task == source.Reranking {
		l.stages = append(l.stages, l.answers(hidden))
	}
	width := hidden * len(pipeline.Pooling)
	*h = head{kernels: l.kernels, pooling: pipeline.Pooling, stages: l.stages, widest: width}
	h.task = h.compute
	for _, s := range h.stages {
		width = s.outputs(width)
	}
	for _, module := range pipeline.Modules {
		s := l.module(module, width)
		width = s.outputs(width)
		h.stages, h.widest = append(h.stages, s), max(h.widest, width)
	}
	if pipeline.Dimensions > 0 {
		width = min(width, pipeline.Dimensions)
	}
	l.info.Dimensions = width
	l.info.Normalized = len(h.stages) > 0 && h.stages[len(h.stages)-1] == stage(unitLength{})
	if l.info.Encoder && l.info.Task == source.Embedding {
		l.checkPoolingIsNamed()
	}
}

// checkPoolingIsNamed keeps the mean from standing in for a pooling that a model's files have lost. In a GGUF file
// pooling_type is then absent or 0, whatever the model was trained with.
func (l *loader) checkPoolingIsNamed() {
	const poolingDir = "1_Pooling"
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(l.config.Path, name))
		return err == nil
	}
	switch {
	case l.config.Header != nil && settings.Get(l.Object, "pooling_type", 0) == 0:
		l.info.Pipeline.Pooling = nil
	case l.config.Header == nil && exists(poolingDir) && !exists(modelfile.ModulesFile):
		l.Fail(fmt.Errorf("%s has %s, but not the %s that says how to use it: copy that file from the model too",
			l.config.Path, poolingDir, modelfile.ModulesFile))
	}
}

// chooseRows asks for one row of each text if the pooling reads no more, which spares most of the last layer.
func (h *head) chooseRows(texts []Text) {
	h.texts, h.want, h.ends = texts, h.want[:0], h.ends[:0]
	for _, t := range texts {
		from, to := t.From+t.Skipped, t.To
		if len(h.pooling) == 1 && h.pooling[0] == source.PoolFirst {
			to = from + 1
		} else if len(h.pooling) == 1 && h.pooling[0] == source.PoolLast {
			from = to - 1
		}
		for row := from; row < to; row++ {
			h.want = append(h.want, row)
		}
		h.ends = append(h.ends, len(h.want))
	}
}

func (h *head) compute(worker, text int) {
	x, spare := h.scratch.row(2*worker), h.scratch.row(2*worker+1)
	hidden := h.states.width
	for i, mode := range h.pooling {
		h.pool(x[i*hidden:][:hidden], spare[:hidden], mode, text)
	}
	x = x[:len(h.pooling)*hidden]
	for _, s := range h.stages {
		y := spare[:s.outputs(len(x))]
		s.apply(h.kernels, y, x)
		x, spare = y, x
	}
	copy(h.outputs.row(text), x)
}

// pool sets dst to one pooling of a text's rows. They add up in order, whatever else the step holds.
func (h *head) pool(dst, scratch []float32, mode string, text int) {
	k, from, to := h.kernels, 0, h.ends[text]
	if text > 0 {
		from = h.ends[text-1]
	}
	switch mode {
	case source.PoolFirst:
		copy(dst, h.states.row(from))
	case source.PoolLast:
		copy(dst, h.states.row(to-1))
	case source.PoolMax:
		copy(dst, h.states.row(from))
		for row := from + 1; row < to; row++ {
			for i, value := range h.states.row(row) {
				dst[i] = max(dst[i], value)
			}
		}
	default:
		clear(dst)
		total := 0.0
		for row := from; row < to; row++ {
			weight := 1
			if mode == source.PoolWeightedMean { // by position, from 1
				weight += h.texts[text].Skipped + row - from
			}
			k.Scale(scratch, h.states.row(row), float32(weight))
			k.Add(dst, scratch)
			total += float64(weight)
		}
		if mode == source.PoolMeanSqrt {
			total = math.Sqrt(total)
		}
		k.Scale(dst, dst, float32(1/total))
	}
}
