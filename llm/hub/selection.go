package hub

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"

	generationFile      = "generation_config.json"
	tokenizerConfigFile = "tokenizer_config.json"
	templateFile        = "chat_template.jinja"
)

var optionalFiles = []string{
	generationFile,
	tokenizerConfigFile,
	"special_tokens_map.json",
	templateFile,
	"chat_template.json",
	"additional_chat_templates/default.jinja",
	"additional_chat_templates/tool_use.jinja",
}

// Of tokenizerFiles only the first that exists is needed.
var tokenizerFiles = []string{"tokenizer.json", "tiktoken.model"}

// A selection is [Options.Files].
type selection []string

func (s selection) validate() error {
	for _, file := range s {
		if !isLocal(file) {
			return fmt.Errorf("%q is not a path inside a repository", file)
		}
	}
	return nil
}

// isWeights reports whether a selected file holds a whole model's weights.
func (s selection) isWeights(file string) bool {
	small := path.Ext(file) == ".json" || slices.Contains(optionalFiles, file) || slices.Contains(tokenizerFiles, file)
	return s == nil && !small
}

// collect calls get for each selected file. get reports whether the file exists, and must put at
// least modules.json and the shard index into dir. Weights come last, so a folder that has them is complete.
func (s selection) collect(dir string, get getter) error {
	if s != nil {
		return get.optional(s...)
	}
	if found, err := get(configFile); err != nil {
		return err
	} else if !found {
		return noFolder{fmt.Errorf("%s is missing", configFile)}
	}
	if err := get.firstOf(tokenizerFiles...); err != nil {
		return err
	}
	if err := get.optional(optionalFiles...); err != nil {
		return err
	}
	if err := get.modules(dir); err != nil {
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
		return err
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

// modules gets the files that sentence-transformers adds to a model, if it has any.
func (get getter) modules(dir string) error {
	if found, err := get(modelfile.ModulesFile); !found || err != nil {
		return err
	}
	modules, err := modelfile.ReadModules(filepath.Join(dir, modelfile.ModulesFile))
	if err != nil {
		return err
	}
	if err := get.optional(modelfile.SentenceConfigFile); err != nil {
		return err
	}
	if err := get.firstOf(modelfile.TransformerConfigFiles...); err != nil {
		return err
	}
	for _, module := range modules[1:] {
		files := []string{path.Join(module.Path, configFile)}
		if module.Class() == "Dense" {
			files = append(files, path.Join(module.Path, weightsFile))
		}
		if err := selection(files).validate(); err != nil {
			return fmt.Errorf("%s: %w", modelfile.ModulesFile, err)
		}
		if err := get.optional(files...); err != nil { // Loading says which of them a module lacks.
			return err
		}
	}
	return nil
}

func (get getter) firstOf(files ...string) error {
	for _, file := range files {
		if found, err := get(file); found || err != nil {
			return err
		}
	}
	return nil
}

func readShardNames(indexPath string) ([]string, error) {
	shardOf, err := modelfile.ReadIndex(indexPath)
	if err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(shardOf)))
	for _, shard := range shards {
		if !isLocal(shard) {
			return nil, fmt.Errorf("%s: shard %q is not a path inside the repository", indexFile, shard)
		}
	}
	return shards, nil
}
