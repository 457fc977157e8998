package llm

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// textList is the strategy that embeds or reranks. A job takes its texts in waves of about one step, with a branch
// for each text, and queues again after each wave. So a request counts once against the queue's limit however many
// texts it has, and holds up no other for long. Any other job has a nil *textList, on which remain may be called.
type textList struct {
	model      *Model
	owner      *Request
	texts      []encodedText
	started    int // the texts of this wave and those before
	unfinished int // of those

	outputs []float32 // [texts][Dimensions]
	cached  []int     // by text: the tokens reused before its first step
	stepped []bool    // by text
}

func (m *Model) newTextList(r *TextRequest) *textList {
	n := len(r.prepared)
	return &textList{
		model: m, owner: r.owner(), texts: r.prepared,
		outputs: make([]float32, n*m.weights.Dimensions), cached: make([]int, n), stepped: make([]bool, n),
	}
}

func (l *textList) remain() bool { return l != nil && l.started < len(l.texts) }

// next starts a wave: as many texts as fit in a step and in the cache, and at least one.
func (l *textList) next(j *job) {
	config := &l.model.config
	tokens, bytes := 0, int64(0)
	j.branches = nil
	for l.remain() && len(j.branches) < config.MaxSequences {
		ids, shared := l.texts[l.started].IDs, l.sharedWithFirst(l.started)
		tokens += len(ids) - shared
		bytes += j.runtime.Bytes(len(ids)) + forkBytes(j.runtime)
		awaitsFirst := len(j.branches) == l.started && shared >= leastShared // to reuse what they have in common
		if len(j.branches) > 0 && (tokens > config.MaxBatchTokens || bytes > config.CacheMemory || awaitsFirst) {
			break
		}
		j.branches = append(j.branches, &branch{tokens: ids, text: l.started})
		l.started++
	}
	l.unfinished = len(j.branches)
	j.prompt, j.scope = j.branches[0].tokens, l.scopeOf(j.branches[0].text)
}

// sharedWithFirst returns how many of a text's tokens the request's first text leaves in the prefix cache.
func (l *textList) sharedWithFirst(text int) int {
	if text == 0 || l.model.config.NoPrefixCache {
		return 0
	}
	ids := l.texts[text].IDs
	return commonPrefix(ids[:len(ids)-1], l.texts[0].IDs)
}

// scopeOf returns a text's scope. Under CoarseReuse a hit may also end after the model's own prompt, which is no
// secret, and after what the text shares with the request's first, once the request has computed that itself.
func (l *textList) scopeOf(text int) scope {
	ids := l.texts[text].IDs
	l.owner.sharedTokens = l.model.textEncoder.publicLength(ids)
	s := l.model.scopeOf(l.owner, ids)
	if s.shared > 0 {
		s.boundaries = []int{s.shared}
	}
	if shared := l.sharedWithFirst(text); l.stepped[0] && shared > s.shared {
		s.boundaries = append(s.boundaries, shared)
	}
	return s
}

// open gives each text of the wave its sequence.
func (l *textList) open(ctx context.Context, j *job) error {
	for _, br := range j.branches {
		prompt := new(l.scopeOf(br.text)).prompt(br.tokens)
		if l.model.weights.Encoder {
			prompt.Spans = []messages.Range{{To: len(br.tokens)}}
		}
		prompt.Label = j.label
		if err := br.hold(j.runtime.Open(ctx, prompt)); err != nil {
			return err
		}
		if !l.stepped[br.text] {
			l.cached[br.text] = br.computed
		}
	}
	return nil
}

// rowsOf describes the rows of a step with which a branch's text ends.
func (l *textList) rowsOf(br *branch, from, to int) model.Text {
	if !l.model.weights.Encoder {
		return model.Text{From: from, To: to}
	}
	text := &l.texts[br.text]
	return model.Text{From: from, To: to, Types: text.TypeIDs, Skipped: text.skipped}
}

func (l *textList) width() int  { return l.unfinished }
func (*textList) cut(*job) bool { return false }

func (l *textList) read(_ *sampler, _ *job, br *branch, outputs iter.Seq[[]float32]) (int, error) {
	for output := range outputs {
		if !allFinite(output) {
			return 0, errNotFinite
		}
		copy(l.outputs[br.text*len(output):], output)
	}
	return 0, nil
}

func (l *textList) advance(_ context.Context, j *job) error {
	for _, br := range slices.Clone(j.branches) {
		l.stepped[br.text] = l.stepped[br.text] || br.stepped
		if br.pending() == 0 {
			j.drop(br)
			l.unfinished--
		}
	}
	return nil
}

func allFinite(values []float32) bool {
	notFinite := func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }
	return !slices.ContainsFunc(values, notFinite)
}
