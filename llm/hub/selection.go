package hub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"

	maxIndexSize = 100 << 20
)

var optionalFiles = []string{
	"generation_config.json",
	"tokenizer.json",
	"tokenizer_config.json",
	"special_tokens_map.json",
	"chat_template.jinja",
	"chat_template.json",
}

// A Selection says which of a repository's files to fetch. The zero value is
// what a model needs: config.json, the safetensors weights (one file, or an
// index and its shards), and whichever of the generation settings, tokenizer
// and chat template exist; or else one GGUF model.
type Selection struct {
	only []string // nil selects the model
}

// Only selects just the given files. Those that the repository lacks are left out.
func Only(files ...string) Selection {
	return Selection{only: append([]string{}, files...)}
}

func (s Selection) validate() error {
	for _, file := range s.only {
		if !isLocal(file) {
			return fmt.Errorf("%q is not a path inside a repository", file)
		}
	}
	return nil
}

// collect calls get for each selected file; get reports whether the file is
// now in dir. Weights come last, so a folder that has them has the rest.
func (s Selection) collect(dir string, get getter) error {
	if s.only != nil {
		return get.optional(s.only...)
	}
	if found, err := get(configFile); err != nil {
		return err
	} else if !found {
		return noFolder{fmt.Errorf("%s is missing", configFile)}
	}
	if err := get.optional(optionalFiles...); err != nil {
		return err
	}
	if found, err := get(weightsFile); found || err != nil {
		return err
	}
	sharded, err := get(indexFile)
	if err != nil {
		return err
	}
	if !sharded {
		return noFolder{fmt.Errorf("no safetensors weights: %s and %s are both missing", weightsFile, indexFile)}
	}
	shards, err := readShardNames(filepath.Join(dir, indexFile))
	if err != nil {
		return fmt.Errorf("%s: %w", indexFile, err)
	}
	return get.required(shards...)
}

type getter func(file string) (found bool, err error)

func (get getter) optional(files ...string) error {
	for _, file := range files {
		if _, err := get(file); err != nil {
			return err
		}
	}
	return nil
}

func (get getter) required(files ...string) error {
	for _, file := range files {
		found, err := get(file)
		if err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("%s is missing", file)
		}
	}
	return nil
}

func readShardNames(indexPath string) ([]string, error) {
	file, err := os.Open(indexPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxIndexSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxIndexSize {
		return nil, fmt.Errorf("larger than the limit of %d bytes", maxIndexSize)
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &index); err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for _, shard := range shards {
		if !isLocal(shard) {
			return nil, fmt.Errorf("shard %q is not a path inside the repository", shard)
		}
	}
	return shards, nil
}
