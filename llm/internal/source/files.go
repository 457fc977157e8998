package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/weights"
)

// derivedSuffixes end the names of tensors that older versions of transformers saved, and that no model needs.
var derivedSuffixes = []string{".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"}

// files is the part of a Source that is the same in every format. Its methods take tensors' stored names.
type files struct {
	config     Config
	configName string // where the settings come from, for errors
	checkpoint *weights.Checkpoint
	used       map[string]bool
}

func openFiles(path, configName string) (*files, error) {
	checkpoint, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	return &files{configName: configName, checkpoint: checkpoint, used: map[string]bool{}}, nil
}

func (f *files) Config() Config { return f.config }
func (f *files) Digest() uint64 { return f.checkpoint.Digest() }
func (f *files) Close() error   { return f.checkpoint.Close() }

// use returns a stored tensor, and marks it as used.
func (f *files) use(name string, shape ...int) (weights.Tensor, error) {
	f.used[name] = true
	return f.checkpoint.Tensor(name, shape...)
}

func (f *files) Ignore(prefixes ...string) {
	for _, name := range f.checkpoint.Names() {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			f.used[name] = true
		}
	}
}

func (f *files) CheckAllUsed() error {
	for _, name := range f.checkpoint.Names() {
		endsIn := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
		if !f.used[name] && !slices.ContainsFunc(derivedSuffixes, endsIn) {
			return fmt.Errorf("the weights have a tensor %q that %s has no place for", name, f.configName)
		}
	}
	return nil
}

// unfuse implements Source.Parts for a tensor that is stored whole.
func unfuse(s Source, name string, fusion weights.Fusion, rowShape []int) ([]weights.Tensor, error) {
	whole, err := s.Tensor(name, withRows(fusion.Rows(), rowShape)...)
	if err != nil {
		return nil, err
	}
	return whole.Unfuse(fusion)
}

// withRows returns the shape of a tensor with a number of rows of rowShape.
func withRows(rows int, rowShape []int) []int { return append([]int{rows}, rowShape...) }
