package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/settings"
)

// A GGUF file is translated back into the folder that it was converted from, so
// that each architecture is described once. Its keys become those of config.json
// (ggufkeys.go), and its tensors answer to their old names (gguftensors.go).

// ggufArchitectures is keyed by general.architecture.
var ggufArchitectures = map[string]struct {
	translate func(*translation)
	load      func(*loader) network
}{
	"gemma3":    {(*translation).gemma3, loadGemma3},
	"gpt2":      {(*translation).gpt2, loadGPT2},
	"lfm2":      {(*translation).lfm2, loadLFM2},
	"llama":     {(*translation).llama, loadLlama},
	"qwen2":     {(*translation).qwen, loadQwen2},
	"qwen3":     {(*translation).qwen, loadQwen3},
	"qwen35":    {(*translation).qwen35, loadQwen35},
	"qwen35moe": {(*translation).qwen35MoE, loadQwen35},
	"qwen3next": {(*translation).qwen3Next, loadQwen3Next},
}

// translateGGUF gives the loader its settings from an open GGUF file, and returns the architecture.
func (l *loader) translateGGUF() (func(*loader) network, error) {
	if err := l.checkpoint.CheckIsModel(); err != nil {
		return nil, err
	}
	l.info.Header = l.checkpoint.Metadata()
	general := settings.FromHeader(l.path, "general.", l.info.Header)
	l.info.Architecture = settings.Get(general, "architecture", "")
	architecture, known := ggufArchitectures[l.info.Architecture]
	if !known {
		general.Refuse("architecture", "the architectures implemented are %v", slices.Sorted(maps.Keys(ggufArchitectures)))
		return nil, general.Err()
	}

	// The converter fills yarn_attn_factor from either of two settings with different meanings,
	// so llama.cpp ignores it. As it has no effect, it stays out of the digest too.
	keys := maps.Clone(l.info.Header)
	delete(keys, l.info.Architecture+".rope.scaling.yarn_attn_factor")

	header := settings.FromHeader(l.path, l.info.Architecture+".", keys)
	l.Object, l.gguf = header.Translation(), &ggufTensors{stems: maps.Clone(ggufStems)}
	t := &translation{loader: l, header: header}
	t.outline()
	architecture.translate(t)
	header.RefuseUnread() // What we do not know may change the answer.

	for _, key := range slices.Sorted(maps.Keys(l.info.Header)) {
		if strings.HasPrefix(key, "prism.hadamard.") {
			l.Fail(fmt.Errorf("%s: %s is set, but weights with a Hadamard transform folded in are not implemented", l.path, key))
		}
	}
	return architecture.load, l.Err()
}
