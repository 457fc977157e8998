package source

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quire/quire/llm/internal/weights"
)

// Ollama has a converter of its own. Here its files are translated into what llama.cpp's would have written,
// which is all that the rest of the package knows. No key says who wrote a file, so each rule goes by something
// that only Ollama writes, and leaves llama.cpp's files as they are.

// ollamaKeys maps Ollama's keys, after the architecture's name, to llama.cpp's.
var ollamaKeys = map[string]string{
	"rope.global.freq_base": "rope.freq_base",
	"rope.local.freq_base":  "rope.freq_base_swa",
	"norm_top_k_prob":       "expert_weights_norm",
}

// Ollama keeps the parts for images and sound, and layers that draft, in the language model's file.
// These prefixes are of their keys and tensors.
var (
	ollamaExtraKeys = []string{
		"vision.", "audio.", "mm.", "image_token_id", "vision_start_token_id", "vision_end_token_id",
		"image_token_index", "spatial_merge_size", "mrope_sections", "rope.mrope_",
	}
	ollamaExtraTensors = []string{"v.", "a.", "mm.", "model.vision_tower.", "vision_tower.", "mtp."}
)

// ollamaFile is a header that is being translated, in place.
type ollamaFile struct {
	*weights.Checkpoint
	path         string
	architecture string
	original     map[string]any // the header as it was
}

// translateOllama rewrites the keys and tensors of a file that Ollama converted.
func translateOllama(c *weights.Checkpoint, path string) error {
	architecture, _ := c.Metadata()["general.architecture"].(string)
	translate, ok := ollamaArchitectures[architecture]
	if !ok {
		return nil
	}
	f := &ollamaFile{Checkpoint: c, path: path, architecture: architecture, original: maps.Clone(c.Metadata())}
	for key, theirs := range ollamaKeys {
		if value := f.take(key); value != nil {
			f.setDefault(theirs, value)
		}
	}
	f.removeKeys(ollamaExtraKeys...)
	for _, name := range c.Names() {
		if hasAnyPrefix(name, ollamaExtraTensors) {
			c.Remove(name)
		}
	}
	return translate(f)
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// get returns the value of one of the architecture's keys, or nil.
func (f *ollamaFile) get(key string) any { return f.Metadata()[f.architecture+"."+key] }

func (f *ollamaFile) set(key string, value any) { f.Metadata()[f.architecture+"."+key] = value }

func (f *ollamaFile) setDefault(key string, value any) {
	if f.get(key) == nil {
		f.set(key, value)
	}
}

// take removes a key, and returns its value or nil.
func (f *ollamaFile) take(key string) any {
	value := f.get(key)
	delete(f.Metadata(), f.architecture+"."+key)
	return value
}

func (f *ollamaFile) removeKeys(prefixes ...string) {
	maps.DeleteFunc(f.Metadata(), func(key string, _ any) bool {
		key, ok := strings.CutPrefix(key, f.architecture+".")
		return ok && hasAnyPrefix(key, prefixes)
	})
}

// had reports whether the file had a key before the translation.
func (f *ollamaFile) had(key string) bool { return f.original[f.architecture+"."+key] != nil }

// setFromShape sets a key to the length of a tensor's rows, if there is such a tensor.
func (f *ollamaFile) setFromShape(key, tensor string) {
	if t, err := f.Tensor(tensor); err == nil && len(t.Shape) > 0 {
		f.set(key, int64(t.Shape[len(t.Shape)-1]))
	}
}

func (f *ollamaFile) renameArchitecture(name string) {
	header := f.Metadata()
	for _, key := range slices.Collect(maps.Keys(header)) {
		if rest, ok := strings.CutPrefix(key, f.architecture+"."); ok {
			header[name+"."+rest] = f.take(rest)
		}
	}
	header["general.architecture"], f.architecture = name, name
}

// blocksWith returns the prefixes, such as "blk.0.", of the blocks that have a tensor.
func (f *ollamaFile) blocksWith(tensor string) (blocks []string) {
	for _, name := range f.Names() {
		if before, number, after, found := cutNumber(name); found && before == "blk" && after == tensor {
			blocks = append(blocks, "blk."+strconv.Itoa(number)+".")
		}
	}
	return blocks
}

// renameInBlocks renames a tensor in every block that has it.
func (f *ollamaFile) renameInBlocks(tensor, theirs string) {
	for _, block := range f.blocksWith(tensor) {
		f.Rename(block+tensor, block+theirs)
	}
}
