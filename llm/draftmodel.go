package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// draftModel is a small model that guesses the target model's next tokens. Its layers follow the target's in
// one runtime, so a sequence holds the keys and values of both. The budget, the prefix cache, forks and
// preemption then cover it without knowing of it. A nil draftModel stands for none.
type draftModel struct {
	weights   *model.Model         // only its Info, until it is loaded
	tokenizer *tokenizer.Tokenizer // nil if its files have none; dropped once it is loaded
	tokens    []int32              // scratch
}

// findDraftModel describes the draft model that a configuration names, if any. Of a model on the hub it fetches
// only the small files and the headers.
func findDraftModel(ctx context.Context, config Config) (d *draftModel, err error) {
	if config.DraftModel == "" {
		return nil, nil
	}
	path, err := locateDraftModel(ctx, config, func(preview string) (err error) {
		d, err = describeDraftModel(preview, config)
		return cmp.Or(err, errInspected)
	})
	if err == nil {
		d, err = describeDraftModel(path, config)
	}
	if err != nil && !errors.Is(err, errInspected) {
		return nil, fmt.Errorf("the draft model: %w", err)
	}
	return d, nil
}

func locateDraftModel(ctx context.Context, config Config, check func(preview string) error) (string, error) {
	config.Model = config.DraftModel
	return locate(ctx, config, check)
}

func describeDraftModel(path string, config Config) (*draftModel, error) {
	info, err := config.draftLoading().Describe(path)
	if err != nil {
		return nil, err
	}
	if info.Task != Generation {
		return nil, fmt.Errorf("%s is for %s, not for generation", config.DraftModel, info.Task)
	}
	d := &draftModel{weights: &model.Model{Info: info}}
	d.tokenizer, err = loadTokenizer(path, info.Header)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d, nil
}

// draftLoading returns the options of the draft model, which may be quantized already.
func (c Config) draftLoading() model.Options {
	return model.Options{Kernels: c.Kernels, Progress: c.LoadProgress, Quantize: c.DraftQuantize}
}

// check refuses a draft model that is of no use to the target, or would change its answers.
func (d *draftModel) check(target *Model, config Config) error {
	switch {
	case d == nil:
		return nil
	case target.Task() != Generation:
		return fmt.Errorf("a model for %s has no use for a draft model", target.Task())
	case d.weights.Context < cmp.Or(config.MaxContext, target.weights.Context) && !d.hasRoPE():
		return fmt.Errorf("the draft model has positions for only %d tokens: limit the context to that",
			d.weights.Context)
	case config.ContextShift && slices.ContainsFunc(d.weights.Layers, needsPrefillToShift):
		return errors.New("context shift needs a draft model whose layers all have full attention with RoPE")
	}
	return d.checkVocabulary(target)
}

// hasRoPE reports whether the model can run past its own context, where its guesses only get worse.
func (d *draftModel) hasRoPE() bool {
	return slices.ContainsFunc(d.weights.Layers, func(l messages.Layer) bool { return l.RoPE != nil })
}

// needsPrefillToShift reports whether a layer may be unable to shift in place. The whole sequence would then be
// prefilled again, which gives the target other keys and values than its own shift in place would.
func needsPrefillToShift(l messages.Layer) bool {
	return l.State != nil || l.Window > 0 || l.RoPE == nil
}

// checkVocabulary allows one token in a hundred to differ, as the padding and reserved tokens of a family do.
func (d *draftModel) checkVocabulary(target *Model) error {
	own, other := d.weights.Vocabulary, target.weights.Vocabulary
	differing := max(own, other) - min(own, other)
	for id := int32(0); d.tokenizer != nil && target.tokenizer != nil && int(id) < min(own, other); id++ {
		if !bytes.Equal(d.tokenizer.Piece(id), target.tokenizer.Piece(id)) {
			differing++
		}
	}
	if 100*differing > other {
		return fmt.Errorf("the draft model has another vocabulary: it has %d tokens and the model %d, and %d differ",
			own, other, differing)
	}
	return nil
}

// load reads the weights, and first downloads them if need be. The target's context is in tokens.
func (d *draftModel) load(ctx context.Context, config Config, targetContext int) error {
	if d == nil {
		return nil
	}
	path, err := locateDraftModel(ctx, config, func(string) error { return nil }) // It has passed the checks.
	if err != nil {
		return fmt.Errorf("the draft model: %w", err)
	}
	weights, err := config.draftLoading().Load(ctx, path)
	if err != nil {
		return fmt.Errorf("the draft model: %w", err)
	}
	d.weights, d.tokenizer = weights, nil
	if d.hasRoPE() {
		weights.Context = max(weights.Context, targetContext)
	}
	return nil
}

// close frees the weights, which must have been loaded.
func (d *draftModel) close() error {
	if d == nil {
		return nil
	}
	return d.weights.Close()
}

// forward takes the target's tokens through the draft model. A token that the draft model lacks counts as token 0.
func (d *draftModel) forward(step *actors.Step, tokens []int32, want []int) ([]float32, error) {
	d.tokens = append(d.tokens[:0], tokens...)
	for i, token := range tokens {
		if int(token) >= d.weights.Vocabulary {
			d.tokens[i] = 0
		}
	}
	return d.weights.Forward(step, d.tokens, want)
}

// layers returns the runtime's layers: the target's, and then any draft model's.
func (m *Model) layers() []messages.Layer {
	if m.draftModel == nil {
		return m.weights.Layers
	}
	return m.draftModel.weights.PlaceAfter(m.weights.Layers)
}

// weightBytes returns the memory of the weights, with those of any draft model.
func (m *Model) weightBytes() int64 {
	if m.draftModel == nil {
		return m.weights.WeightBytes
	}
	return m.weights.WeightBytes + m.draftModel.weights.WeightBytes
}
