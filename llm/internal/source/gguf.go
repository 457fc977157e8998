package source

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/settings"
)

// ggufFile is the Source for a GGUF file. Its keys become those of config.json (ggufkeys.go), and its
// tensors answer to their names before the conversion (ggufnames.go, gguftensors.go).
type ggufFile struct {
	*files
	architecture ggufArchitecture

	// What it takes to undo the conversion, from the header.
	headSize    int
	expertCount int
	fusedInto   map[string]fusedPart // by the part's stem
}

func openGGUF(path string) (Source, error) {
	f, err := openFiles(path, "the header of "+path)
	if err != nil {
		return nil, err
	}
	g := &ggufFile{files: f, fusedInto: map[string]fusedPart{}}
	if err := g.readHeader(path); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// readHeader finds the architecture, and fills in the config.
func (g *ggufFile) readHeader(path string) error {
	if err := g.checkpoint.CheckIsModel(); err != nil {
		return err
	}
	if err := translateOllama(g.checkpoint, path); err != nil {
		return err
	}
	metadata := g.checkpoint.Metadata()
	general := settings.FromHeader(path, "general.", metadata)
	name := settings.Get(general, "architecture", "")
	architecture, known := ggufArchitectures[name]
	if !known {
		implemented := slices.Sorted(maps.Keys(ggufArchitectures))
		general.Refuse("architecture", "the architectures implemented are %v", implemented)
		return general.Err()
	}

	// The converter fills yarn_attn_factor from either of two settings with different meanings,
	// so llama.cpp ignores it. As it has no effect, it stays out of the digest too.
	keys := maps.Clone(metadata)
	delete(keys, name+".rope.scaling.yarn_attn_factor")
	header := settings.FromHeader(path, name+".", keys)

	g.architecture = architecture
	g.config = Config{
		Path: path, ModelType: architecture.modelType, Architecture: name,
		Settings: header.Translation(), Header: metadata,
		Extras: Extras{RoPEGain: 1, ContextIsScaled: true, TiledValueHeads: architecture.tiledValueHeads},
	}
	t := &translation{Object: g.config.Settings, header: header, file: g}
	t.common()
	architecture.translate(t)
	header.RefuseUnread() // An unknown key may change the answer.
	header.Fail(refuseHadamard(path, metadata))
	return header.Err()
}

func refuseHadamard(path string, metadata map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if strings.HasPrefix(key, "prism.hadamard.") {
			return fmt.Errorf("%s: %s is set, but weights with a Hadamard transform folded in are not implemented",
				path, key)
		}
	}
	return nil
}
