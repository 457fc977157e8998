package weights

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/gguf"
	"github.com/quire/quire/llm/internal/modelfile"
)

// Locate returns what to open for a path: a GGUF file, or a Hugging Face folder.
// A folder that lacks config.json or safetensors stands for its one GGUF model.
func Locate(path string) (_ string, isGGUF bool, _ error) {
	if !isFolder(path) {
		_, err := os.Stat(path)
		ofFolder := filepath.Ext(path) == ".safetensors" || filepath.Ext(path) == ".json"
		if err == nil && ofFolder && !seemsGGUF(path) {
			err = fmt.Errorf("%s is not a GGUF file: name the model's folder instead", path)
		}
		return path, true, err
	}
	names, err := namesIn(path)
	if err != nil {
		return "", false, err
	}
	// Any letter case counts, so that a misnamed file is reported, not passed over for other weights.
	has := func(file string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, file) })
	}
	if has("config.json") && (has(singleFileName) || has(indexFileName)) {
		return path, false, nil
	}

	switch models := ggufModels(path, names); len(models) {
	case 0:
		return path, false, nil // Whoever opens it says what is missing.
	case 1:
		return filepath.Join(path, models[0]), true, nil
	default:
		return "", false, fmt.Errorf("%s has several GGUF models, so name one: %s", path, strings.Join(models, ", "))
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// ggufModels returns one name for each model, and leaves out its companions, such as a projector.
func ggufModels(dir string, names []string) []string {
	var models []string
	splits := map[string]bool{}
	for _, name := range names {
		stem, _, count, isPart := gguf.SplitName(name)
		whole := fmt.Sprint(stem, "/", count)
		// macOS leaves a hidden file of the same extension beside each on some disks.
		if !strings.HasPrefix(name, ".") && !splits[whole] && seemsGGUF(filepath.Join(dir, name)) {
			models, splits[whole] = append(models, name), isPart
		}
	}
	if len(models) < 2 {
		return models
	}
	return slices.DeleteFunc(models, func(name string) bool {
		c, err := Open(filepath.Join(dir, name))
		if err != nil {
			return false
		}
		defer func() { _ = c.Close() }() // It was only read.
		return c.CheckIsModel() != nil
	})
}

// seemsGGUF goes by the extension too, so that a failed download is opened and explained.
func seemsGGUF(path string) bool {
	if _, err := modelfile.RegularSize(path); err != nil {
		return false
	}
	if strings.EqualFold(filepath.Ext(path), ".gguf") {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // It was only read.
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && string(magic[:]) == "GGUF"
}

// CheckIsModel refuses the GGUF files that are published beside models.
func (c *Checkpoint) CheckIsModel() error {
	kind, _ := c.metadata["general.type"].(string)
	architecture, _ := c.metadata["general.architecture"].(string)
	_, drafts := c.metadata[architecture+".nextn_predict_layers"]
	var what string
	switch {
	case c.metadata == nil:
		return nil
	case kind == "mmproj" || kind == "projector" || architecture == "clip":
		what = "a projector (mmproj) for images or sound: open the language model that goes with it"
	case kind == "adapter":
		what = "a LoRA adapter: merge it into its base model, as llama-export-lora does"
	case kind == "imatrix":
		what = "an importance matrix, which only guides quantization"
	case len(c.tensors) == 0:
		what = "only a vocabulary: it has no tensors"
	case drafts && !c.Has("blk.0.attn_norm.weight"):
		what = "only the layers that draft further tokens (MTP): open the language model that goes with it"
	default:
		return nil
	}
	return fmt.Errorf("%s is not a model, but %s", c.path, what)
}
