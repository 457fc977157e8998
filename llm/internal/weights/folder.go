package weights

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	singleFileName = "model.safetensors"
	indexFileName  = "model.safetensors.index.json"
)

// addFolder finds the folder's weights. Like transformers, it prefers a single
// file to an index.
func (c *Checkpoint) addFolder() error {
	names, err := namesIn(c.path)
	if err != nil {
		return err
	}
	switch {
	case slices.Contains(names, singleFileName):
		return c.addFile(filepath.Join(c.path, singleFileName))
	case slices.Contains(names, indexFileName):
		return c.addShards(filepath.Join(c.path, indexFileName))
	default:
		return fmt.Errorf("%s has neither %s nor %s%s", c.path, singleFileName, indexFileName, otherWeightsHint(names))
	}
}

func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func otherWeightsHint(names []string) string {
	for _, name := range names {
		switch {
		case strings.HasSuffix(strings.ToLower(name), ".safetensors"):
			return fmt.Sprintf(": %s is there, but needs the first name or, if it is a shard, its index", name)
		case strings.HasPrefix(name, "pytorch_model"):
			return ": " + name + " is in PyTorch's pickle format; convert it with transformers' save_pretrained"
		}
	}
	return ""
}

func (c *Checkpoint) addShards(indexPath string) error {
	shardOf, err := modelfile.ReadIndex(indexPath)
	if err != nil {
		return err
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(shardOf))) {
		// The test is lexical, since in the hub's cache every file links out of its folder.
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%s: shard %q lies outside the folder", indexPath, shard)
		}
		err := c.addFile(filepath.Join(c.path, shard))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: shard %s is missing", indexPath, shard)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		if stored, ok := c.tensors[name]; !ok || stored.file.Name() != filepath.Join(c.path, shardOf[name]) {
			return fmt.Errorf("%s: tensor %q is listed in %s, which lacks it", indexPath, name, shardOf[name])
		}
	}
	return nil
}

func (c *Checkpoint) addFile(path string) error {
	file, err := modelfile.Open(path)
	if err != nil {
		return err
	}
	c.files = append(c.files, file)
	tensors, err := readSafetensors(file, file.Size)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, tensor := range tensors {
		if other, ok := c.tensors[tensor.name]; ok {
			return fmt.Errorf("%s: tensor %q is also in %s", path, tensor.name, other.file.Name())
		}
		tensor.file = file
		c.tensors[tensor.name] = tensor
	}
	return nil
}
